"""Minting and revoking tokens. A token has no more rights or time than its issuer, and is revoked with it."""

from collections.abc import Sequence
from dataclasses import dataclass

from consigne.engine.auth.permissions import Permission
from consigne.engine.auth.viewer import ADMIN, GROUP, Viewer
from consigne.engine.errors import ErrorCode, Refusal, invalid, not_found
from consigne.engine.storage.transaction import Transaction
from consigne.models import Task, Token, ids
from consigne.models.columns import well_formed
from consigne.models.values import Role

_GENERATIONS = 16
_SUBJECT_LENGTH = 256
_GROUPS = 200


@dataclass(frozen=True, slots=True)
class Grant:
    """What a valid token stands for."""

    viewer: Viewer
    lineage: tuple[str, ...]
    """The token's id, then its issuer's, and so on upwards. Empty for a viewer who has no token of ours."""
    expires_at: int | None


@dataclass(frozen=True)
class NewToken:
    subject: str
    role: Role
    groups: Sequence[str]
    task_id: str | None
    lifetime: int


def id_of(secret_hash: str) -> str:
    return f"{Token.KIND}_{ids.digest(secret_hash)}"


def grant_of(token: Token) -> Grant:
    viewer = Viewer(token.subject, token.role, token.task_id, token.task_path, groups=token.group_names or ())
    return Grant(viewer, (token.id, *token.issuer_ids), token.expires_at)


def stands(lineage: Sequence[Token | None]) -> bool:
    """Whether neither a token nor any of its issuers was revoked.

    An admin token that is revoked and later set again gets a new `created_at`, so the tokens that it minted stay void.
    """
    token = lineage[0]
    return token is not None and all(
        row is not None and row.revoked_at is None and row.created_at <= token.created_at for row in lineage
    )


def enrol_admin(tx: Transaction, secret_hash: str, replaced_ids: Sequence[str]) -> None:
    id = id_of(secret_hash)
    for token in tx.all(Token, {id, *replaced_ids}):
        if token.id != id:
            _revoke(tx, token, ADMIN)
        elif token.revoked_at is not None:
            token.revoked_at = token.revoked_by = None
            token.created_at = tx.now
    if tx.get(Token, id) is None:
        tx.add(Token(id=id, secret_hash=secret_hash, subject=ADMIN.subject, role=ADMIN.role, created_at=tx.now))


def mint(tx: Transaction, issuer: Grant, secret_hash: str, new: NewToken) -> Token:
    viewer, subject, role, task_id = issuer.viewer, well_formed(new.subject).strip(), new.role, new.task_id
    groups = tuple(sorted({well_formed(group).strip().removeprefix(GROUP) for group in new.groups}))
    if not 0 < len(subject) <= _SUBJECT_LENGTH:
        raise invalid("subject", f"A subject has 1 to {_SUBJECT_LENGTH} characters.")
    if len(groups) > _GROUPS or not all(0 < len(group) <= _SUBJECT_LENGTH for group in groups):
        raise invalid("groups", f"A token has at most {_GROUPS} groups, each of 1 to {_SUBJECT_LENGTH} characters.")
    if viewer.role is not Role.ADMIN:
        if subject != viewer.subject:
            raise _forbidden("Only an ADMIN token can mint for another subject.", "subject")
        if role is Role.ADMIN:
            raise _forbidden("A token cannot mint a stronger one.", "role")
        if others := sorted(set(groups).difference(viewer.groups)):
            raise _forbidden(f"This token is not in the group {others[0]!r}, so it cannot mint one that is.", "groups")
    if viewer.task_id and task_id is None:
        raise _forbidden("A token confined to a task can only mint tokens confined to it or its descendants.", "taskId")
    if len(issuer.lineage) >= _GENERATIONS:
        raise _forbidden(f"Tokens can descend from each other for {_GENERATIONS} generations at most.")
    # A confined token has its role on the subtree whatever its subject. So an owner may mint one, but not a reviewer.
    task = tx.get(Task, task_id) if task_id else None
    if task_id and (task is None or not viewer.sees(task)):
        raise not_found("task", "taskId")
    if task:
        viewer.must(Permission.MINT, task)
    tx.all(Token, issuer.lineage)
    if issuer.lineage and not stands([tx.get(Token, id) for id in issuer.lineage]):
        raise _forbidden("This token was revoked, or replaced by another server's CONSIGNE_TOKEN.")
    expires_at = tx.now + new.lifetime
    return tx.add(
        Token(
            id=id_of(secret_hash),
            secret_hash=secret_hash,
            subject=subject,
            role=role,
            group_names=groups or None,
            task_id=task_id,
            task_path=task.path if task else "",
            issuer_ids=issuer.lineage,
            created_at=tx.now,
            expires_at=min(expires_at, issuer.expires_at or expires_at),
        )
    )


def revoke(tx: Transaction, caller: Grant, id: str) -> str:
    token = tx.get(Token, id)
    if token is None or not _may_revoke(caller, token):
        raise not_found("token", "id")
    if token.revoked_at is None:
        _revoke(tx, token, caller.viewer)
    return id


def erase(tx: Transaction, token_ids: Sequence[str]) -> None:
    for id in token_ids:
        tx.erase(Token, id)


def _may_revoke(caller: Grant, token: Token) -> bool:
    viewer = caller.viewer
    if token.expires_at is None:  # An admin token is replaced in the server's settings.
        return False
    if caller.lineage and caller.lineage[0] in (token.id, *token.issuer_ids):
        return True
    if viewer.task_id:
        return False
    return viewer.role is Role.ADMIN or (token.subject == viewer.subject and token.role is not Role.ADMIN)


def _revoke(tx: Transaction, token: Token, viewer: Viewer) -> None:
    token.revoked_at = tx.now
    token.revoked_by = viewer.subject


def _forbidden(message: str, field: str | None = None) -> Refusal:
    return Refusal(ErrorCode.FORBIDDEN, message, field=field)
