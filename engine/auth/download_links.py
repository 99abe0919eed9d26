"""Download links: each is signed for one file, names the token that asked for it, and works on every server."""

import hmac
import secrets
from typing import NamedTuple

from consigne.engine.clock import Clock
from consigne.engine.rules.tokens import Grant
from consigne.engine.storage.store import Store
from consigne.engine.storage.transaction import Transaction
from consigne.models import Secret, ids

_KEY_ID = f"{Secret.KIND}_{ids.digest('links')}"


class Link(NamedTuple):
    file_id: str
    token_id: str | None


class Links:
    def __init__(self, key: str, clock: Clock, seconds: int) -> None:
        self._key = key.encode()
        self._clock = clock
        self._seconds = seconds

    @classmethod
    async def open(cls, store: Store, seconds: int) -> "Links":
        return cls(await store.write(None, _shared_key, secrets.token_hex(32)), store.clock, seconds)

    def sign(self, file_id: str, grant: Grant) -> str:
        """The last part of the file's link. It stays the same for a while, so that pages do not redraw for it."""
        step = max(self._seconds // 4, 1)
        expiry = self._now() // step * step + self._seconds
        if grant.expires_at is not None:
            expiry = min(expiry, grant.expires_at // 1_000_000)
        claim = ".".join((file_id, str(expiry), *grant.lineage[:1]))
        return f"{claim}.{self._signature(claim)}"

    def read(self, signed: str) -> Link | None:
        """None if it is forged or has expired."""
        claim, _, signature = signed.rpartition(".")
        if not signed.isascii() or not hmac.compare_digest(signature, self._signature(claim)):
            return None
        file_id, expiry, *token_ids = claim.split(".")
        return Link(file_id, next(iter(token_ids), None)) if self._now() <= int(expiry) else None

    def _now(self) -> int:
        return self._clock.now() // 1_000_000

    def _signature(self, claim: str) -> str:
        return hmac.digest(self._key, claim.encode(), "sha256")[:20].hex()


def _shared_key(tx: Transaction, candidate: str) -> str:
    return (tx.get(Secret, _KEY_ID) or tx.add(Secret(id=_KEY_ID, value=candidate))).value
