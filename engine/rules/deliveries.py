"""Deliveries. There is one for each file and destination; a send is a call, under a lease of its own."""

from dataclasses import dataclass

from consigne.engine import encoding, error_text
from consigne.engine.auth.permissions import Permission
from consigne.engine.auth.viewer import Viewer
from consigne.engine.clock import micros_of
from consigne.engine.errors import ErrorCode, Refusal, invalid, not_found
from consigne.engine.input import validation
from consigne.engine.rules import backup_holds, call_states, unknown_calls, waits
from consigne.engine.storage.transaction import Transaction
from consigne.models import Delivery, Entry, File, Task, ids
from consigne.models.slots import Slot
from consigne.models.values import (
    Approval,
    ApprovalKind,
    CallState,
    DeliveryState,
    Destination,
    Effect,
    EntryKind,
    EventKind,
)

_LOST_TRIES = 5
"""An IDEMPOTENT send whose worker is lost this many times is left to a person."""


@dataclass(frozen=True)
class Send:
    delivery: Delivery
    file: File
    entry: Entry


def _id(file: File, destination: Destination) -> str:
    return ids.named(Delivery.KIND, file.id, encoding.dumps(destination))


def deliver(tx: Transaction, viewer: Viewer, file_id: str, wanted: Destination | None) -> Delivery:
    file = tx.get(File, file_id)
    if file is None or not (viewer.sees(file) or viewer.sees(tx.one(Task, file.task_id))):
        raise not_found("file")
    if not viewer.may(Permission.MANAGE, file):
        raise viewer.forbidden(Permission.MANAGE)
    allowed = tx.one(Task, ids.root_of(file_id)).contract.deliver_to
    if wanted:
        wanted = validation.normal_form(wanted)
        allowed = tuple(d for d in allowed if d == wanted) or tuple(
            d for d in allowed if Destination(d.transport) == wanted
        )
    if not allowed:
        message = "The contract's deliverTo does not list " + ("that destination." if wanted else "any destination.")
        raise Refusal(ErrorCode.TRANSPORT_NOT_AUTHORIZED, message, field="destination")
    if len(allowed) > 1:
        raise invalid("destination", "The contract lists several destinations: name one, with its `to`.")
    delivery = tx.get(Delivery, _id(file, allowed[0]))
    if delivery and delivery.state is DeliveryState.UNKNOWN:
        message = "An earlier send may have arrived. Verify it first."
        raise Refusal(ErrorCode.UNVERIFIED_EFFECT, message, blockers=[delivery.call_id or delivery.id])
    return _request(tx, file, allowed[0])


def request_all(tx: Transaction, files: list[File], destinations: tuple[Destination, ...]) -> None:
    tx.all(Delivery, [_id(file, destination) for file in files for destination in destinations])
    for file in files:
        for destination in destinations:
            _request(tx, file, destination)


def _request(tx: Transaction, file: File, destination: Destination) -> Delivery:
    id = _id(file, destination)
    delivery = tx.get(Delivery, id)
    if delivery is None:
        delivery = tx.add(Delivery(id=id, task_id=file.task_id, file_id=file.id, destination=destination))
    elif delivery.state is not DeliveryState.FAILED:
        return delivery
    delivery.requests += 1
    delivery.retries = None
    _set_state(tx, delivery, DeliveryState.PENDING)
    if ApprovalKind.DELIVERY in tx.one(Task, ids.root_of(id)).contract.approvals:
        approval = Approval(ApprovalKind.DELIVERY, tool=destination.transport)
        waits.open_approval(tx, tx.one(Task, file.task_id), Slot.delivery_approval(id, delivery.requests), approval, id)
    else:
        delivery.due = destination.transport
    return delivery


def decided(tx: Transaction, id: str, approved: bool, note: str | None) -> None:
    delivery = tx.one(Delivery, id)
    if approved:
        delivery.due = delivery.destination.transport
    else:
        _set_state(tx, delivery, DeliveryState.FAILED, f"Declined: {note}" if note else "Declined.")


def _set_state(tx: Transaction, delivery: Delivery, state: DeliveryState, error: str | None = None) -> None:
    tree = tx.tree(delivery.id)
    tree.pending_deliveries += (state is DeliveryState.PENDING) - (delivery.state is DeliveryState.PENDING)
    delivery.state, delivery.error, delivery.due, delivery.lease_expires_at = state, error, None, None
    delivery.retry_at, delivery.redacted = None, error_text.redactions({"error": error})
    delivery.unsettled_in = tree.id if state in (DeliveryState.PENDING, DeliveryState.UNKNOWN) else None
    tx.emit(tx.one(Task, delivery.task_id), EventKind.DELIVERY_CHANGED, subject_id=delivery.id, text=state.value)


