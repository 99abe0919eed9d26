"""In a tree that comes from a backup, an effect that looks new may have been made since. It is verified first."""

from consigne.engine.rules import unknown_calls
from consigne.engine.storage.transaction import Transaction
from consigne.models import Clearance, Entry, ids
from consigne.models.values import CallState


def _clearance_id(tx: Transaction, entry: Entry) -> str:
    """The id of the row that records that the call was held. Its rerun after DID_NOT_HAPPEN has the same id."""
    return ids.named(Clearance.KIND, entry.task_id, f"{tx.tree(entry.id).restored_at}:{entry.slot.first}")


def withholds(tx: Transaction, entry: Entry) -> bool:
    """Whether an effect that is about to start has to be verified first. If so, this also makes it UNKNOWN."""
    if tx.tree(entry.id).restored_at is None or tx.get(Clearance, _clearance_id(tx, entry)):
        return False
    doubt(tx, entry)
    return True


def withheld_since(entry: Entry, restored_at: int) -> bool:
    """Whether this UNKNOWN effect was first asked for under that hold, and has never been tried."""
    return entry.tries == 0 and entry.started_at >= restored_at


def doubt(tx: Transaction, entry: Entry) -> None:
    """Makes the call UNKNOWN because of the restore, and records that, so that one verdict is enough."""
    if tx.get(Clearance, id := _clearance_id(tx, entry)) is None:
        tx.add(Clearance(id=id, task_id=entry.task_id))
    # With no known end, a probe can confirm the call, but only a person can let it run.
    entry.ended_at, entry.escaped = None, True
    entry.error = "the database was restored from a backup, and the call may have been made since that backup"
    entry.redacted = None
    unknown_calls.set_state(tx, entry, CallState.UNKNOWN)
