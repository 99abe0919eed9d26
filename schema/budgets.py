"""Budgets. A Budget's resolvers get the row that holds it, which is a tree or a Goal."""

import strawberry

from consigne import models
from consigne.engine.rules import budgets
from consigne.models import ids, values
from consigne.schema.context import Info, loaders, ready
from consigne.schema.enums import BudgetScope
from consigne.schema.fields import derived, plain
from consigne.schema.scalars import BigInt, Cost


def _seconds(amounts: values.Amounts | values.Ceilings) -> float | None:
    return None if amounts.micros is None else amounts.micros / 1_000_000


def limits_of(account: models.Account) -> values.Ceilings:
    return account.limits or values.Ceilings()


@strawberry.type(description="Usage, in each dimension that a budget can limit.")
class Amounts:
    tokens: BigInt = plain("Model tokens.")
    nanos: Cost = plain("Money, exact to a billionth, in the unit that the agents report.", name="cost")
    seconds: float = derived("Time that attempts ran, summed. Queueing and waiting are free.", _seconds)


@strawberry.type(description="A ceiling in each dimension. Null: no limit.")
class Limits:
    tokens: BigInt | None = plain("Model tokens.")
    nanos: Cost | None = plain("Money, in the unit that the agents report.", name="cost")
    seconds: float | None = derived("Time that attempts run, summed.", _seconds)


@strawberry.type(description="Limits and usage. Limits decide whether a phase of work may start. They never stop one.")
class Budget:
    id: strawberry.ID = derived("Pass it to `budgetSet`.", lambda account: ids.twin("budget", account.id))
    scope: BudgetScope = derived(
        "What it covers.", lambda account: BudgetScope.GOAL if isinstance(account, models.Goal) else BudgetScope.TREE
    )
    limits: Limits = derived("The limits.", limits_of)
    recorded: Amounts = plain("What has been used.")
    reserved: Amounts = plain("What the running phases have reserved and not yet used.")
    remaining: Limits = derived("The limits less what is recorded and reserved, never below 0.", budgets.remaining)


async def account_of(info: Info, task: models.Task) -> models.Account | None:
    """The row whose budget the task draws on, if the viewer may see all that it covers."""
    load = loaders(info)
    if await ready(load.one(models.Task, task.root_id)) is None:
        return None
    tree = await load.tree(task.id)
    return await ready(load.one(models.Goal, tree.goal_id)) if tree.shares_budget else tree
