"""Goals: standing objectives that run as cycles, each a root task, one at a time."""

import math
from dataclasses import replace
from functools import cache
from zoneinfo import available_timezones

from cronsim import CronSimError

from consigne.engine.auth.permissions import Permission
from consigne.engine.auth.viewer import Viewer
from consigne.engine.errors import ErrorCode, Refusal, invalid, not_found
from consigne.engine.input import labels, secrets, validation
from consigne.engine.input.types import GoalChanges, NewGoal
from consigne.engine.input.validation import TaskDraft
from consigne.engine.rules import budgets, ceilings, creation, endings, goal_schedule, idempotency, states
from consigne.engine.storage.transaction import Transaction
from consigne.models import Goal, Task
from consigne.models.slots import Slot
from consigne.models.values import Ceilings, GoalState, Role, TaskState


def create(tx: Transaction, viewer: Viewer, new: NewGoal, id: str) -> Goal:
    own_labels = labels.checked(new.labels or ())
    rest = validation.fields_to_fingerprint(replace(new, limits=None, labels=own_labels))
    keyed = validation.keyed(new.idempotency_key, rest, validation.ceilings(new.limits, "limits"))
    if first := idempotency.earlier(tx, viewer, "goal", keyed):
        return tx.one(Goal, first)
    goal = Goal(
        id=id,
        owner=viewer.subject,
        agent=tx.catalog.agent(new.agent).name,
        shares_budget=new.share_budget,
        labels=own_labels or None,
        state=GoalState.ACTIVE,
        created_at=tx.now,
    )
    ceilings.start(goal, viewer, validation.ceilings(new.limits, "limits"), creation.agent_limits(tx, goal.agent))
    changes = GoalChanges(
        objective=new.objective,
        input=new.input,
        contract=new.contract,
        cron=new.cron,
        timezone=new.timezone,
        every_seconds=new.every_seconds,
        max_cycles=new.max_cycles,
    )
    _change(tx, tx.add(goal), changes)
    idempotency.remember(tx, viewer, "goal", keyed, id)
    return goal


def update(tx: Transaction, viewer: Viewer, id: str, changes: GoalChanges) -> Goal:
    goal = _steerable_and_unfinished(tx, viewer, id)
    if (expected := changes.get("expected_revision")) not in (None, goal.revision):
        message = f"Someone has changed the Goal: it is at revision {goal.revision}, not {expected}."
        raise Refusal(ErrorCode.DEFINITION_CONFLICT, message, field="expectedRevision")
    ended = goal.cycles - bool(goal.cycle_id)
    if (most := changes.get("max_cycles")) is not None and 0 < most <= ended:
        message = f"Cycle {ended} has already run, so this limit would close the Goal for good."
        raise invalid("maxCycles", f"{message} Give more than {ended}, or close the Goal.")
    before = _definition(goal)
    _change(tx, goal, changes)
    if _definition(goal) != before:
        goal.updates = (goal.updates or 0) + 1
    return goal


def _definition(goal: Goal) -> tuple[object, ...]:
    return goal.objective, goal.input, goal.contract, goal.cron, goal.timezone, goal.every_seconds, goal.max_cycles


def _change(tx: Transaction, goal: Goal, changes: GoalChanges) -> None:
    before = goal.cron, goal.timezone, goal.every_seconds
    if "objective" in changes:
        if not (objective := changes["objective"]) or not objective.strip():
            raise invalid("objective", "The objective is empty.")
        goal.objective = objective
    # A form sends the input back as it was shown, with masks in place of its secrets.
    if "input" in changes and not secrets.is_masked_copy(changes["input"], goal.input):
        goal.input = validation.agent_input(changes["input"], tx.catalog.agent(goal.agent).input_schema, tx.settings)
    if "contract" in changes:
        goal.contract = validation.contract(changes["contract"], tx.catalog)
    if "timezone" in changes:
        given = (changes["timezone"] or "UTC").strip()
        if (zone := _zones().get(given.lower())) is None:
            raise invalid("timezone", f"There is no time zone named {given[:100]!r}. One looks like Europe/Paris.")
        goal.timezone = zone
    if "cron" in changes:
        goal.cron = (
            None if changes["cron"] is None else " ".join(validation.short_text(changes["cron"], "cron").split())
        )
    goal.every_seconds = changes.get("every_seconds", goal.every_seconds)
    goal.max_cycles = changes.get("max_cycles", goal.max_cycles)
    _check_schedule(tx, goal)
    if before != (goal.cron, goal.timezone, goal.every_seconds) or goal.next_cycle_at is None:
        goal_schedule.schedule(tx, goal)
    goal_schedule.refresh(goal)
    start_due(tx, goal.id)


@cache
def _zones() -> dict[str, str]:
    return {zone.lower(): zone for zone in available_timezones()}


