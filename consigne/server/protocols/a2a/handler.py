"""Carries out A2A's operations by calling the engine."""

import asyncio
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, contextmanager
from typing import Any, NoReturn

from a2a import types
from a2a.server.context import ServerCallContext
from a2a.server.events import Event
from a2a.server.request_handlers import RequestHandler, validate_request_params
from a2a.utils import errors

from consigne.engine.errors import ErrorCode, Refusal, invalid, not_found
from consigne.engine.input.types import NewMessage
from consigne.engine.reads.task_status import TaskStatus
from consigne.models import ids
from consigne.models.db.database import DatabaseError
from consigne.server.protocols.a2a import messages
from consigne.server.protocols.a2a.data_parts import DataParts
from consigne.server.protocols.caller import ProtocolCaller
from consigne.server.protocols.typed_text import parsed_if_needed

_CANCEL_SECONDS = 5
"""How long a cancel waits for the calls in flight, so that its reply can usually say that the task is cancelled."""
_AMBIGUOUS_ANSWER = (
    "An earlier question closed without your answer, so this message was not used. To answer the one that is open now,"
    f" get the task, and copy `{messages.QUESTION_ID}` from its status message's metadata to your message's."
)
_ERRORS: dict[ErrorCode, type[errors.A2AError]] = {
    ErrorCode.NOT_FOUND: errors.TaskNotFoundError,
    ErrorCode.FORBIDDEN: errors.InvalidRequestError,
    ErrorCode.INVALID_STATE: errors.UnsupportedOperationError,
    ErrorCode.WAIT_CLOSED: errors.UnsupportedOperationError,
    ErrorCode.TASK_FINISHED: errors.TaskNotCancelableError,
}


@contextmanager
def _protocol_errors() -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        error = _ERRORS.get(refusal.code, errors.InvalidParamsError)
        raise error(refusal.message, {"code": refusal.code.value}) from None
    except DatabaseError as error:
        raise errors.InternalError(str(error), {"code": "UNAVAILABLE"}) from None


