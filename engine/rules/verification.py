"""Verdicts on UNKNOWN calls, from a probe or a person."""

from consigne.engine import encoding
from consigne.engine.auth.permissions import to_verify
from consigne.engine.auth.viewer import Viewer
from consigne.engine.claims import Lease
from consigne.engine.clock import micros_of
from consigne.engine.errors import ErrorCode, Refusal, invalid, not_found
from consigne.engine.input import schemas, secrets
from consigne.engine.input.types import HeldCallAnswer, RepeatAnswer
from consigne.engine.rules import answers, deliveries, states, unknown_calls, waits
from consigne.engine.rules.leases import prove, prove_uninterrupted
from consigne.engine.storage.transaction import Transaction
from consigne.models import Entry, Task, Wait, ids
from consigne.models.slots import Slot
from consigne.models.values import Approval, CallState, EntryKind, Finding, StoredVerification, Verdict

PROBE = "probe"
"""The `by` of a verdict that a probe gave."""
_SHORTEST_PROBE_PAUSE = micros_of(5)
_LONGEST_PROBE_PAUSE = micros_of(6 * 3600)


def verify(
    tx: Transaction,
    viewer: Viewer,
    id: str,
    verdict: Verdict,
    result: str,
    note: str | None,
    held_call: HeldCallAnswer | None = None,
) -> Task | Refusal:
    task = tx.get(Task, ids.task_of(id))
    entry = tx.get(Entry, id) if task and viewer.sees(task) else None
    if task is None or entry is None or entry.kind not in (EntryKind.CALL, EntryKind.SEND):
        raise not_found("call")
    viewer.must(to_verify(task), task)
    happened = verdict is Verdict.HAPPENED
    result = secrets.conceal(entry.result_schema, result)
    if first := entry.verification:
        if first.verdict is verdict and (not happened or secrets.revealed(result) == secrets.revealed(entry.result)):
            return task
        late = {"verdict": verdict, "result": encoding.loads(result), "note": note}
        waits.keep_late_reply(tx, task, viewer.subject, encoding.dumps(late))
        who = "The tool's probe" if first.by == PROBE else first.by
        what = "happened" if first.verdict is Verdict.HAPPENED else "did not happen"
        return Refusal(ErrorCode.WAIT_CLOSED, f"{who} already said that it {what}, so your verdict was not used.")
    if entry.state is not CallState.UNKNOWN:
        raise Refusal(ErrorCode.INVALID_STATE, f"Only an UNKNOWN call can be verified; this one is {entry.state}.")
    if happened:
        schemas.check(entry.result_schema, result, "result", f"The result does not fit what {entry.name} returns")
    if not happened and entry.returned:
        raise invalid("verdict", "The tool returned, so the call did happen. Only its result is missing.")
    question = _open_repeat_question(tx, viewer, entry, held_call.wait_id) if held_call and happened else None
    _give_verdict(tx, entry, verdict, result, viewer.subject, note)
    if held_call and question:
        same_as = entry.id if held_call.answer is RepeatAnswer.SAME_ACTION else None
        answers.decide(tx, viewer, question.id, held_call.answer is not RepeatAnswer.REFUSE, note, same_as)
    states.refresh(tx, task)
    return task


def _open_repeat_question(tx: Transaction, viewer: Viewer, entry: Entry, wait_id: str) -> Wait:
    """Opens the REPEAT approval for a verification's held call before the run does, so that one reply answers both."""
    open_waits = unknown_calls.waits_for(tx, entry, Slot.verification(entry.id))
    wait = next((wait for wait in open_waits if wait.id == wait_id and viewer.sees(wait)), None)
    if wait is None or wait.approval is None or wait.approval.slot is None:
        raise invalid("heldCall.waitId", "That is not an open verification of this call with a held call.")
    return waits.open_approval(tx, tx.one(Task, wait.task_id), Slot(wait.approval.slot), wait.approval, None)


