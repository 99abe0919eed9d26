"""The plan, as an agent reads and writes it."""

from dataclasses import dataclass

from consigne import models
from consigne.engine import encoding
from consigne.engine.errors import Declined
from consigne.engine.input.types import NewStep
from consigne.engine.replay import checks, notes
from consigne.engine.replay.run import Run
from consigne.engine.rules import plans
from consigne.engine.storage.transaction import Transaction
from consigne.models import ids
from consigne.models.values import Approval, ApprovalKind, PlanStep


@dataclass(frozen=True)
class Plan:
    version: int
    steps: tuple[PlanStep, ...]
    author: str
    reason: str | None


def _current(tx: Transaction, task: models.Task) -> Plan | None:
    row = plans.current(tx, task)
    return None if row is None else Plan(row.version, row.steps, row.author, row.reason)


def _write(tx: Transaction, task: models.Task, steps: tuple[NewStep, ...], reason: str | None) -> Plan | None:
    plans.write(tx, task, steps, task.agent, reason)
    return _current(tx, task)


async def read(run: Run) -> Plan | None:
    return encoding.codec(Plan | None).decode(await notes.applied(run, "plan", (), _current))  # type: ignore[no-any-return]


async def write(run: Run, steps: tuple[NewStep, ...], reason: str | None) -> Plan:
    plan: Plan = encoding.codec(Plan).decode(
        await notes.applied(run, "set_plan", (steps, reason), _write, steps, reason)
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
