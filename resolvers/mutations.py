"""The mutations. Each calls one operation of the engine, which checks the viewer's right to it."""

from collections.abc import Awaitable, Callable
from functools import wraps
from typing import Annotated, Any, TypeVar, cast

import strawberry
from strawberry import ID

from consigne.engine.errors import ErrorCode, Refusal
from consigne.engine.input.types import HeldCallAnswer
from consigne.engine.reads.decoding import as_stored
from consigne.engine.storage.receipts import AlreadyDone
from consigne.models import Account, Goal, Row, Task, ids
from consigne.resolvers import decoding, idempotency
from consigne.resolvers.context import Info
from consigne.schema import inputs
from consigne.schema.bulk import BulkPayload
from consigne.schema.context import Loaders, ready
from consigne.schema.cursors import place_cursor
from consigne.schema.enums import BulkAction, Verdict
from consigne.schema.fields import resolved
from consigne.schema.payloads import (
    BudgetPayload,
    DeletePayload,
    DeliveryPayload,
    GoalPayload,
    Reply,
    TaskPayload,
    TokenPayload,
)
from consigne.schema.refusals import UserError
from consigne.schema.scalars import JSON

F = TypeVar("F")

_TARGETS = {"id": "id", "task_id": "taskId", "wait_id": "waitId", "call_id": "callId", "file_id": "fileId"}
"""The arguments that say what a mutation acts on, with their names in the API."""


def _mutation(payload: type, description: str, *, keyed: bool = True) -> Callable[[F], F]:
    """Makes a field of a function that returns a row or a Reply, or raises a Refusal.

    Unless `keyed` is false, a mutation without an idempotency key of its own gets an `idempotencyKey` argument.
    """

    def decorate(method: Any) -> Any:
        operation: Callable[..., Awaitable[Row | Reply]] = method.__func__
        target = next((name for name in _TARGETS if name in operation.__annotations__), None)
        adds_key = keyed and not idempotency.has_own_key(operation)

        @wraps(operation)
        async def resolve(info: Info, **arguments: Any) -> Reply:
            # What an earlier mutation of the same request read is about to be stale.
            info.context.reset()
            if target:
                arguments[target] = arguments[target].strip()
            key = arguments.pop(idempotency.KEY, None) if adds_key else None
            try:
                with idempotency.once_for(info.context.viewer, operation.__name__, key, arguments):
                    result = await operation(info, **arguments)
            except AlreadyDone as done:
                return await _repeated_reply(info, payload, done.result_id)
            except Refusal as refusal:
                if target and refusal.code is ErrorCode.NOT_FOUND and not refusal.field:
                    refusal = Refusal(refusal.code, refusal.message, field=_TARGETS[target])
                return Reply(user_errors=[UserError.of(refusal, in_input="input" in arguments)])
            if isinstance(result, Reply):
                return result
            result = as_stored(result)
            info.context.prime([result])
            return Reply(result.id, account=result if isinstance(result, Account) else None)

        if adds_key:
            idempotency.add_key_argument(resolve)
        return resolved(payload, description)(staticmethod(resolve))

    return decorate


async def _repeated_reply(info: Info, payload: type, id: str | None) -> Reply:
    """The reply to a mutation that an earlier request has made. It shows the object as it is now."""
    if payload is BudgetPayload and id:
        return Reply(id, account=await _account_if_seen(info.context.loaders(info), id))
    return Reply(id)


async def _account_if_seen(load: Loaders, id: str) -> Account | None:
    """Checks access again, because the viewer may have lost it since the first request with this key."""
    if ids.kind_of(id) == Goal.KIND:
        return await ready(load.one(Goal, id))
    return await load.tree(id) if await ready(load.one(Task, ids.root_of(id))) is not None else None


def _described(description: str) -> Any:
    return strawberry.argument(description=description)


