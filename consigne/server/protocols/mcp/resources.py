"""Tasks' files, as resources."""

import base64
import re
from contextlib import suppress
from typing import Any

import mcp_types as types
from mcp import MCPError
from mcp.server import ServerRequestContext

from consigne.engine.errors import too_large
from consigne.models import File
from consigne.server.protocols.caller import ProtocolCaller

_URI_PREFIX = "consigne://files/"
_TASKS_PER_PAGE = 50
_TEXT_TYPE = re.compile(r"text/.*|[\w.-]+/([\w.-]+\+)?(json|xml|yaml)\s*(;.*)?", re.IGNORECASE)


def uri_of(file: File) -> str:
    return _URI_PREFIX + file.id


def link_to(file: File) -> types.ResourceLink:
    return types.ResourceLink(uri=uri_of(file), name=file.name, mime_type=file.media_type, size=file.size)


async def list_files(
    caller: ProtocolCaller, context: ServerRequestContext[Any], params: types.PaginatedRequestParams
) -> types.ListResourcesResult:
    """A page holds the files of some of the caller's tasks, newest task first."""
    tasks = await caller.own_tasks(_TASKS_PER_PAGE, params.cursor or None)
    resources = {
        file.id: types.Resource(
            uri=uri_of(file), name=file.name, description=task.title, mime_type=file.media_type, size=file.size
        )
        for task in tasks
        for file in await caller.statuses.files(task)
    }
    cursor = tasks[-1].place if len(tasks) == _TASKS_PER_PAGE else None
    return types.ListResourcesResult(resources=list(resources.values()), next_cursor=cursor)


async def list_templates(
    caller: ProtocolCaller, context: ServerRequestContext[Any], params: types.PaginatedRequestParams
) -> types.ListResourceTemplatesResult:
    template = types.ResourceTemplate(uri_template=_URI_PREFIX + "{id}", name="file", description="A task's file.")
    return types.ListResourceTemplatesResult(resource_templates=[template])


async def read_file(
    caller: ProtocolCaller, context: ServerRequestContext[Any], params: types.ReadResourceRequestParams
) -> types.ReadResourceResult:
    file = await caller.reads.get(File, params.uri.removeprefix(_URI_PREFIX))
    if file is None:
        raise MCPError(types.INVALID_PARAMS, "There is no such file.", {"uri": params.uri})
    if file.size > (limit := caller.settings.max_value_bytes):
        raise too_large(
            f"Download the file from {caller.download_url(file)} because its size is over", "max_value_bytes", limit
        )
    content = b"".join([chunk async for chunk in caller.engine.stream_file(file)])
    return types.ReadResourceResult(contents=[_contents(file, content)])


def _contents(file: File, content: bytes) -> types.TextResourceContents | types.BlobResourceContents:
    if _TEXT_TYPE.fullmatch(file.media_type):
        with suppress(UnicodeDecodeError):
            return types.TextResourceContents(uri=uri_of(file), mime_type=file.media_type, text=content.decode())
    blob = base64.b64encode(content).decode()
    return types.BlobResourceContents(uri=uri_of(file), mime_type=file.media_type, blob=blob)
