"""Signals: each is kept until a wait consumes it, once and in order."""

from consigne.engine.auth.permissions import Permission
from consigne.engine.auth.viewer import Viewer
from consigne.engine.claims import Lease
from consigne.engine.errors import not_found
from consigne.engine.input import schemas, secrets
from consigne.engine.input.validation import Keyed
from consigne.engine.rules import idempotency, states, waits
from consigne.engine.rules.leases import prove, prove_uninterrupted
from consigne.engine.storage.transaction import Transaction
from consigne.models import Signal, Task, Wait, ids
from consigne.models.slots import Slot
from consigne.models.values import WaitKind, WaitState


def _channel(task_id: str, name: str) -> str:
    return f"{task_id}:{ids.digest(name)}"


def send(tx: Transaction, viewer: Viewer, id: str, name: str, payload: str, keyed: Keyed | None) -> Task:
    if (task := tx.get(Task, id)) is None:
        raise not_found("task")
    viewer.must(Permission.SIGNAL, task)
    if idempotency.earlier(tx, viewer, "signal", keyed):
        return task
    states.must_be_unfinished(task)
    channel = _channel(id, name)
    if waiting := _first_waiting(tx, channel):
        schemas.check(waiting.answer_schema, payload, "payload", "The payload does not fit what the task waits for")
        secrets.refuse_masks(waiting.answer_schema, payload, "payload")
    task.signals += 1
    tx.add(
        Signal(id=ids.numbered(Signal.KIND, id, task.signals), payload=payload, by=viewer.subject, queued_for=channel)
    )
    _match(tx, channel)
    idempotency.remember(tx, viewer, "signal", keyed, id)
    return task


def wait_for(tx: Transaction, lease: Lease, slot: Slot, name: str, schema: str | None, timeout: int | None) -> Wait:
    task = prove_uninterrupted(tx, lease, records=True)
    wait = waits.open_wait(
        tx,
        task,
        slot,
        WaitKind.SIGNAL,
        f"The agent is waiting for the signal “{name}”.",
        f"The signal “{name}” arrives.",
        name=name,
        answer_schema=schema,
        open_for=_channel(task.id, name),
        until=waits.deadline(tx, timeout),
    )
    _match(tx, _channel(task.id, name))
    return wait


def withdraw(tx: Transaction, lease: Lease, wait_ids: list[str]) -> None:
    """Withdraws waits that the run no longer awaits. A signal that one of them consumed is queued again."""
    task = prove(tx, lease)
    channels = set()
    for wait in tx.all(Wait, wait_ids):
        if wait.state is WaitState.OPEN and wait.kind is not WaitKind.VERIFICATION:
            waits.close(tx, wait, WaitState.WITHDRAWN)
        elif wait.state is WaitState.RESOLVED and wait.kind is WaitKind.SIGNAL:
            assert wait.subject_id and wait.name
            channels.add(channel := _channel(task.id, wait.name))
            tx.one(Signal, wait.subject_id).queued_for = channel
            wait.state, wait.turn, wait.wake, wait.changed_at = WaitState.WITHDRAWN, None, None, tx.now
    for channel in channels:
        _match(tx, channel)


def _first_waiting(tx: Transaction, channel: str) -> Wait | None:
    in_time = (wait for wait in tx.find(Wait, "open_for", channel) if wait.until is None or wait.until >= tx.now)
    return min(in_time, key=lambda wait: (wait.since, len(wait.slot), wait.slot), default=None)


def _match(tx: Transaction, channel: str) -> None:
    while (wait := _first_waiting(tx, channel)) and (queued := tx.first(Signal, "queued_for", channel, "id", 1)):
        (signal,) = queued
        signal.queued_for = None
        wait.subject_id = signal.id
        waits.close(
            tx, wait, WaitState.RESOLVED, signal.by, secrets.conceal(wait.answer_schema, signal.payload or "null")
        )
