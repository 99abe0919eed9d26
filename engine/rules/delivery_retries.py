"""The schedule on which a delivery is tried again, after a send that may succeed later."""

from consigne.engine.storage.transaction import Transaction
from consigne.models import Delivery

_RETRIES = 14
"""Together they take a little over three days."""
_FIRST_PAUSE = 5
_LONGEST_PAUSE = 12 * 3600


def pause_before_retry(delivery: Delivery, requested: float, retries: int | None, jitter: float) -> float | None:
    """In seconds, or None once the retries are used up. `jitter`, from 1 up, keeps many deliveries out of step."""
    made = delivery.retries or 0
    if made >= (_RETRIES if retries is None else retries):
        return None
    return max(requested, min(_FIRST_PAUSE * 3.0 ** min(made, 20), _LONGEST_PAUSE) * jitter)


def resume(tx: Transaction, id: str, slack: int = 0) -> None:
    """Makes the delivery due if its time has come, or is at most `slack` microseconds away."""
    delivery = tx.get(Delivery, id)
    if delivery and delivery.retry_at is not None and delivery.retry_at <= tx.now + slack:
        delivery.due, delivery.retry_at, delivery.error = delivery.destination.transport, None, None
