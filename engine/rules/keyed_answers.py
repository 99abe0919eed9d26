"""Answers that name a task and not a question, as a message of the A2A protocol does.

Such an answer needs an idempotency key. Without one, a repeat would answer the task's next question too.
"""

from consigne.engine.auth.viewer import Viewer
from consigne.engine.errors import ErrorCode, Refusal
from consigne.engine.input.validation import Keyed
from consigne.engine.rules import answers, idempotency
from consigne.engine.storage.transaction import Transaction
from consigne.models import Task

_OPERATION = "create"
"""Answers share the keys of new tasks, so that one message's id cannot both start a task and answer one."""


def answer(tx: Transaction, viewer: Viewer, wait_id: str | None, given: str, keyed: Keyed) -> Refusal | None:
    """`wait_id` is the question that is open now, if any. A late answer is kept, so its refusal is returned."""
    if idempotency.earlier(tx, viewer, _OPERATION, keyed):
        return None
    if wait_id is None:
        raise Refusal(ErrorCode.INVALID_STATE, "The task has no open question for you, so the message was not used.")
    result = answers.answer(tx, viewer, wait_id, given)
    if not isinstance(result, Task):
        return result
    idempotency.remember(tx, viewer, _OPERATION, keyed, result.id)
    return None
