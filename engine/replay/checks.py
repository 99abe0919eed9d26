"""What a new step may have to wait for: room in the budget, or an approval."""

from consigne.engine.replay.run import Run, current_phase
from consigne.models import Wait
from consigne.models.slots import Slot
from consigne.models.values import Amounts, Approval


def in_phase() -> bool:
    return current_phase.get() is not None


async def admission(run: Run, step: Slot) -> None:
    """Waits until the budget has room. Outside any phase, a step counts as a phase that reserves nothing."""
    await run.wait(step.budget_wait, lambda slot: run.writer.admit(slot, None, Amounts()))


async def approval(run: Run, slot: Slot, asked: Approval, subject_id: str | None = None) -> Wait:
    return await run.wait(slot, lambda slot: run.writer.seek_approval(slot, asked, subject_id))


def refusal_in(wait: Wait) -> str | None:
    """The note that came with a refusal, or None if the person approved."""
    return None if wait.answer == "true" else wait.note or f"{wait.closed_by} refused."