class Handler(RequestHandler):
    """Handles one request to one agent's endpoint."""

    def __init__(self, caller: ProtocolCaller, agent: str, data_parts: DataParts) -> None:
        self._caller, self._agent, self._data_parts = caller, agent, data_parts
        self._replies = messages.Replies(caller, data_parts)

    @validate_request_params
    async def on_message_send(self, params: types.SendMessageRequest, context: ServerCallContext) -> types.Task:
        with _protocol_errors():
            status = await self._receive(params)
            if params.configuration.return_immediately:
                return await self._replies.task(status, just_created=not params.message.task_id)
            return await self._replies.task(await self._wait(status))

    @validate_request_params
    async def on_message_send_stream(
        self, params: types.SendMessageRequest, context: ServerCallContext
    ) -> AsyncGenerator[Event]:
        with _protocol_errors():
            status = await self._receive(params)
            async with aclosing(self._stream(status, just_created=not params.message.task_id)) as events:
                async for event in events:
                    yield event

    @validate_request_params
    async def on_subscribe_to_task(
        self, params: types.SubscribeToTaskRequest, context: ServerCallContext
    ) -> AsyncGenerator[Event]:
        with _protocol_errors():
            status = await self._status(params.id)
            if status.task.finished:
                raise errors.UnsupportedOperationError("The task has finished. Get it to read its result.")
            async with aclosing(self._stream(status)) as events:
                async for event in events:
                    yield event

    @validate_request_params
    async def on_get_task(self, params: types.GetTaskRequest, context: ServerCallContext) -> types.Task:
        with _protocol_errors():
            return await self._replies.task(await self._status(params.id))

    @validate_request_params
    async def on_cancel_task(self, params: types.CancelTaskRequest, context: ServerCallContext) -> types.Task:
        with _protocol_errors():
            await self._status(params.id)  # Refuses a task of another agent.
            status = await self._caller.cancel(params.id)
            return await self._replies.task(await self._wait(status, _CANCEL_SECONDS))

    async def on_list_tasks(self, params: object, context: ServerCallContext) -> NoReturn:
        raise errors.UnsupportedOperationError("Tasks are listed by the GraphQL query `tasks`.")

    async def on_get_extended_agent_card(self, params: object, context: ServerCallContext) -> NoReturn:
        raise errors.UnsupportedOperationError("This agent has no extended card.")

    async def _refuse_push_notifications(self, params: object, context: ServerCallContext) -> NoReturn:
        raise errors.PushNotificationNotSupportedError

    on_create_task_push_notification_config = _refuse_push_notifications
    on_get_task_push_notification_config = _refuse_push_notifications
    on_list_task_push_notification_configs = _refuse_push_notifications
    on_delete_task_push_notification_config = _refuse_push_notifications

    async def _status(self, task_id: str) -> TaskStatus:
        status = await self._caller.statuses.of(task_id)
        if status.task.agent != self._agent:
            raise not_found("task")
        return status

    async def _receive(self, params: types.SendMessageRequest) -> TaskStatus:
        """Starts a task for the message or, if it names a task, answers that task's question."""
        if params.configuration.HasField("task_push_notification_config"):
            raise errors.PushNotificationNotSupportedError
        message, caller = params.message, self._caller
        content = messages.content_of(message, self._data_parts)
        digest = ids.digest(f"{len(self._agent)} {self._agent} {message.message_id}")
        try:
            if message.task_id:
                return await self._answer(message, content, f"a2a:{digest}")
            # A new context's id is derived from the message's id, so a repeated message gets the same context too.
            new = NewMessage(
                message.context_id or digest, self._agent, content.text, content.files, content.data, f"a2a:{digest}"
            )
            return await caller.statuses.of_created(await caller.engine.send_message(new, viewer=caller.viewer))
        except Refusal as refusal:
            if refusal.code is ErrorCode.IDEMPOTENCY_CONFLICT:
                refusal.message = (
                    f"This messageId was already used for another message, in the task {refusal.blockers[0]}."
                )
            raise

    async def _answer(self, message: types.Message, content: messages.Content, key: str) -> TaskStatus:
        caller, status = self._caller, await self._status(message.task_id)
        if message.context_id and message.context_id != messages.context_of(status.task):
            raise invalid("contextId", "The task is in another context than the message names.")
        if content.files or (content.data is None) == (not content.text):
            raise invalid("parts", "An answer is either text or one data part.")
        question, is_ambiguous = next(iter(status.questions), None), False
        if messages.QUESTION_ID in message.metadata:
            question = await caller.question_in(status.task.id, str(message.metadata[messages.QUESTION_ID]))
            if question is None:
                raise invalid(messages.QUESTION_ID, "There is no such question for you in this task.")
        elif question and await caller.statuses.may_have_missed_a_question(status.task, question):
            # Without a question, the engine refuses the message unless it repeats one that was already accepted.
            question, is_ambiguous = None, True
        given = content.text if content.data is None else content.data
        answer = parsed_if_needed(given, question.answer_schema if question else None, caller.settings.max_json_depth)
        try:
            await caller.engine.answer_once(
                status.task.id, question.id if question else None, answer, key=key, as_sent=given, viewer=caller.viewer
            )
        except Refusal as refusal:
            if is_ambiguous and refusal.code is ErrorCode.INVALID_STATE:
                raise invalid(messages.QUESTION_ID, _AMBIGUOUS_ANSWER) from None
            raise
        return await self._status(message.task_id)

    async def _wait(self, status: TaskStatus, seconds: float | None = None) -> TaskStatus:
        """Waits for the task, or until the client disconnects. The SDK notices a disconnection only in a stream."""
        disconnected = asyncio.ensure_future(self._caller.request.receive())
        disconnected.add_done_callback(lambda _: self._caller.stop_following())
        try:
            status = await self._caller.wait(status, seconds)
        finally:
            disconnected.cancel()
        self._require_sign_in(status)
        return status

    async def _stream(self, status: TaskStatus, *, just_created: bool = False) -> AsyncGenerator[Event]:
        first = await self._replies.task(status, just_created=just_created)
        yield first
        about: dict[str, Any] = {"task_id": first.id, "context_id": first.context_id}
        sent_artifacts = {artifact.artifact_id for artifact in first.artifacts}
        async with aclosing(self._caller.follow(status)) as updates:
            async for update in updates:
                if not isinstance(update, TaskStatus):
                    yield types.TaskStatusUpdateEvent(**about, status=self._replies.progress(status.task, update))
                    continue
                previous, status = status, update
                for artifact in await self._replies.artifacts(status.task) if status.needs_viewer else ():
                    if artifact.artifact_id not in sent_artifacts:
                        yield types.TaskArtifactUpdateEvent(**about, artifact=artifact, last_chunk=True)
                if _state_and_waits(status) != _state_and_waits(previous):
                    yield types.TaskStatusUpdateEvent(**about, status=self._replies.status(status))
        self._require_sign_in(status)

    def _require_sign_in(self, status: TaskStatus) -> None:
        if self._caller.sign_out_reason:
            message = f"{self._caller.sign_out_reason} The task {status.task.id} goes on."
            raise errors.InvalidRequestError(message, {"code": "UNAUTHENTICATED"})


def _state_and_waits(status: TaskStatus) -> object:
    """A client is sent a new status only when this has changed."""
    return status.task.state, [wait.id for wait in (*status.questions, *status.other_waits)]
