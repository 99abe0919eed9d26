"""Delegating, and the handle that a parent holds on its child."""

import asyncio
from typing import Any, Generic

from consigne.engine import encoding
from consigne.engine.clock import Duration, micros_of
from consigne.engine.errors import Declined, DelegationFailed, OverBudget, Refusal, Rejected
from consigne.engine.input import validation
from consigne.engine.input.proposals import NewChild
from consigne.engine.input.types import NewTask
from consigne.engine.replay import checks, divergence, notes
from consigne.engine.replay.run import Run
from consigne.engine.sdk import outcomes
from consigne.engine.sdk.never_awaited import describe
from consigne.engine.sdk.outcomes import Data, Outcome
from consigne.engine.sdk.waits import see_wait
from consigne.models import Entry, Wait
from consigne.models.slots import Slot
from consigne.models.values import Approval, ApprovalKind, CallState, EntryKind, StoredOutcome, WaitState


class Child(Generic[Data]):
    """A delegated task, as `ctx.delegate` returns it."""

    def __init__(self, run: Run, task_id: str, data_type: Any = None) -> None:
        self._data_type = data_type
        self._run = run
        self.task_id = task_id

    async def outcome(self, timeout: Duration | None = None) -> Outcome[Data]:
        """Waits for the child to finish. Raises `DelegationFailed` unless it completes, or `WaitExpired`."""
        run = self._run
        await notes.enter(run)
        run.forgotten_children.note_awaited(self.task_id)
        slot, known = run.journal.reach(run.journal.waits, run.journal.next_slot(f"outcome:{self.task_id}"))
        # If the agent never saw the child's failure, ask again: a retry may have reopened the child since.
        afresh = bool(known and known.turn is None and await _reports_failure(run, known))
        micros = None if timeout is None else micros_of(timeout)

        async def open_wait(slot: Slot) -> Wait:
            if known is None and (report := run.completed_children.pop(self.task_id, None)):
                return run.writer.take_outcome(slot, self.task_id, report, run.store.clock.now())
            return await run.writer.await_child(slot, self.task_id, micros)

        wait = await run.wait(slot, open_wait, afresh=afresh)
        run.completed_children.pop(self.task_id, None)
        outcome = None
        try:
            if wait.state is WaitState.RESOLVED:
                report = encoding.codec(dict[str, StoredOutcome | str]).decode(wait.answer)
                if stored := report.get("outcome"):
                    loading = outcomes.from_stored(stored, run.readable_files, self._data_type)
                    outcome = await (run.read(loading) if stored.file_ids else loading)
            await see_wait(run, wait)
        except asyncio.CancelledError:
            run.forgotten_children.note_error()
            if not (run.discarded or run.journal.replaying):
                run.writer.give_up_on(self.task_id)
            raise
        if outcome is None:
            run.forgotten_children.note_error()
            if "redacted" in report:
                run.journal.hidden_after.add(report["redacted"])
            error = DelegationFailed(report["error"], self.task_id)
            error.step_id = wait.id
            raise error
        return outcome

    async def cancel(self) -> None:
        """Cancels the child, unless it has already finished."""
        await notes.enter(self._run)
        await notes.applied(
            self._run, "cancel", self.task_id, lambda note: self._run.writer.cancel_child(note, self.task_id)
        )


async def _reports_failure(run: Run, wait: Wait) -> bool:
    await run.read_in_full(wait)
    return wait.state is WaitState.RESOLVED and "error" in encoding.loads(wait.answer)


async def delegate(run: Run, new: NewTask, contribution: str, file_ids: tuple[str, ...], data_type: Any) -> Child:
    given = {"request": new.request, "contribution": contribution, "input": new.input, "files": file_ids}
    slot = run.journal.next_slot(encoding.fingerprint("delegate", new.agent, given, new.contract))
    slot, entry = run.journal.reach(run.journal.entries, slot)
    run.journal.delegated = True
    if entry is None:
        run.unawaited.add(slot, describe(new.agent))
        try:
            await run.catch_up()
            run.give_up_on_forgotten_children()
            entry = await _create(run, slot, new, given)
        except Refusal as refusal:
            entry = notes.record(
                run, slot, EntryKind.DELEGATION, new.agent, raised=Rejected.__name__, error=refusal.message
            )
        finally:
            run.unawaited.remove(slot)
    await notes.hand_over(run, entry)
    run.forgotten_children.note_child(entry.subject_id or "")
    return Child(run, entry.subject_id or "", data_type)


async def _create(run: Run, slot: Slot, new: NewTask, given: dict[str, Any]) -> Entry:
    store = run.store
    if new.agent not in store.catalog.agents:
        await run.read(store.catalog.refresh(store.db))
    validation.must_be_text(given["contribution"], "contribution")
    draft = validation.task(new, store.catalog, store.settings, has_files=bool(given["files"]))
    if run.journal.unreached or slot.divergence_approval in run.journal.waits:
        shown = given | {"input": encoding.loads(draft.input)}  # With its secrets masked.
        arguments = validation.value(shown, "delegation", store.settings)
        proposed = Approval(ApprovalKind.DIVERGENCE, new.agent, arguments, is_delegation=True)
        decision = await divergence.check(run, slot, proposed)
        if decision and (note := checks.refusal_in(decision)) is not None:
            return notes.record(run, slot, EntryKind.DELEGATION, new.agent, raised=Declined.__name__, error=note)
    entry = run.journal.new_entry(slot, EntryKind.DELEGATION, new.agent, store.clock.now(), state=CallState.SUCCEEDED)
    child = NewChild(draft, given["contribution"], given["files"])
    try:
        return await run.writer.delegate(entry, child, admitted=checks.in_phase())
    except OverBudget:
        await checks.admission(run, slot)
        return await run.writer.delegate(entry, child, admitted=True)
