"""Delegating, and the handle that a parent holds on its child."""

from typing import Any

from consigne.engine import encoding
from consigne.engine.clock import Duration, micros_of
from consigne.engine.errors import Declined, DelegationFailed, Refusal, Rejected
from consigne.engine.input import validation
from consigne.engine.input.types import NewTask
from consigne.engine.replay import checks, notes
from consigne.engine.replay.entries import hand_over, record_at_once
from consigne.engine.replay.run import Run
from consigne.engine.rules import delegation
from consigne.engine.rules.budgets import OverBudget
from consigne.engine.sdk import outcomes
from consigne.engine.sdk.outcomes import Outcome
from consigne.engine.sdk.waits import see_wait
from consigne.engine.storage.batch import Operation
from consigne.models import Entry, Wait
from consigne.models.values import CallState, EntryKind, StoredOutcome, WaitState


class Child:
    def __init__(self, run: Run, task_id: str) -> None:
        self._run = run
        self.task_id = task_id

    async def outcome(self, timeout: Duration | None = None) -> Outcome:
        """Waits for the child to finish. Raises `DelegationFailed` unless it completes, or `WaitExpired`."""
        run = self._run
        await notes.enter(run)
        slot, known = run.journal.reach(run.journal.waits, run.journal.next_slot(f"outcome:{self.task_id}"))
        # A failure that the agent never saw may have been undone since, by a retry.
        afresh = bool(known and known.turn is None and (known.answer or "").startswith('{"error"'))
        micros = None if timeout is None else micros_of(timeout)
        wait: Wait = await run.wait(slot, delegation.await_child, self.task_id, micros, afresh=afresh)
        outcome = None
        if wait.state is WaitState.RESOLVED:
            report = encoding.codec(dict[str, StoredOutcome | str]).decode(wait.answer)
            if stored := report.get("outcome"):
                loading = outcomes.from_stored(stored, run.shelf)
                outcome = await (run.read(loading) if stored.file_ids else loading)
        await see_wait(run, wait)
        if outcome is None:
            error = DelegationFailed(report["error"], self.task_id)
            error.step_id = wait.id
            raise error
        return outcome

    async def cancel(self) -> None:
        await notes.enter(self._run)
        reason = "Its parent cancelled it."
        await notes.applied(self._run, "cancel", self.task_id, delegation.cancel_children, [self.task_id], reason)


async def delegate(run: Run, new: NewTask, contribution: str, file_ids: tuple[str, ...]) -> Child:
    given = {"request": new.request, "contribution": contribution, "input": new.input, "files": file_ids}
    slot = run.journal.next_slot(encoding.fingerprint("delegate", new.agent, given, new.contract))
    slot, entry = run.journal.reach(run.journal.entries, slot)
    run.journal.delegated = True
    if entry is None:
        await run.catch_up()
        try:
            entry = await _create(run, slot, new, given)
        except Refusal as refusal:
            entry = record_at_once(
                run, slot, EntryKind.DELEGATION, new.agent, raised=Rejected.__name__, error=refusal.message
            )
    await hand_over(run, entry)
    return Child(run, entry.subject_id or "")


async def _create(run: Run, slot: str, new: NewTask, given: dict[str, Any]) -> Entry:
    store = run.store
    if new.agent not in store.catalog.agents:
        await run.read(store.catalog.refresh(store.db))
    draft = validation.task(new, store.catalog, store.settings, has_files=bool(given["files"]))
    if run.journal.unreached:
        note = await checks.divergence(run, slot, new.agent, validation.value(given, "delegation", store.settings))
        if note is not None:
            return record_at_once(run, slot, EntryKind.DELEGATION, new.agent, raised=Declined.__name__, error=note)
    entry = run.journal.new_entry(slot, EntryKind.DELEGATION, new.agent, store.clock.now(), state=CallState.SUCCEEDED)
    arguments = entry, draft, given["contribution"], given["files"]
    try:
        return await run.settle(Operation(delegation.delegate, (*arguments, checks.in_phase()), weight=draft.weight))  # type: ignore[no-any-return]
    except OverBudget:
        await checks.admission(run, slot)
        return await run.commit(delegation.delegate, *arguments, True)
