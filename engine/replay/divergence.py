"""Stops a replay that diverges from its journal before it starts a new effect.

Say the journal records a payment to A, and after a change of code the agent goes to pay B without reaching that call.
A person is then shown the payment to A, and decides whether the new one may start.
"""

from dataclasses import replace
from functools import partial

from consigne.engine.replay import checks, timers
from consigne.engine.replay.loop import Reason, Turn
from consigne.engine.replay.run import Run
from consigne.models import Entry, Wait
from consigne.models.db.trimming import Trim
from consigne.models.slots import Slot
from consigne.models.values import Approval, CallState, Effect, EntryKind, WaitState

_TIMER_POLL_SECONDS = 0.05


async def check(run: Run, step: Slot, proposed: Approval) -> Wait | None:
    """Returns the person's decision about the proposed step, or None if there was nothing to ask."""
    journal, slot = run.journal, step.divergence_approval
    decided = journal.waits.get(slot)
    if decided and decided.state is WaitState.RESOLVED and (decided.same_as_id or checks.refusal_in(decided)):
        return decided  # The answer stands even if another branch has since set the effects aside.
    if not journal.unreached:
        return None
    async with run.locks["divergence"]:
        await _let_others_catch_up(run)
        if children := [entry.subject_id for entry in journal.unreached.values() if entry.subject_id]:
            await join_children(run, children, only=children)
        left = list(journal.unreached.values())
        effects = [entry.id for entry in left if entry.kind is not EntryKind.DELEGATION]
        if children:
            effects += await run.read(_effects_under(run, children))
        decision = None
        if shown := tuple(id for id in effects if id not in journal.informed_of):
            decision = await checks.approval(run, slot, replace(proposed, unreached_ids=shown))
            if decision.same_as_id or checks.refusal_in(decision):
                return decision
        await set_aside(run, [entry.id for entry in left])
        return decision


async def set_aside(run: Run, entry_ids: list[str]) -> None:
    """Records that the run goes on without these unreached steps, so they hold back no later step."""
    wanted = set(entry_ids)
    if left := [entry for entry in run.journal.unreached.values() if entry.id in wanted]:
        await run.writer.set_aside([entry.id for entry in left])
        for entry in left:
            run.journal.unreached.pop(entry.slot, None)


async def _let_others_catch_up(run: Run) -> None:
    """Lets the other branches reach their recorded steps.

    It also waits for short timers. Release 0.1.0 did not record them, so a branch may be asleep on the recorded path.
    """
    slept = 0.0
    while run.journal.unreached and run.loop.is_current():
        await run.loop.turn(Turn.NO_WORK)
        left = len(run.journal.unreached)
        if not run.loop.count_awaiting(Reason.TIMER) or slept > timers.LONG_SECONDS:
            return
        await run.sleep_briefly(_TIMER_POLL_SECONDS, Reason.WORK)
        slept = slept + _TIMER_POLL_SECONDS if len(run.journal.unreached) == left else 0


async def _effects_under(run: Run, child_ids: list[str]) -> list[str]:
    """The ids of the effects that these children and their descendants have made, or may have made."""
    entries = await run.store.db.select(
        Entry,
        task_id__in=await run.writer.descendants(child_ids),
        effect__ne=Effect.READ,
        state__ne=CallState.REJECTED,
        order="id",
        trim=Trim(0),
    )
    return [entry.id for entry in entries]


async def join_children(run: Run, unwanted: list[str], only: list[str] | None = None) -> None:
    """Cancels the unwanted children, then waits until all children have finished, or just those in `only`."""
    while True:
        unfinished = await run.writer.unfinished_children(unwanted)
        if only is not None:
            unfinished = list(set(only).intersection(unfinished))
        if not unfinished:
            return
        child_id = max(unfinished)
        await run.wait(
            Slot.last_child(child_id), partial(run.writer.await_child, child_id=child_id, timeout=None), afresh=True
        )
