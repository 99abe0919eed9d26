"""An attempt's right to write. Every rule that a run submits starts by proving it."""

from consigne.engine.claims import Lease
from consigne.engine.errors import Interrupted, LeaseLost
from consigne.engine.storage.transaction import Transaction
from consigne.models import Attempt, Task


def prove(tx: Transaction, lease: Lease, *, records: bool = False) -> Task:
    """Returns the task, or raises `LeaseLost` if the attempt has ended or its lease has expired.

    Pass `records=True` when the write adds to the journal. It resets the crash-loop counter.
    """
    task = tx.get(Task, lease.task_id)
    if task is None or task.attempt_id != lease.attempt_id:
        raise LeaseLost("the attempt has ended")
    attempt = tx.one(Attempt, lease.attempt_id)
    if (attempt.lease_expires_at or 0) <= tx.now:
        raise LeaseLost("the lease has expired")
    if records and not attempt.recorded:
        attempt.recorded = True
    return task


def interrupts(task: Task, lease: Lease) -> bool:
    """Whether the run has to wind down, because its task was stopped, amended, upgraded or paused."""
    changed = task.revision != lease.revision or task.version != lease.version
    return bool(task.stop or changed or (task.pauses and lease.resumable))


def prove_uninterrupted(tx: Transaction, lease: Lease, *, records: bool = False) -> Task:
    """Like `prove`, for a write that starts something new. It raises `Interrupted` if the run has to wind down."""
    task = prove(tx, lease, records=records)
    if interrupts(task, lease):
        raise Interrupted
    return task
