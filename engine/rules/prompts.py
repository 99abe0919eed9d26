"""Keeps what a model call added to the prompt, for an admin who debugs it."""

from consigne.engine.claims import Lease
from consigne.engine.rules.leases import prove
from consigne.engine.storage.transaction import Transaction
from consigne.models import Prompt, ids


def record(tx: Transaction, lease: Lease, call_id: str, messages: str) -> None:
    """A later try of the call replaces what an earlier one recorded."""
    prove(tx, lease)
    id = ids.twin(Prompt.KIND, call_id)
    if prompt := tx.get(Prompt, id):
        prompt.messages = messages
    else:
        tx.add(Prompt(id=id, messages=messages))
