"""When a Goal's cycles fall due."""

from datetime import datetime
from zoneinfo import ZoneInfo

from cronsim import CronSim

from consigne.engine.clock import LATEST, from_datetime, micros_of, to_datetime
from consigne.engine.storage.transaction import Transaction
from consigne.models import Goal, Task
from consigne.models.values import GoalState, TaskState

_FAILURES_TO_PAUSE = 3
_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


def next_by_cron(cron: str, timezone: str, after: int) -> int | None:
    start: datetime = to_datetime(after).astimezone(ZoneInfo(timezone))
    times = map(from_datetime, CronSim(_NICKNAMES.get(cron.lower(), cron), start))
    # In the hour that a clock change repeats, the first local time after `start` can be one that has passed.
    return next((at for at in times if at > after), None)


def schedule(tx: Transaction, goal: Goal) -> None:
    """Sets the next start from the schedule alone, forgetting any that was missed."""
    if goal.cron:
        goal.next_cycle_at = next_by_cron(goal.cron, goal.timezone, tx.now)
    elif goal.every_seconds is None or goal.cycle_id:
        goal.next_cycle_at = None
    else:
        goal.next_cycle_at = min(goal.ended_at + micros_of(goal.every_seconds), LATEST) if goal.ended_at else tx.now


def refresh(goal: Goal) -> None:
    """Closes a Goal whose last cycle has ended, and sets `due_at`, which is None unless a cycle may start."""
    spent = goal.max_cycles is not None and goal.cycles >= goal.max_cycles
    if spent and not goal.cycle_id and goal.state in (GoalState.ACTIVE, GoalState.PAUSED):
        goal.state, goal.state_reason = GoalState.CLOSED, f"Cycle {goal.cycles} was the last that it allows."
    if spent or goal.state in (GoalState.ACHIEVED, GoalState.CLOSED):
        goal.next_cycle_at = None
    goal.due_at = goal.next_cycle_at if goal.state is GoalState.ACTIVE and not goal.cycle_id else None


def ended(tx: Transaction, cycle: Task) -> None:
    """Updates the Goal when a cycle finishes. The Goal may become ACHIEVED, or pause after repeated failures."""
    goal = tx.one(Goal, cycle.goal_id or "")
    goal.cycle_id, goal.ended_at = None, tx.now
    if cycle.outcome:
        goal.failures, goal.previous_outcome = 0, cycle.outcome
        if cycle.outcome.goal_achieved and goal.state is not GoalState.CLOSED:
            goal.state, goal.state_reason = GoalState.ACHIEVED, f"Cycle {cycle.cycle} met the objective."
    elif cycle.state is TaskState.FAILED:
        goal.failures += 1
        if goal.failures >= _FAILURES_TO_PAUSE and goal.state is GoalState.ACTIVE:
            said = cycle.failure and (cycle.failure.redacted_message or cycle.failure.message)
            cause = f" The last one said: {said[:500]}" if said else ""
            goal.state = GoalState.PAUSED
            goal.state_reason = f"It paused itself after {goal.failures} failed cycles in a row.{cause}"
    if not goal.cron:
        schedule(tx, goal)
    refresh(goal)
