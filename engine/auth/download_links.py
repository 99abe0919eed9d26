"""Download links. Each is signed for one file, works on every server, and expires no later than its holder's sign-in.

A link is `FILE.EXPIRY.HOLDER.SIGNATURE`. The holder is the id of the token that asked for it, or the word `session`
for a user who signed in by cookie. A link for the bearer of an outside token, such as a JWT, names no holder.
"""

import hmac
import secrets
from typing import NamedTuple

from consigne.engine.auth.viewer import Viewer
from consigne.engine.clock import Clock
from consigne.engine.rules.tokens import Grant
from consigne.engine.storage.store import Store
from consigne.engine.storage.transaction import Transaction
from consigne.models import Secret, ids

_KEY_ID = f"{Secret.KIND}_{ids.digest('links')}"
_SESSION = "session"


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

    def sign(self, file_id: str, grant: Grant, *, by_cookie: bool = False) -> str:
        """The part of the file's link after `/files/`.

        The expiry moves in steps of a quarter of a link's lifetime. Otherwise every query would give a different link,
        and a page that shows it would redraw.
        """
        step = max(self._seconds // 4, 1)
        expiry = self._now() // step * step + self._seconds
        if grant.expires_at is not None:
            expiry = min(expiry, grant.expires_at // 1_000_000)
        claim = ".".join((file_id, str(expiry), *([_SESSION] if by_cookie else grant.lineage[:1])))
        return f"{claim}.{self._signature(claim, grant.viewer if by_cookie else None)}"

    def read(self, signed: str, user: Viewer | None = None) -> Link | None:
        """Returns None if the link is forged or has expired. For a link that `needs_session`, pass who is signed in."""
        claim, _, signature = signed.rpartition(".")
        if not signed.isascii() or not hmac.compare_digest(signature, self._signature(claim, user)):
            return None
        file_id, expiry, *holder = claim.split(".")
        token_id = holder[0] if holder and user is None else None
        return Link(file_id, token_id) if self._now() <= int(expiry) else None

    def _now(self) -> int:
        return self._clock.now() // 1_000_000

    def _signature(self, claim: str, user: Viewer | None) -> str:
        if user is not None:
            claim += ascii((user.subject, user.role.value, user.groups, user.task_id))
        return hmac.digest(self._key, claim.encode(), "sha256")[:20].hex()


def needs_session(signed: str) -> bool:
    """Whether the link works only together with the cookie of the user who asked for it."""
    return signed.split(".")[2:3] == [_SESSION]


def _shared_key(tx: Transaction, candidate: str) -> str:
    """The signing key that all servers use. The first server to start stores its candidate."""
    return (tx.get(Secret, _KEY_ID) or tx.add(Secret(id=_KEY_ID, value=candidate))).value
