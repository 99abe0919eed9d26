"""An attempt's right to write. Every rule that a run submits starts by proving it."""

from dataclasses import dataclass

from consigne.engine.errors import LeaseLost
from consigne.engine.storage.transaction import Transaction
from consigne.models import Attempt, Task


@dataclass(frozen=True, slots=True)
class Lease:
    task_id: str
    attempt_id: str
    number: int
    revision: int
    resumable: bool


class Interrupted(Exception):
    """The task was stopped, paused or amended, so its run may start nothing more."""


def prove(tx: Transaction, lease: Lease, *, records: bool = False) -> Task:
    """`records` says that the write is news, which clears the count of crashes."""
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
    """Whether a run under this lease has to wind down."""
    return bool(task.stop or task.revision != lease.revision or (task.pauses and lease.resumable))


def prove_going(tx: Transaction, lease: Lease, *, records: bool = False) -> Task:
    task = prove(tx, lease, records=records)
    if interrupts(task, lease):
        raise Interrupted
    return task
