"""Reads a client's message, and describes tasks in A2A's types."""

import mimetypes
from dataclasses import dataclass
from typing import Any

from a2a import types
from a2a.utils.errors import ContentTypeNotSupportedError, InvalidParamsError

from consigne.engine import encoding
from consigne.engine.input.types import NewFile
from consigne.engine.reads.task_status import TaskStatus
from consigne.models import Event, Task, Wait, ids
from consigne.models.values import TaskState
from consigne.server.protocols import descriptions
from consigne.server.protocols.a2a.data_parts import DataParts
from consigne.server.protocols.caller import ProtocolCaller

QUESTION_ID = "questionId"
_STATES = {
    TaskState.COMPLETED: types.TaskState.TASK_STATE_COMPLETED,
    TaskState.FAILED: types.TaskState.TASK_STATE_FAILED,
    TaskState.CANCELLED: types.TaskState.TASK_STATE_CANCELED,
    TaskState.REPLACED: types.TaskState.TASK_STATE_CANCELED,
}


@dataclass(frozen=True)
class Content:
    text: str
    data: Any
    files: list[NewFile]


def content_of(message: types.Message, data_parts: DataParts) -> Content:
    if any(part.HasField("url") for part in message.parts):
        raise ContentTypeNotSupportedError("This server fetches no URL. Send the file's bytes in the part.")
    if len(data_parts.received) > 1:
        raise InvalidParamsError("A message can have one data part at most.")
    text = "\n".join(part.text for part in message.parts if part.HasField("text"))
    files = [
        NewFile(part.filename or f"file-{number}{_extension_for(part.media_type)}", part.raw, part.media_type or None)
        for number, part in enumerate((part for part in message.parts if part.HasField("raw")), 1)
    ]
    return Content(text, next(iter(data_parts.received), None), files)


def _extension_for(media_type: str) -> str:
    return mimetypes.guess_extension(media_type.partition(";")[0].strip()) or ""


def context_of(task: Task) -> str:
    """The task's `contextId`: the id of its conversation or, if it has none, of its root task."""
    return task.conversation_id or task.root_id


class Replies:
    """Builds the tasks, statuses and artifacts that one caller is sent."""

    def __init__(self, caller: ProtocolCaller, data_parts: DataParts) -> None:
        self._caller, self._data_parts = caller, data_parts

    async def task(self, status: TaskStatus, *, just_created: bool = False) -> types.Task:
        task = status.task
        is_blank = just_created and not status.cursor  # A new task has no progress or files to read yet.
        progress = None if is_blank or status.needs_viewer else await self._caller.statuses.latest_progress(task)
        artifacts = [] if is_blank else await self.artifacts(task)
        return types.Task(
            id=task.id, context_id=context_of(task), status=self.status(status, progress), artifacts=artifacts
        )

    async def artifacts(self, task: Task) -> list[types.Artifact]:
        artifacts = []
        if outcome := task.outcome:
            parts = [types.Part(text=outcome.summary)]
            parts += [] if outcome.data is None else [self._data_parts.part(outcome.data)]
            metadata = {"outcomeKind": outcome.kind.value}
            artifacts.append(types.Artifact(artifact_id="outcome", name="outcome", parts=parts, metadata=metadata))
        for file in await self._caller.statuses.files(task):
            part = types.Part(url=self._caller.download_url(file), filename=file.name, media_type=file.media_type)
            artifacts.append(types.Artifact(artifact_id=file.id, name=file.name, parts=[part]))
        return artifacts

    def status(self, status: TaskStatus, progress: str | None = None) -> types.TaskStatus:
        """The status message holds the oldest open question, or else says why the task waits or has ended.

        A completed task has no status message, because its summary is in an artifact.
        """
        task = status.task
        if status.questions:
            question = status.questions[0]
            return _status(types.TaskState.TASK_STATE_INPUT_REQUIRED, self._question(task, question), question.since)
        state = _STATES.get(task.state, types.TaskState.TASK_STATE_WORKING)
        if task.state is TaskState.QUEUED and not task.attempts:
            state = types.TaskState.TASK_STATE_SUBMITTED
        is_plain = task.state in (TaskState.QUEUED, TaskState.RUNNING) and not (status.other_waits or progress)
        if task.outcome or is_plain:
            return _status(state, None, task.changed_at)
        text = descriptions.of_status(status, progress)
        return _status(state, _message(task, ids.digest(f"{task.id} {task.changed_at} {text}"), text), task.changed_at)

    def progress(self, task: Task, event: Event) -> types.TaskStatus:
        message = _message(task, event.id, event.text or "")
        if event.fraction is not None:
            message.metadata["fraction"] = event.fraction
        return _status(types.TaskState.TASK_STATE_WORKING, message, event.at)

    def _question(self, task: Task, wait: Wait) -> types.Message:
        assert wait.question
        message = _message(task, wait.id, descriptions.of_question(wait))
        message.metadata[QUESTION_ID] = wait.id
        if wait.question.choices:
            message.parts.append(self._data_parts.part(encoding.dumps({"choices": wait.question.choices})))
        elif wait.answer_schema:
            message.parts.append(self._data_parts.part(f'{{"answerSchema":{wait.answer_schema}}}'))
        return message


def _message(task: Task, id: str, text: str) -> types.Message:
    parts = [types.Part(text=text)]
    return types.Message(
        message_id=id, task_id=task.id, context_id=context_of(task), role=types.Role.ROLE_AGENT, parts=parts
    )


def _status(state: types.TaskState, message: types.Message | None, at: int) -> types.TaskStatus:
    status = types.TaskStatus(state=state, message=message)
    status.timestamp.FromMicroseconds(at)
    return status