def _check_schedule(tx: Transaction, goal: Goal) -> None:
    if goal.cron and goal.every_seconds is not None:
        raise invalid("everySeconds", "Give a cron expression or the seconds between cycles, not both.")
    if goal.every_seconds is not None and not 0 < goal.every_seconds < math.inf:
        raise invalid("everySeconds", "The seconds between cycles must be above 0.")
    if goal.max_cycles is not None and goal.max_cycles < 1:
        raise invalid("maxCycles", "The number of cycles must be at least 1.")
    try:
        if goal.cron and goal_schedule.next_by_cron(goal.cron, goal.timezone, tx.now) is None:
            raise invalid("cron", f"The cron expression {goal.cron!r} never fires.")
    except CronSimError as error:
        raise invalid("cron", f"{goal.cron!r} is not a cron expression such as '0 9 * * 1-5': {error}.") from None


def start_due(tx: Transaction, id: str) -> None:
    """Starts a cycle if one is due. However many starts were missed, this makes one."""
    goal = tx.one(Goal, id)
    if goal.due_at is not None and goal.due_at <= tx.now:
        _start(tx, goal, None)


def _start(tx: Transaction, goal: Goal, by: str | None) -> None:
    draft = TaskDraft(
        goal.agent,
        goal.objective,
        validation.title_of(goal.objective),
        goal.contract,
        input=goal.input,
        labels=goal.labels or (),
    )
    goal.cycles += 1
    owner = Viewer(goal.owner, Role.MEMBER)
    task = creation.add_root(tx, owner, goal.owner, draft, goal.previous_outcome, goal_id=goal.id, cycle=goal.cycles)
    tree = tx.tree(task.id)
    tree.goal_id, tree.shares_budget, goal.cycle_id = goal.id, goal.shares_budget, task.id
    ceilings.inherit(budgets.account_of(tx, task.id), goal, creation.agent_limits(tx, goal.agent), same_agent=True)
    budgets.wait_for_room(tx, task, Slot("cycle"), budgets.NOTHING, holds=True)
    states.refresh(tx, task, by)
    goal_schedule.schedule(tx, goal)
    goal_schedule.refresh(goal)


def _steerable(tx: Transaction, viewer: Viewer, id: str) -> Goal:
    goal = tx.get(Goal, id)
    if goal is None or not viewer.sees_goal(goal):
        raise not_found("Goal")
    viewer.must(Permission.USE_GOALS)
    return goal


def _steerable_and_unfinished(tx: Transaction, viewer: Viewer, id: str) -> Goal:
    goal = _steerable(tx, viewer, id)
    if goal.state in (GoalState.ACHIEVED, GoalState.CLOSED):
        raise Refusal(ErrorCode.INVALID_STATE, f"The Goal is {goal.state}.")
    return goal


def run(tx: Transaction, viewer: Viewer, id: str) -> Goal:
    goal = _steerable_and_unfinished(tx, viewer, id)
    if goal.state is GoalState.PAUSED:
        raise Refusal(ErrorCode.INVALID_STATE, "The Goal is paused. Resume it first.")
    if goal.cycle_id:
        raise Refusal(ErrorCode.INVALID_STATE, "A cycle is under way.", blockers=[goal.cycle_id])
    _start(tx, goal, viewer.subject)
    return goal


def pause(tx: Transaction, viewer: Viewer, id: str) -> Goal:
    """Stops new cycles from starting. A cycle that is under way goes on."""
    return _set_state(tx, _steerable_and_unfinished(tx, viewer, id), GoalState.PAUSED, f"{viewer.subject} paused it.")


def resume(tx: Transaction, viewer: Viewer, id: str) -> Goal:
    """A cron start that fell within the pause is skipped."""
    goal = _steerable_and_unfinished(tx, viewer, id)
    if goal.state is GoalState.PAUSED:
        goal.failures = 0
        goal_schedule.schedule(tx, goal)
    return _set_state(tx, goal, GoalState.ACTIVE, None)


def close(tx: Transaction, viewer: Viewer, id: str) -> Goal:
    """A cycle that is under way goes on. One that a spent budget never let start is cancelled."""
    goal = _steerable(tx, viewer, id)
    if goal.state is not GoalState.CLOSED:
        _set_state(tx, _steerable_and_unfinished(tx, viewer, id), GoalState.CLOSED, f"{viewer.subject} closed it.")
        if goal.cycle_id and (cycle := tx.one(Task, goal.cycle_id)).holds:
            endings.stop(tx, cycle, TaskState.CANCELLED, viewer.subject, "Its Goal was closed.")
    return goal


def _set_state(tx: Transaction, goal: Goal, state: GoalState, reason: str | None) -> Goal:
    goal.state, goal.state_reason, goal.restored_at = state, reason, None
    goal_schedule.refresh(goal)
    start_due(tx, goal.id)
    return goal


def set_limits(tx: Transaction, viewer: Viewer, id: str, limits: Ceilings | None) -> Goal:
    """The limits apply to the cycle under way too."""
    goal = _steerable(tx, viewer, id)
    may_lift = viewer.may(Permission.LIFT_LIMITS)
    ceilings.change(goal, limits, may_lift=may_lift)
    if goal.cycle_id:
        account = budgets.account_of(tx, goal.cycle_id)
        # An admin or a reviewer may have set limits on this one cycle.
        ceilings.change(account, limits if may_lift else ceilings.within(account, limits), may_lift=may_lift)
        budgets.announce_limits(tx, goal.cycle_id, viewer.subject)
    return goal
