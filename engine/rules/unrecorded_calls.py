"""Effects that may have happened although the journal has no record of them."""

from consigne.engine.claims import Lease
from consigne.engine.rules import unknown_calls
from consigne.engine.rules.leases import prove_uninterrupted
from consigne.engine.storage.transaction import Transaction
from consigne.models import Entry
from consigne.models.values import CallState


def record_as_unknown(tx: Transaction, lease: Lease, given: Entry) -> Entry:
    """Adds the call to the journal as UNKNOWN, without trying it. The agent's result will come from the verdict."""
    prove_uninterrupted(tx, lease, records=True)
    entry = tx.add(given.copy())
    # With no known end, a probe can confirm the call, but only a person can let it run.
    entry.ended_at, entry.escaped = None, True
    unknown_calls.set_state(tx, entry, CallState.UNKNOWN)
    return entry
