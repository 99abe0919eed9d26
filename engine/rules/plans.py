"""A task's plan. Editing its steps makes a new version, and marking one does not. A DONE step is never removed."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import count

from consigne.engine.auth.viewer import Viewer
from consigne.engine.errors import ErrorCode, Refusal
from consigne.engine.input.types import NewStep
from consigne.engine.rules import states
from consigne.engine.storage.transaction import Transaction
from consigne.models import Plan, Task, ids
from consigne.models.values import EventKind, PlanStep, PlanStepState


def current(tx: Transaction, task: Task) -> Plan | None:
    return tx.one(Plan, ids.numbered(Plan.KIND, task.id, task.plan_version)) if task.plan_version else None


def edit(tx: Transaction, viewer: Viewer, id: str, version: int, steps: Sequence[NewStep], reason: str | None) -> Task:
    task = states.steerable(tx, viewer, id)
    states.must_not_be_ending(task)
    if version != task.plan_version:
        message = f"The plan is at version {task.plan_version}, not {version}."
        raise Refusal(ErrorCode.DEFINITION_CONFLICT, message, field="expectedVersion")
    _check_done_steps(current(tx, task), steps)
    write(tx, task, steps, viewer.subject, reason)
    return task


def _check_done_steps(plan: Plan | None, steps: Sequence[NewStep]) -> None:
    """Refuses to reword a DONE step. The editor may not know that it is done, since that makes no new version."""
    done = {step.key: step.title for step in (plan.steps if plan else ()) if step.state is PlanStepState.DONE}
    for index, step in enumerate(steps):
        if (title := done.get(step.key or "", step.title)) != step.title:
            message = f"The step “{title}” is done, so it cannot be reworded. Add a new step instead."
            raise Refusal(ErrorCode.DEFINITION_CONFLICT, message, field=f"steps.{index}.title")


def write(tx: Transaction, task: Task, steps: Sequence[NewStep], author: str, reason: str | None) -> Plan:
    plan = current(tx, task)
    merged = _merge(plan.steps if plan else (), steps)
    if plan and merged == plan.steps:
        return plan
    task.plan_version += 1
    id = ids.numbered(Plan.KIND, task.id, task.plan_version)
    tx.emit(task, EventKind.PLAN_CHANGED, subject_id=id)
    return tx.add(Plan(id=id, task_id=task.id, version=task.plan_version, steps=merged, author=author, reason=reason))


def _merge(old: tuple[PlanStep, ...], new: Sequence[NewStep]) -> tuple[PlanStep, ...]:
    """A step keeps its key and state if its key is given or, without one, its title is the same."""
    left = {step.key: step for step in old}
    named = {step.key for step in new}
    taken = named.union(left)
    fresh = (name for number in count(1) if (name := f"step-{number}") not in taken)
    merged = []
    for step in new:
        key = step.key or next((s.key for s in left.values() if s.title == step.title and s.key not in named), None)
        if (before := left.pop(key or "", None)) is None:
            merged.append(PlanStep(key or next(fresh), step.title))
        else:
            merged.append(before if before.state is PlanStepState.DONE else replace(before, title=step.title))
    return (*(step for step in left.values() if step.state is PlanStepState.DONE), *merged)


def mark(tx: Transaction, task: Task, key: str, state: PlanStepState) -> None:
    """`key` may also be a title. A step that a person has removed is passed over."""
    if (plan := current(tx, task)) is None:
        return
    step = next((s for s in plan.steps if s.key == key), None) or next((s for s in plan.steps if s.title == key), None)
    if step and step.state not in (state, PlanStepState.DONE):
        plan.steps = tuple(replace(s, state=state) if s is step else s for s in plan.steps)
        tx.emit(task, EventKind.PLAN_CHANGED, subject_id=plan.id, text=f"The step “{step.title}” is {state.lower()}")
