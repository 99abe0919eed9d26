"""A replay knows a loop's request by a digest of its messages."""

import hashlib
import json
import re

from consigne.ai.plain.wire import Json

_to_json = json.JSONEncoder(sort_keys=True, check_circular=False).encode
_NAME = re.compile(r'"name": "[^"]*"')


class RequestIds:
    """A request nearly always extends the one before it, so only the messages that it adds are hashed."""

    def __init__(self) -> None:
        self._items: list[Json] = []
        self._digest = hashlib.blake2b(digest_size=16)

    def of(self, items: list[Json], previous_response_id: str | None) -> str:
        known = len(self._items)
        if items[:known] != self._items:
            known, self._digest = 0, hashlib.blake2b(digest_size=16)
        for item in items[known:]:
            text = _to_json(item)
            # The names of tools are left out, so that a tool can be renamed. The calls' ids tell them apart.
            self._digest.update((text if item.get("role") == "user" else _NAME.sub("", text)).encode())
        self._items, whole = items, self._digest.copy()
        whole.update(_to_json(previous_response_id).encode())
        return whole.hexdigest()
