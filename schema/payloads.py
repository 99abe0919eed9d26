"""What mutations return. A refusal is data: the object is null and `userErrors` says why."""

from collections.abc import Sequence
from dataclasses import dataclass

import strawberry

from consigne import models
from consigne.engine.bulk import BulkResult
from consigne.schema.budgets import Budget
from consigne.schema.fields import derived, plain, related
from consigne.schema.files import Delivery
from consigne.schema.goals import Goal
from consigne.schema.refusals import UserError
from consigne.schema.scalars import Moment
from consigne.schema.tasks import Task

_ERRORS = "Why it was refused. Empty if it was not."


@dataclass(slots=True)
class Reply:
    """The object behind every payload."""

    id: str | None = None
    user_errors: Sequence[UserError] = ()
    account: models.Account | None = None
    token: str | None = None
    expires_at: int | None = None
    bulk: BulkResult | None = None
    is_finished: bool = False


def _id(reply: Reply) -> str | None:
    return reply.id


@strawberry.type(description="The result of a mutation on a task.")
class TaskPayload:
    task: Task | None = related("Null if refused, and for a viewer who may not see the task.", models.Task, _id)
    user_errors: list[UserError] = plain(_ERRORS)


@strawberry.type(description="A message of `taskRun`.")
class TaskRunPayload:
    task: Task | None = related("Null if refused.", models.Task, _id)
    finished_task: Task | None = related(
        "The same task, but null until it has finished. Fields that you need only at the end are cheaper here.",
        models.Task,
        lambda reply: reply.id if reply.is_finished else None,
    )
    user_errors: list[UserError] = plain(_ERRORS)


@strawberry.type(description="The result of a mutation on a Goal.")
class GoalPayload:
    goal: Goal | None = related("Null if refused.", models.Goal, _id)
    user_errors: list[UserError] = plain(_ERRORS)


@strawberry.type(description="The result of `budgetSet`.")
class BudgetPayload:
    account: Budget | None = plain("Null if refused.", name="budget")
    user_errors: list[UserError] = plain(_ERRORS)


@strawberry.type(description="The result of `fileDeliver`.")
class DeliveryPayload:
    delivery: Delivery | None = related("Null if refused.", models.Delivery, _id)
    user_errors: list[UserError] = plain(_ERRORS)


@strawberry.type(description="The result of `tokenCreate`.")
class TokenPayload:
    id: strawberry.ID | None = plain("What `tokenRevoke` takes.")
    token: str | None = plain("The secret. It is shown only here, and not stored.")
    expires_at: Moment | None = plain("When it stops working.")
    user_errors: list[UserError] = plain(_ERRORS)


@strawberry.type(description="The result of a deletion or a revocation.")
class DeletePayload:
    deleted_id: strawberry.ID | None = derived("Null if refused.", _id)
    user_errors: list[UserError] = plain(_ERRORS)
