"""Progress messages and streamed text. Their events are their only record."""

from consigne.engine.claims import Lease
from consigne.engine.rules.leases import prove
from consigne.engine.storage.transaction import Transaction
from consigne.models import Output
from consigne.models.values import EventKind


def report(tx: Transaction, lease: Lease, text: str, fraction: float | None, mark: str | None) -> None:
    """`mark` is set for a message from agent code, which a replay must skip."""
    task = prove(tx, lease, records=mark is not None)
    tx.emit(task, EventKind.PROGRESS, series=task.id, text=text, fraction=fraction, number=lease.number, mark=mark)


def stream(tx: Transaction, lease: Lease, output_id: str, writer: str, text: str, done: bool) -> None:
    task = prove(tx, lease)
    output = tx.get(Output, output_id)
    run = 1 if output is None else output.run + (output.writer != writer)
    event = tx.emit(task, EventKind.OUTPUT, series=output_id, text=text, number=run, done=done)
    if output is None:
        tx.add(Output(id=output_id, task_id=task.id, first_event_id=event.id, run=run, writer=writer))
    else:
        output.run, output.writer = run, writer
