"""Keeps the values of data parts out of the SDK, in both directions.

The SDK holds them as protocol buffers, whose only number is a float. That would round an id such as 2**53 + 1, and
converting a large value takes far longer than the rest of a task. So the SDK gets a small stand-in for each value.
"""

import re
import secrets
from typing import Any

from a2a.types import Part

from consigne.engine import encoding
from consigne.schema.scalars import JsonText

_NUMBER = re.compile(r'\s*"(\d+)"}')
"""The rest of a stand-in, after its key."""
_WRAPPED = "data_part_compat"
"""In version 0.3, a data part must be an object. The SDK sends any other value as `{"value": ...}`, and sets this key
in the part's metadata."""


class DataParts:
    """The data values that one request receives and sends."""

    def __init__(self) -> None:
        self.received: list[Any] = []
        """The values of the message's data parts, in order."""
        self._key = secrets.token_hex(16)
        self._to_send: list[str] = []
        self._only_objects = False

    def take_from(self, body: Any) -> None:
        """Moves the values from a JSON-RPC request to `received`. A malformed request is left for the SDK to refuse."""
        match body:
            case {"method": str(method)}:
                self._only_objects = "/" in method  # Only version 0.3 has methods such as `message/send`.
        match body:
            case {"params": {"message": {"parts": [*parts]}}}:
                for part in parts:
                    if isinstance(part, dict) and part.get("data") is not None:
                        self.received.append(self._value_of(part))
                        part["data"], part["metadata"] = {}, {}

    def _value_of(self, part: dict[str, Any]) -> Any:
        match part:
            case {"data": {"value": value}, "metadata": dict(metadata)} if metadata.get(_WRAPPED):
                return value if self._only_objects else part["data"]
        return part["data"]

    def part(self, stored: str) -> Part:
        """A part with a stand-in, `{KEY: "NUMBER"}`, which `put_into` later replaces with this stored JSON value."""
        text = JsonText(encoding.shown(stored)).strict()
        part = Part(media_type="application/json")
        if self._only_objects and not text.startswith("{"):
            text, part.metadata[_WRAPPED] = f'{{"value":{text}}}', True
        self._to_send.append(text)
        part.data.struct_value[self._key] = str(len(self._to_send) - 1)
        return part

    def put_into(self, reply: str) -> str:
        """The JSON text of a reply, with each stand-in replaced by its value."""
        if not self._to_send:
            return reply
        first, *rest = reply.split(f'{{"{self._key}":')
        return first + "".join(_NUMBER.sub(lambda found: self._to_send[int(found[1])], each, count=1) for each in rest)
