"""Goals: objectives that are worked on in cycles."""

from operator import attrgetter

import strawberry
from strawberry import Parent

from consigne import models
from consigne.schema.agents import Agent
from consigne.schema.budgets import Budget, Limits, limits_of
from consigne.schema.connections import PAGE, After, First, Page, TaskConnection, connection
from consigne.schema.context import Info, loaders, ready
from consigne.schema.contracts import Contract
from consigne.schema.cursors import place_cursor
from consigne.schema.enums import GoalState
from consigne.schema.fields import derived, named_agent, plain, resolved, stored_json
from consigne.schema.node import Node
from consigne.schema.scalars import JSON, Moment


@strawberry.type(description="An objective that is worked on in cycles, one at a time. Each cycle is a root task.")
class Goal(Node):
    objective: str = plain("Each cycle's request.")
    agent: Agent = named_agent("The agent that runs the cycles.")
    owner: str = plain("The subject that created it.")
    state: GoalState = plain("Whether it starts more cycles.")
    state_reason: str | None = plain("Why it is paused, achieved or closed, as a sentence for a person.")
    revision: int = plain("Starts at 1, and goes up when `goalUpdate` changes something.")
    input: JSON | None = stored_json("Each cycle's input.", "input")
    contract: Contract = plain("Each cycle's contract.")
    labels: list[str] = derived("Each cycle's labels.", lambda goal: goal.labels or ())
    cron: str | None = plain("When cycles start, as a cron expression in `timezone`.")
    timezone: str = plain("An IANA name, such as `Europe/Paris`.")
    every_seconds: float | None = plain("The time from one cycle's end to the next one's start.")
    max_cycles: int | None = plain("The number of cycles after which it closes.")
    limits: Limits = derived("If it has a `budget`, the limits of all cycles together. If not, of each.", limits_of)
    next_cycle_at: Moment | None = derived(
        "When the next cycle is due. Null unless it is ACTIVE.",
        lambda goal: goal.next_cycle_at if goal.state is GoalState.ACTIVE else None,
    )
    budget: Budget | None = derived(
        "The budget that the cycles share. Null if each has its own.", lambda goal: goal if goal.shares_budget else None
    )
    created_at: Moment = plain("When it was created.")

    @resolved(TaskConnection, "Its cycles, newest first.")
    @staticmethod
    async def cycles(goal: Parent[models.Goal], info: Info, first: First = PAGE, after: After = None) -> Page:
        load = loaders(info)
        start = {} if after is None else {"place__lt": place_cursor(after)}
        found = await ready(load.under(models.Task, "goal_id", goal.id, order="-place", limit=first + 1, **start))
        return Page(
            await load.many(models.Task, [cycle.id for cycle in found[:first]]),
            has_next_page=len(found) > first,
            has_previous_page=after is not None,
            count=lambda: load.count_under(models.Task, "goal_id", goal.id),
            cursor_of=attrgetter("place"),
        )


GoalConnection = connection("Goal", Goal, "Goals")
