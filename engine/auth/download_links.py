"""Download links: each is signed for one file, lasts a few minutes, and works on every server."""

import hmac
import secrets

from consigne.engine.clock import Clock
from consigne.engine.storage.store import Store
from consigne.engine.storage.transaction import Transaction
from consigne.models import Secret, ids

_KEY_ID = f"{Secret.KIND}_{ids.digest('links')}"


class Links:
    def __init__(self, key: str, clock: Clock, seconds: int) -> None:
        self._key = key.encode()
        self._clock = clock
        self._seconds = seconds

    @classmethod
    async def open(cls, store: Store, seconds: int) -> "Links":
        return cls(await store.write(None, _shared_key, secrets.token_hex(32)), store.clock, seconds)

    def sign(self, file_id: str) -> str:
        """The last part of the file's link. It stays the same for a while, so that pages do not redraw for it."""
        step = max(self._seconds // 4, 1)
        claim = f"{file_id}.{self._now() // step * step + self._seconds}"
        return f"{claim}.{self._signature(claim)}"

    def file_of(self, signed: str) -> str | None:
        """The id of the file that it was signed for; None if it is forged or has expired."""
        claim, _, signature = signed.rpartition(".")
        if not signed.isascii() or not hmac.compare_digest(signature, self._signature(claim)):
            return None
        file_id, _, expiry = claim.partition(".")
        return file_id if self._now() <= int(expiry) else None

    def _now(self) -> int:
        return self._clock.now() // 1_000_000

    def _signature(self, claim: str) -> str:
        return hmac.digest(self._key, claim.encode(), "sha256")[:20].hex()


def _shared_key(tx: Transaction, candidate: str) -> str:
    return (tx.get(Secret, _KEY_ID) or tx.add(Secret(id=_KEY_ID, value=candidate))).value