def begin_send(tx: Transaction, id: str, effect: Effect) -> Send | None:
    """Commits a send's intent, unless another worker has taken the delivery."""
    if (delivery := tx.get(Delivery, id)) is None or delivery.due is None:
        return None
    task, file = tx.one(Task, delivery.task_id), tx.one(File, delivery.file_id)
    entry = tx.one(Entry, delivery.call_id) if delivery.call_id else None
    if entry is None or entry.state is not CallState.UNKNOWN:
        task.sends += 1
        entry = Entry(
            id=ids.numbered(Entry.KIND, task.id, Entry.FIRST_SEND + task.sends),
            task_id=task.id,
            slot=entry.slot.rerun if entry else Slot(id),
            kind=EntryKind.SEND,
            name=delivery.destination.transport,
            effect=effect,
            arguments=encoding.dumps({"file": file.name, "version": file.version, "to": delivery.destination.to}),
            result_schema=encoding.codec(str | None).schema,
            key=ids.digest(id),
            subject_id=id,
            started_at=tx.now,
        )
        tx.add(entry)
    delivery.due, delivery.call_id = None, entry.id
    # A deployment may have changed the transport's effect since the send became UNKNOWN, so both are checked.
    unsafe_to_repeat = entry.state is CallState.UNKNOWN and Effect.EXTERNAL in (effect, entry.effect)
    if unsafe_to_repeat or backup_holds.withholds(tx, entry):
        update_from_send(tx, entry)
        return None
    call_states.start_try(tx, entry)
    delivery.lease_expires_at = tx.now + micros_of(tx.settings.lease_seconds)
    return Send(delivery.copy(), file.copy(), entry.copy())


def renew(tx: Transaction, id: str) -> None:
    if (delivery := tx.get(Delivery, id)) and (delivery.lease_expires_at or 0) > tx.now:
        delivery.lease_expires_at = tx.now + micros_of(tx.settings.lease_seconds)


def expire_lease(tx: Transaction, id: str) -> None:
    """Makes the send UNKNOWN if the lease of the worker that was sending has expired."""
    if (delivery := tx.get(Delivery, id)) is None or (delivery.lease_expires_at or tx.now + 1) > tx.now:
        return
    entry = tx.one(Entry, delivery.call_id or "")
    call_states.lose_worker(tx, entry)
    if entry.effect is Effect.EXTERNAL or entry.tries >= _LOST_TRIES:
        update_from_send(tx, entry)
    else:
        delivery.due, delivery.lease_expires_at = delivery.destination.transport, None


def end_send(tx: Transaction, report: Entry, worker: str, pause: float | None = None) -> None:
    """Records how a send ended. With a `pause`, in seconds, the delivery is tried again after that long.

    Pass a pause only if another send is safe: this one was rejected, or the transport is IDEMPOTENT.
    """
    if (entry := tx.get(Entry, report.id)) is None or not call_states.end_try(tx, entry, report, worker):
        return
    if pause is None:
        update_from_send(tx, entry)
        return
    if entry.state is CallState.REJECTED:
        unknown_calls.mark_seen(entry)
    delivery = tx.one(Delivery, entry.subject_id or "")
    _set_state(tx, delivery, DeliveryState.PENDING, error_text.error_of(entry))
    delivery.retry_at, delivery.retries = tx.now + micros_of(pause), (delivery.retries or 0) + 1


def update_from_send(tx: Transaction, entry: Entry) -> None:
    """Brings a delivery in line with how its send ended. A person's word that it did not arrive sends it again."""
    delivery = tx.one(Delivery, entry.subject_id or "")
    if entry.state is CallState.UNKNOWN:
        _set_state(tx, delivery, DeliveryState.UNKNOWN, error_text.error_of(entry))
        unknown_calls.ask_verification(tx, tx.one(Task, entry.task_id), entry)
        return
    unknown_calls.mark_seen(entry)
    if entry.state is CallState.SUCCEEDED:
        delivery.receipt = encoding.loads(entry.result)
        _set_state(tx, delivery, DeliveryState.SENT)
    elif entry.verification:
        _set_state(tx, delivery, DeliveryState.PENDING)
        delivery.due = delivery.destination.transport
    else:
        _set_state(tx, delivery, DeliveryState.FAILED, error_text.error_of(entry))
