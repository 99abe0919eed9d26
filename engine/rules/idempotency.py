"""Idempotency keys. A key is scoped to one subject and one kind of operation, and is kept after its task is deleted."""

from functools import lru_cache

from consigne.engine.auth.viewer import Viewer
from consigne.engine.encoding import fingerprint
from consigne.engine.errors import ErrorCode, Refusal
from consigne.engine.input.validation import Keyed
from consigne.engine.storage.transaction import Transaction
from consigne.models import IdempotencyKey, Task


@lru_cache(maxsize=256)  # A rule asks for the same id three times.
def _id(subject: str, operation: str, key: str) -> str:
    return f"key_{fingerprint(subject, operation, key)}"


def earlier(tx: Transaction, viewer: Viewer, operation: str, keyed: Keyed | None) -> str | None:
    """The id of the first result, if this is a repeat."""
    if keyed is None or (first := tx.get(IdempotencyKey, _id(viewer.subject, operation, keyed.key))) is None:
        return None
    if first.input_digest != keyed.digest:
        message = "This idempotency key was already used with other input."
        raise Refusal(ErrorCode.IDEMPOTENCY_CONFLICT, message, field="idempotencyKey", blockers=[first.result_id])
    return first.result_id


def remember(tx: Transaction, viewer: Viewer, operation: str, keyed: Keyed | None, result_id: str) -> None:
    if keyed:
        id = _id(viewer.subject, operation, keyed.key)
        tx.add(IdempotencyKey(id=id, input_digest=keyed.digest, result_id=result_id))


def task_made(tx: Transaction, viewer: Viewer, id: str) -> Task:
    """The task that an earlier request made."""
    if (task := tx.get(Task, id)) is None or not viewer.sees(task):
        raise Refusal(ErrorCode.NOT_FOUND, "This request already made a task, which has since been deleted.")
    return task
