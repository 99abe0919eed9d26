"""A task's status as a tool's result. Some clients show a model only the text, and others only the structured part."""

from typing import Any

import mcp_types as types
from mcp_types.version import is_version_at_least

from consigne.engine import encoding
from consigne.engine.reads.task_status import TaskStatus
from consigne.models import File, Wait
from consigne.schema.scalars import JsonText
from consigne.server.protocols import descriptions
from consigne.server.protocols.caller import ProtocolCaller
from consigne.server.protocols.mcp import resources

CHECK, ANSWER, CANCEL = "consigne_check_task", "consigne_answer_question", "consigne_cancel_task"
_FIRST_VERSION_WITH_LINKS = "2025-06-18"


def error(message: str) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=message)], is_error=True)


async def of_status(caller: ProtocolCaller, status: TaskStatus, protocol_version: str) -> types.CallToolResult:
    task = status.task
    if caller.sign_out_reason:
        return error(f"{caller.sign_out_reason} The task {task.id} goes on. Sign in again, then call {CHECK}.")
    progress = None if status.needs_viewer else await caller.statuses.latest_progress(task)
    files = await caller.statuses.files(task)
    texts = [descriptions.of_status(status, progress)]
    structured: dict[str, Any] = {"task_id": task.id, "state": task.state, "message": texts[0]}
    if task.outcome:
        structured["outcome_kind"] = task.outcome.kind
        if task.outcome.data is not None:
            texts.append(JsonText(encoding.shown(task.outcome.data)).strict())
            structured["data"] = encoding.loads(texts[-1])
    if status.questions:
        structured["questions"] = [_question(wait) for wait in status.questions]
        texts.append(encoding.dumps(structured["questions"]))
    if not task.finished:
        tool = ANSWER if status.questions else CHECK
        structured["next_step"] = f"Call {tool} with the task_id {task.id}. Do not start the task again."
        texts.append(structured["next_step"])
    if files:
        structured["files"] = [_file(caller, file) for file in files]
    has_links = is_version_at_least(protocol_version, _FIRST_VERSION_WITH_LINKS)
    if files and not has_links:
        texts.append(encoding.dumps(structured["files"]))
    content: list[types.ContentBlock] = [types.TextContent(text=text) for text in texts]
    content += [resources.link_to(file) for file in files if has_links]
    return types.CallToolResult(
        content=content, structured_content=structured, is_error=task.finished and not task.outcome
    )


def _question(wait: Wait) -> dict[str, Any]:
    assert wait.question
    question: dict[str, Any] = {"question_id": wait.id, "question": descriptions.of_question(wait)}
    if wait.question.choices:
        question["choices"] = list(wait.question.choices)
    elif wait.answer_schema:
        question["answer_schema"] = encoding.loads(wait.answer_schema)
    return question


def _file(caller: ProtocolCaller, file: File) -> dict[str, Any]:
    return {
        "name": file.name,
        "media_type": file.media_type,
        "size": file.size,
        "uri": resources.uri_of(file),
        "download_url": caller.download_url(file),
    }
