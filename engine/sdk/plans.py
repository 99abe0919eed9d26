"""The plan, as an agent reads and writes it."""

from dataclasses import dataclass

from consigne import models
from consigne.engine import encoding
from consigne.engine.errors import Declined
from consigne.engine.input.types import NewStep
from consigne.engine.replay import checks, notes
from consigne.engine.replay.run import Run
from consigne.models import ids
from consigne.models.values import Approval, ApprovalKind, PlanStep


@dataclass(frozen=True)
class Plan:
    version: int
    steps: tuple[PlanStep, ...]
    author: str
    reason: str | None


async def read(run: Run) -> Plan | None:
    stored = await notes.applied(run, "plan", (), lambda note: run.writer.read_plan(note))
    return encoding.codec(Plan | None).decode(stored)  # type: ignore[no-any-return]


async def write(run: Run, steps: tuple[NewStep, ...], reason: str | None) -> Plan:
    plan: Plan = encoding.codec(Plan).decode(
        await notes.applied(run, "set_plan", (steps, reason), lambda note: run.writer.write_plan(note, steps, reason))
    )
    if ApprovalKind.PLAN in run.task.contract.approvals and plan.author == run.task.agent:
        slot = run.journal.next_slot(f"plan:{plan.version}")
        plan_id = ids.numbered(models.Plan.KIND, run.task.id, plan.version)
        wait = await checks.approval(run, slot, Approval(ApprovalKind.PLAN), plan_id)
        await run.see(wait)
        if (note := checks.refusal_in(wait)) is not None:
            error = Declined(note)
            error.step_id = wait.id
            raise error
    return plan
