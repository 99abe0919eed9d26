"""Verdicts on UNKNOWN calls, from a probe or a person."""

from consigne.engine import encoding
from consigne.engine.auth.viewer import Viewer
from consigne.engine.errors import ErrorCode, Refusal, invalid, not_found
from consigne.engine.rules import deliveries, states, unknown_calls, waits
from consigne.engine.rules.leases import Lease, prove, prove_going
from consigne.engine.storage.transaction import Transaction
from consigne.models import Entry, Task, Wait, ids
from consigne.models.values import CallState, EntryKind, StoredVerification, Verdict


def verify(tx: Transaction, viewer: Viewer, id: str, verdict: Verdict, result: str, note: str | None) -> Task | Refusal:
    task = tx.get(Task, ids.task_of(id))
    entry = tx.get(Entry, id) if task and viewer.sees(task) else None
    if task is None or entry is None or entry.kind not in (EntryKind.CALL, EntryKind.SEND):
        raise not_found("call")
    viewer.must_write()
    happened = verdict is Verdict.HAPPENED
    if first := entry.verification:
        if first.verdict is verdict and (not happened or encoding.loads(result) == encoding.loads(entry.result)):
            return task
        waits.keep_late(
            tx,
            task,
            viewer.subject,
            encoding.dumps({"verdict": verdict, "result": encoding.loads(result), "note": note}),
        )
        return Refusal(ErrorCode.WAIT_CLOSED, f"{first.by} has already verified this call: {first.verdict}.")
    if entry.state is not CallState.UNKNOWN:
        raise Refusal(ErrorCode.INVALID_STATE, f"Only an UNKNOWN call can be verified; this one is {entry.state}.")
    if happened and (problem := encoding.mismatch(entry.result_schema, result)):
        raise invalid("result", f"The result does not fit what {entry.name} returns: {problem}.")
    if not happened and entry.returned:
        raise invalid("verdict", "The tool returned, so the call did happen. Only its result is missing.")
    _settle(tx, entry, verdict, result, viewer.subject, note)
    states.refresh(tx, task)
    return task


def _settle(tx: Transaction, entry: Entry, verdict: Verdict, result: str | None, by: str, note: str | None) -> None:
    happened = verdict is Verdict.HAPPENED
    entry.verification = StoredVerification(verdict, by, tx.now, note and encoding.text(note))
    entry.result = result if happened else None
    unknown_calls.set_state(tx, entry, CallState.SUCCEEDED if happened else CallState.REJECTED)
    if entry.kind is EntryKind.SEND:
        deliveries.follow(tx, entry, by)
    else:
        unknown_calls.settled(tx, entry, by)


def latest(tx: Transaction, lease: Lease, id: str) -> Entry:
    prove(tx, lease)
    return tx.one(Entry, id)


def probed(tx: Transaction, lease: Lease, id: str, verdict: Verdict, result: str | None) -> None:
    prove(tx, lease, records=True)
    if (entry := tx.one(Entry, id)).state is CallState.UNKNOWN:
        _settle(tx, entry, verdict, result, "probe", None)


def ask_person(tx: Transaction, lease: Lease, slot: str, id: str, finding: str | None) -> Wait | None:
    """None if the call has been settled meanwhile."""
    task, entry = prove_going(tx, lease, records=True), tx.one(Entry, id)
    return unknown_calls.ask_verification(tx, task, entry, finding) if entry.state is CallState.UNKNOWN else None


def reopen(tx: Transaction, lease: Lease, id: str) -> None:
    """A verdict's result fitted the schema but not the tool's own type, so another is needed."""
    prove(tx, lease)
    entry = tx.one(Entry, id)
    entry.verification, entry.result, entry.returned, entry.escaped = None, None, True, True
    unknown_calls.set_state(tx, entry, CallState.UNKNOWN)