def _give_verdict(
    tx: Transaction, entry: Entry, verdict: Verdict, result: str | None, by: str, note: str | None
) -> None:
    happened = verdict is Verdict.HAPPENED
    entry.verification = StoredVerification(verdict, by, tx.now, note and encoding.text(note))
    entry.result = result if happened else None
    unknown_calls.set_state(tx, entry, CallState.SUCCEEDED if happened else CallState.REJECTED)
    unknown_calls.mark_known(tx, entry, by)
    if entry.kind is EntryKind.SEND:
        deliveries.update_from_send(tx, entry)


def latest(tx: Transaction, lease: Lease, id: str) -> Entry | None:
    """The call as it is now, or None if its task has been deleted."""
    prove(tx, lease)
    return tx.get(Entry, id)


def take_probe(tx: Transaction, id: str, seconds: float) -> Entry | None:
    """Reserves the call's probe for `seconds`. Returns None if another worker has it, or it is no longer needed."""
    entry = tx.get(Entry, id)
    if entry is None or entry.probe_due_at is None or entry.probe_due_at > tx.now:
        return None
    entry.probe_due_at = tx.now + micros_of(seconds) if entry.state is CallState.UNKNOWN else None
    return entry if entry.probe_due_at else None


def record_finding(tx: Transaction, id: str, finding: Finding) -> None:
    """Applies a probe's verdict. If it has none, shows what it found and sets the time to ask it again."""
    entry = tx.get(Entry, id)
    if entry is None or entry.state is not CallState.UNKNOWN or entry.tries != finding.tries:
        return
    if finding.verdict:
        _give_verdict(tx, entry, finding.verdict, finding.result, PROBE, None)
        return
    for wait in unknown_calls.waits_for(tx, entry, Slot.verification(id)):
        waits.update(tx, wait, note=finding.text)
    _schedule_probe(tx, entry, finding.conclusive_at)


def _schedule_probe(tx: Transaction, entry: Entry, not_after: int | None = None) -> None:
    """Sets when the probe is asked next. Each pause is as long as the call has been in doubt so far."""
    in_doubt_for = tx.now - unknown_calls.history_of(entry).since
    due_at = tx.now + min(max(in_doubt_for, _SHORTEST_PROBE_PAUSE), _LONGEST_PROBE_PAUSE)
    entry.probe_due_at = min(due_at, not_after or due_at)
    entry.probe_agent = entry.probe_agent or tx.one(Task, entry.task_id).agent


def replay_for_probe(tx: Transaction, id: str) -> None:
    """Replays the task so that its worker learns the probe of a tool that agent code creates as it runs."""
    if (entry := tx.get(Entry, id)) is None or entry.state is not CallState.UNKNOWN:
        return
    _schedule_probe(tx, entry)
    if not (task := tx.one(Task, entry.task_id)).finished:
        task.ready = True
        states.refresh(tx, task)


def hold(
    tx: Transaction, lease: Lease, id: str, finding: str | None, held_call: Approval | None, slot: Slot
) -> Wait | None:
    """Opens the wait of that slot, for an earlier call to end or be verified.

    Returns None if the call has changed since the run chose the slot, as when a running call has become UNKNOWN.
    """
    task, entry = prove_uninterrupted(tx, lease, records=True), tx.get(Entry, id)
    if entry and entry.state is CallState.UNKNOWN and slot == Slot.verification(id):
        return unknown_calls.ask_verification(tx, task, entry, finding, held_call)
    if entry and entry.state is CallState.STARTED and entry.ended_at is None and slot == Slot.running_call(id):
        return unknown_calls.await_running(tx, task, entry)
    return None


def reopen(tx: Transaction, lease: Lease, id: str, refused: str | None) -> None:
    """Makes the call UNKNOWN again, because its verdict's result fits the schema but not the tool's own type.

    Does nothing if the call no longer has the `refused` result, as when a person has corrected it meanwhile. The call
    may belong to a finished task in another tree, which may also have been deleted meanwhile.
    """
    prove(tx, lease)
    entry = tx.get(Entry, id)
    if entry is None or entry.state is not CallState.SUCCEEDED or entry.result != refused:
        return
    entry.verification, entry.result, entry.returned, entry.escaped = None, None, True, True
    unknown_calls.set_state(tx, entry, CallState.UNKNOWN)
