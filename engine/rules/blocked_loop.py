"""What a process writes from another thread while its event loop is blocked."""

from consigne.engine.clock import micros_of
from consigne.engine.rules import attempts
from consigne.engine.storage.transaction import Transaction
from consigne.models import Attempt, Process, Task


def _live_attempt(tx: Transaction, task_id: str, worker: str) -> Attempt | None:
    task = tx.get(Task, task_id)
    if task is None or task.attempt_id is None:
        return None
    attempt = tx.one(Attempt, task.attempt_id)
    return attempt if attempt.worker == worker and (attempt.lease_expires_at or 0) > tx.now else None


def extend(tx: Transaction, task_id: str, worker: str) -> str | None:
    """Renews the worker's lease on the task, and returns the attempt's id. The next heartbeat meters the time."""
    if (attempt := _live_attempt(tx, task_id, worker)) is None:
        return None
    attempt.heartbeat_at, attempt.lease_expires_at = tx.now, tx.now + micros_of(tx.settings.lease_seconds)
    return attempt.id


def give_up(tx: Transaction, task_id: str, worker: str, error: str, counts: bool) -> None:
    """Abandons the worker's attempt. Pass `counts=False` if the task is not to blame, so that it counts as no crash."""
    if (attempt := _live_attempt(tx, task_id, worker)) is None:
        return
    task = tx.one(Task, task_id)
    if not counts:
        task.crashes -= 1  # Offsets the one that `abandon` adds.
    attempts.abandon(tx, attempt.id, error)


def stay_online(tx: Transaction, process_id: str, seconds: float) -> None:
    if process := tx.get(Process, process_id):
        process.online_until = tx.now + micros_of(seconds)
