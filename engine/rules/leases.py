"""An attempt's right to write. Every rule that a run submits starts by proving it."""

from dataclasses import dataclass

from consigne.engine.errors import Interrupted, LeaseLost
from consigne.engine.storage.transaction import Transaction
from consigne.models import Attempt, Origin, Task
from consigne.models.values import Ceilings


@dataclass(frozen=True, slots=True)
class Lease:
    task_id: str
    attempt_id: str
    number: int
    revision: int
    resumable: bool
    version: str | None = None


@dataclass(frozen=True, slots=True)
class Claim:
    """A task that a worker has taken, with what its attempt needs in order to start."""

    lease: Lease
    task: Task
    origin: Origin | None
    """Given with the first attempt."""
    limits: Ceilings | None
    relation_keys: dict[str, str]
    """How to find the unseen effects of related trees: see `relations.keys_of`."""


def prove(tx: Transaction, lease: Lease, *, records: bool = False) -> Task:
    """Pass `records=True` when the write adds to the journal. It resets the crash-loop counter."""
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
    changed = task.revision != lease.revision or task.version != lease.version
    return bool(task.stop or changed or (task.pauses and lease.resumable))


def prove_going(tx: Transaction, lease: Lease, *, records: bool = False) -> Task:
    task = prove(tx, lease, records=records)
    if interrupts(task, lease):
        raise Interrupted
    return task
