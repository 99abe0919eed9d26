"""What a new call or delegation may have to wait for: the budget, an approval, or a return to the recorded path."""

import asyncio

from consigne.engine.replay import gate
from consigne.engine.replay.run import Run, current_phase
from consigne.engine.rules import budgets, calls, delegation, waits
from consigne.models import Entry, Wait
from consigne.models.values import Approval, ApprovalKind, CallState, Effect, EntryKind

_STRAGGLING_SECONDS = 0.1


def in_phase() -> bool:
    return current_phase.get() is not None


async def admission(run: Run, slot: str) -> None:
    """Outside any phase, a call or a delegation is a phase that reserves nothing."""
    await run.wait(budgets.WAIT_PREFIX + slot, budgets.admit, None, budgets.NOTHING)


async def approval(run: Run, slot: str, asked: Approval, subject_id: str | None = None) -> Wait:
    return await run.wait(slot, waits.seek_approval, asked, subject_id)  # type: ignore[no-any-return]


def refusal_in(wait: Wait) -> str | None:
    """The note of a refused approval; None if it was given."""
    return None if wait.answer == "true" else wait.note or f"{wait.closed_by} refused."


async def divergence(run: Run, slot: str, name: str, arguments: str) -> str | None:
    """Lets a new effect start only if no recorded one is left behind, or a person says so. Returns their refusal."""
    unreached = run.journal.unreached
    if not unreached:
        return None
    async with run.locks["divergence"]:
        await _let_others_catch_up(run)
        if children := [entry.subject_id for entry in unreached.values() if entry.subject_id]:
            await join_children(run, children, only=children)
        left = list(unreached.values())
        effects = [entry.id for entry in left if entry.kind is EntryKind.CALL]
        if children:
            effects += await run.read(_effects_under(run, children))
        if effects:
            asked = Approval(ApprovalKind.DIVERGENCE, name, arguments, unreached_ids=tuple(effects))
            if (note := refusal_in(await approval(run, f"diverge:{slot}", asked))) is not None:
                return note
        if left:
            await run.commit(calls.set_aside, [entry.id for entry in left])
            unreached.clear()
    return None


async def _let_others_catch_up(run: Run) -> None:
    while run.journal.unreached:
        await run.gate.turn(gate.ALL_QUIET)
        left = len(run.journal.unreached)
        if not left or len(run.gate.branches) == 1:
            return
        with run.gate.working:  # A branch may be awaiting something that the gate cannot see.
            await asyncio.sleep(_STRAGGLING_SECONDS)
        if len(run.journal.unreached) == left and not run.gate.working.count:
            return


async def _effects_under(run: Run, child_ids: list[str]) -> list[str]:
    entries = await run.store.db.select(
        Entry,
        task_id__in=await run.store.inspect(delegation.descendants, child_ids),
        effect__ne=Effect.READ,
        state__ne=CallState.REJECTED,
        order="id",
    )
    return [entry.id for entry in entries]


async def join_children(run: Run, unwanted: list[str], only: list[str] | None = None) -> None:
    """Cancels the unwanted children, then waits for the others too, or `only` for some."""
    while True:
        unfinished = await run.commit(delegation.unfinished_children, unwanted)
        if only is not None:
            unfinished = list(set(only).intersection(unfinished))
        if not unfinished:
            return
        await run.wait(f"join:{max(unfinished)}", delegation.await_child, max(unfinished), None, afresh=True)