@strawberry.type(description="Changes. Each is durable before it replies. A refusal is data, in `userErrors`.")
class Mutation:
    @_mutation(TaskPayload, "Stores a new root task and queues it.")
    @staticmethod
    def task_create(info: Info, input: inputs.TaskCreateInput) -> Awaitable[Row]:
        return info.context.engine.create_task(decoding.task(input), viewer=info.context.viewer)

    @_mutation(TaskPayload, "Stores a message and starts a task for it. It never stops, amends or answers another.")
    @staticmethod
    def message_send(info: Info, input: inputs.MessageSendInput) -> Awaitable[Row]:
        return info.context.engine.send_message(decoding.message(input), viewer=info.context.viewer)

    @_mutation(TaskPayload, "Refines what an unfinished task is asked. Its id, origin and recorded calls stay.")
    @staticmethod
    def task_amend(info: Info, id: ID, input: inputs.TaskAmendInput) -> Awaitable[Row]:
        return info.context.engine.amend_task(id, decoding.amendment(input), viewer=info.context.viewer)

    @_mutation(TaskPayload, "Stops an unfinished root in favour of a new task. Returns the successor.")
    @staticmethod
    def task_replace(info: Info, id: ID, input: inputs.TaskReplaceInput) -> Awaitable[Row]:
        successor = decoding.task(input.task, "task.")
        return info.context.engine.replace_task(id, input.expected_revision, successor, viewer=info.context.viewer)

    @_mutation(TaskPayload, "Confirms that a replaced task's lost worker has stopped, so its successor can start.")
    @staticmethod
    def task_confirm_stop(info: Info, id: ID, note: Annotated[str, _described("How you know.")]) -> Awaitable[Row]:
        return info.context.engine.confirm_stop(id, note, viewer=info.context.viewer)

    @_mutation(TaskPayload, "Pauses a task and its descendants, once their calls in flight are recorded.")
    @staticmethod
    def task_pause(info: Info, id: ID) -> Awaitable[Row]:
        return info.context.engine.pause_task(id, viewer=info.context.viewer)

    @_mutation(TaskPayload, "Lifts the pause that was put on this task.")
    @staticmethod
    def task_resume(info: Info, id: ID) -> Awaitable[Row]:
        return info.context.engine.resume_task(id, viewer=info.context.viewer)

    @_mutation(TaskPayload, "Cancels a task and its descendants. Effects in flight get a grace period.")
    @staticmethod
    def task_cancel(info: Info, id: ID, reason: str | None = None) -> Awaitable[Row]:
        return info.context.engine.cancel_task(id, reason, viewer=info.context.viewer)

    @_mutation(
        TaskPayload,
        "Continues a failed task from its journal. With `fromCall` or `rereadTool`, it also takes a task that is"
        " waiting, queued or paused. An effect that may have happened never runs again.",
    )
    @staticmethod
    def task_retry(
        info: Info,
        id: ID,
        from_call: Annotated[
            ID | None, _described("Run again the READ calls and failed calls from this one on.")
        ] = None,
        reread_tool: Annotated[str | None, _described("Run again all the calls of this READ tool.")] = None,
    ) -> Awaitable[Row]:
        engine, viewer = info.context.engine, info.context.viewer
        return engine.retry_task(id, from_call=from_call, reread_tool=reread_tool, viewer=viewer)

    @_mutation(
        TaskPayload,
        "Starts a new root from a task's journal, and returns it. The task stays as it is. An effect identical to"
        " one that the task made later takes the recorded result, and any other asks first.",
    )
    @staticmethod
    def task_fork(
        info: Info,
        id: ID,
        from_call: Annotated[ID, _described("The first of the task's calls that the fork makes for itself.")],
        idempotency_key: Annotated[str | None, _described("A repeat with the same key returns the same fork.")] = None,
    ) -> Awaitable[Row]:
        return info.context.engine.fork_task(id, from_call, idempotency_key=idempotency_key, viewer=info.context.viewer)

    @_mutation(TaskPayload, "Moves an unfinished or failed task to the version of its agent that new tasks get.")
    @staticmethod
    def task_upgrade(info: Info, id: ID) -> Awaitable[Row]:
        return info.context.engine.upgrade_task(id, viewer=info.context.viewer)

    @_mutation(TaskPayload, "Sends a signal. It is kept until the agent waits for it, and consumed once.")
    @staticmethod
    def task_signal(
        info: Info,
        id: ID,
        name: str,
        payload: JSON | None = None,
        idempotency_key: Annotated[str | None, _described("Makes it safe to send again.")] = None,
    ) -> Awaitable[Row]:
        context = info.context
        return context.engine.signal_task(id, name, payload, idempotency_key=idempotency_key, viewer=context.viewer)

    @_mutation(DeletePayload, "Erases a finished root with its whole tree.")
    @staticmethod
    async def task_delete(info: Info, id: ID) -> Reply:
        return Reply(await info.context.engine.delete_task(id, viewer=info.context.viewer))

    @_mutation(BulkPayload, "Acts on each task that matches, oldest first. Each is saved or refused by itself.")
    @staticmethod
    async def tasks_apply(
        info: Info,
        filter: Annotated[inputs.TaskFilter, _described("It needs at least one condition besides `rootsOnly`.")],
        action: BulkAction,
        dry_run: Annotated[bool, _described("True: only count, and change nothing.")] = False,
        reason: Annotated[str | None, _described("For CANCEL, as in `taskCancel`.")] = None,
        reread_tool: Annotated[str | None, _described("For RETRY, as in `taskRetry`.")] = None,
        limit: Annotated[int | None, _described("Stop after this many tasks, to show progress. Default: all.")] = None,
        after: Annotated[str | None, _described("The `nextCursor` of the request before.")] = None,
    ) -> Reply:
        result = await info.context.engine.apply_to_tasks(
            action,
            dry_run=dry_run,
            reason=reason,
            reread_tool=reread_tool,
            limit=limit,
            after=after if after is None else place_cursor(after),
            viewer=info.context.viewer,
            **vars(filter),
        )
        return Reply(bulk=result)

    @_mutation(TaskPayload, "Writes a new version of a task's plan. DONE steps stay, and rewording one is refused.")
    @staticmethod
    def plan_edit(
        info: Info,
        task_id: ID,
        expected_version: Annotated[int, _described("The version that you saw; 0 if there is no plan.")],
        steps: list[inputs.PlanStepInput],
        reason: str | None = None,
    ) -> Awaitable[Row]:
        context = info.context
        return context.engine.edit_plan(task_id, expected_version, decoding.steps(steps), reason, viewer=context.viewer)

    @_mutation(TaskPayload, "Answers a question. The first valid answer wins, and repeating it is harmless.")
    @staticmethod
    def question_answer(
        info: Info,
        wait_id: ID,
        answer: Annotated[JSON, _described("One of `choices`, or a value that fits `answerSchema`.")],
    ) -> Awaitable[Row]:
        return info.context.engine.answer_question(wait_id, answer, viewer=info.context.viewer)

    @_mutation(TaskPayload, "Approves or refuses. The first decision wins.")
    @staticmethod
    def approval_decide(
        info: Info,
        wait_id: ID,
        approve: bool,
        note: Annotated[str | None, _described("What the agent is told.")] = None,
        same_as: Annotated[
            ID | None, _described("The proposed call is this earlier one, and takes its result without running.")
        ] = None,
        arguments: Annotated[
            JSON | None, _described("Approves the call with these, which fit `argumentsSchema`, in place of its own.")
        ] = None,
    ) -> Awaitable[Row]:
        return info.context.engine.decide_approval(
            wait_id, approve, note, same_as=same_as, arguments=cast(Any, arguments), viewer=info.context.viewer
        )

    @_mutation(TaskPayload, "Says whether an UNKNOWN call or send took effect.")
    @staticmethod
    def call_verify(
        info: Info,
        call_id: ID,
        verdict: Verdict,
        result: Annotated[
            JSON | None, _described("With HAPPENED: the result, which has to fit `resultSchema`.")
        ] = None,
        note: Annotated[str | None, _described("How you know.")] = None,
        held_call: Annotated[
            inputs.HeldCallInput | None, _described("With HAPPENED: what becomes of the held call.")
        ] = None,
    ) -> Awaitable[Row]:
        answer = HeldCallAnswer(held_call.wait_id, held_call.answer) if held_call else None
        return info.context.engine.verify_call(
            call_id, verdict, result, note, held_call=answer, viewer=info.context.viewer
        )

    @_mutation(TaskPayload, "Makes one root task of a follow-up, however often it is sent. Returns the new task.")
    @staticmethod
    def follow_up_accept(info: Info, id: ID) -> Awaitable[Row]:
        return info.context.engine.accept_follow_up(id, viewer=info.context.viewer)

    @_mutation(DeliveryPayload, "Sends a stored file that has not been sent, without running the agent.")
    @staticmethod
    def file_deliver(
        info: Info,
        file_id: ID,
        destination: Annotated[
            inputs.DestinationInput | None, _described("Needed if the contract has several.")
        ] = None,
    ) -> Awaitable[Row]:
        to = decoding.destination(destination) if destination else None
        return info.context.engine.deliver_file(file_id, to, viewer=info.context.viewer)

    @_mutation(BudgetPayload, "Replaces the limits of a root task or a Goal; one left out is removed.")
    @staticmethod
    def budget_set(
        info: Info, id: Annotated[ID, _described("A root task's, a Goal's or a Budget's.")], limits: inputs.LimitsInput
    ) -> Awaitable[Row]:
        return info.context.engine.set_budget(id, decoding.limits(limits), viewer=info.context.viewer)

    @_mutation(GoalPayload, "Creates a Goal.")
    @staticmethod
    def goal_create(info: Info, input: inputs.GoalCreateInput) -> Awaitable[Row]:
        return info.context.engine.create_goal(decoding.goal(input), viewer=info.context.viewer)

    @_mutation(GoalPayload, "Changes a Goal, from its next cycle on.")
    @staticmethod
    def goal_update(info: Info, id: ID, input: inputs.GoalUpdateInput) -> Awaitable[Row]:
        return info.context.engine.update_goal(id, decoding.goal_changes(input), viewer=info.context.viewer)

    @_mutation(GoalPayload, "Starts a cycle now. Refused while one is under way, or the Goal is paused.")
    @staticmethod
    def goal_run(info: Info, id: ID) -> Awaitable[Row]:
        return info.context.engine.run_goal(id, viewer=info.context.viewer)

    @_mutation(GoalPayload, "Starts no more cycles until `goalResume`.")
    @staticmethod
    def goal_pause(info: Info, id: ID) -> Awaitable[Row]:
        return info.context.engine.pause_goal(id, viewer=info.context.viewer)

    @_mutation(GoalPayload, "Lets a paused Goal start cycles again.")
    @staticmethod
    def goal_resume(info: Info, id: ID) -> Awaitable[Row]:
        return info.context.engine.resume_goal(id, viewer=info.context.viewer)

    @_mutation(GoalPayload, "Starts no more cycles, for good.")
    @staticmethod
    def goal_close(info: Info, id: ID) -> Awaitable[Row]:
        return info.context.engine.close_goal(id, viewer=info.context.viewer)

    @_mutation(TokenPayload, "Mints a token, which is revoked with the one that minted it.", keyed=False)
    @staticmethod
    async def token_create(info: Info, input: inputs.TokenCreateInput) -> Reply:
        task_id = input.task_id and input.task_id.strip()
        minted = await info.context.caller.mint(
            input.subject, input.role, task_id, input.expires_in_seconds, input.groups or ()
        )
        return Reply(minted.id, token=minted.token, expires_at=minted.expires_at)

    @_mutation(DeletePayload, "Revokes a token and those minted from it, and ends their subscriptions.")
    @staticmethod
    async def token_revoke(info: Info, id: ID) -> Reply:
        return Reply(await info.context.caller.revoke(id))
