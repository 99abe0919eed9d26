"""Makes and revokes tokens, for the API and for the embedded engine."""

import hashlib
import math
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field

from consigne.engine.auth.permissions import Permission
from consigne.engine.clock import micros_of
from consigne.engine.errors import invalid, not_found
from consigne.engine.rules import tokens
from consigne.engine.rules.tokens import Grant, NewToken
from consigne.engine.storage.store import Store
from consigne.models import Task, Token, ids
from consigne.models.values import Role

PREFIX = "consigne_"
"""How every minted token starts."""


@dataclass(frozen=True)
class Minted:
    id: str
    """Pass it to `revoke_token`, or to the mutation `tokenRevoke`."""
    token: str = field(repr=False)
    """The secret. It is not stored, so it cannot be shown again."""
    expires_at: int
    """In microseconds since 1970."""


async def mint(
    store: Store, issuer: Grant, subject: str, role: Role, groups: Sequence[str], task_id: str | None, seconds: float
) -> Minted:
    issuer.viewer.must(Permission.MINT)
    if not 0 < seconds < math.inf:
        raise invalid("expiresInSeconds", "A token's lifetime must be a finite number of seconds above 0.")
    if isinstance(groups, str):
        raise invalid("groups", "The groups are a list of names.")
    if task_id is not None and ids.kind_of(task_id) != Task.KIND:
        raise not_found("task", "taskId")
    token = PREFIX + secrets.token_hex(24)
    new = NewToken(subject, Role(role), groups, task_id, micros_of(seconds))
    row = await store.write(task_id, tokens.mint, issuer, hash_of(token), new)
    assert row.expires_at is not None
    return Minted(row.id, token, row.expires_at)


async def revoke(store: Store, caller: Grant, id: str) -> str:
    caller.viewer.must(Permission.MINT)
    if ids.kind_of(id) != Token.KIND:
        raise not_found("token", "id")
    return await store.write(None, tokens.revoke, caller, id)


def hash_of(token: str) -> str:
    return hashlib.sha256(token.strip().encode("utf-8", "surrogatepass")).hexdigest()
