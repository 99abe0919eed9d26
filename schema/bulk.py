"""The result of an action on many tasks."""

import strawberry

from consigne.engine.bulk import BulkResult
from consigne.schema.enums import ErrorCode
from consigne.schema.fields import derived, plain
from consigne.schema.payloads import Reply
from consigne.schema.refusals import UserError


def _result(reply: Reply) -> BulkResult:
    return reply.bulk or BulkResult()


@strawberry.type(description="The tasks that a bulk action left alone for one reason.")
class BulkRefusal:
    code: ErrorCode = plain("The cause, for a program.")
    message: str = plain("The cause, for a person.")
    count: int = plain("How many tasks.")
    task_ids: list[strawberry.ID] = plain("The first ten of them.")


@strawberry.type(description="The result of `tasksApply`.")
class BulkPayload:
    matched: int = derived("How many matching tasks it examined.", lambda reply: _result(reply).matched)
    applied: int = derived(
        "How many it acted on. In a dry run, how many it would act on.", lambda reply: _result(reply).applied
    )
    refusals: list[BulkRefusal] = derived(
        "Why the others were left alone, the most frequent reason first.", lambda reply: _result(reply).refusals
    )
    next_cursor: str | None = derived(
        "Set if `limit` stopped it before the last task. Pass it as `after` to go on.",
        lambda reply: _result(reply).next_cursor,
    )
    user_errors: list[UserError] = plain("Why the whole request was refused. Empty if it was not.")
