"""Reports on usage."""

from datetime import date

import strawberry

from consigne.schema.fields import derived, plain
from consigne.schema.scalars import BigInt, Cost


@strawberry.input(description="Narrows a report on usage. Days are in UTC.")
class UsageFilter:
    since: date | None = plain("The first day, as in 2030-01-31.")
    until: date | None = plain("The last day, which is included.")
    agent: str | None = plain("Used by the agent of this name.")
    model: str | None = plain("Used on this model.")
    owner: str | None = plain("Used by this subject's tasks. Only an ADMIN may name someone else.")
    label: str | None = plain("Used by tasks with this label.")


@strawberry.type(
    description="The total usage of one group, such as one agent on one day. The other dimensions are null."
)
class UsageGroup:
    day: date | None = plain("The day on which it was recorded, in UTC.")
    agent: str | None = plain("The name of the agent that used it.")
    model: str | None = plain("The model. Null too for time, failures and usage that was recorded without a model.")
    owner: str | None = plain("The subject that owned the tasks.")
    label: str | None = plain("The label. A task counts under each of its labels, so one with none is in no group.")
    tokens: BigInt = plain("Model tokens.")
    estimated_tokens: BigInt = plain("The part of `tokens` that was estimated, because the provider reported none.")
    cost: Cost = derived("Money, in the unit that the agents report.", lambda group: int(group.cost * 10**9))
    seconds: float = plain("Time that attempts ran, summed. It can be a few seconds behind.")
    failures: BigInt = plain("How many times a task failed.")


@strawberry.type(description="What tasks have used, including those that have been deleted since.")
class UsageReport:
    total: UsageGroup = plain("All that matches the filter, with each task counted once.")
    groups: list[UsageGroup] = plain("By day, oldest first, and then with the costliest first.")
    has_more: bool = plain("Whether `limit` left some groups out.")
