"""Serves one request with the SDK's streamable HTTP transport, without a session."""

from collections.abc import Awaitable, Callable
from importlib.metadata import version
from typing import Any

from mcp import MCPError
from mcp.server import Server, ServerRequestContext
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp_types import INTERNAL_ERROR, INVALID_PARAMS, PARSE_ERROR
from starlette.responses import JSONResponse, Response
from starlette.types import Message, Receive, Scope, Send

from consigne.engine.errors import Refusal
from consigne.models.db.database import DatabaseError
from consigne.server import parsing
from consigne.server.protocols.caller import ProtocolCaller
from consigne.server.protocols.mcp import resources, results, tasks, tool_list, tools

_CALLER = "consigne.caller"
_INSTRUCTIONS = (
    "Each agent's tool starts a durable task, which goes on after the call returns. Calling the tool again starts "
    f"another task and repeats its actions, so follow an unfinished or lost task with {results.CHECK}."
)


def _handler(handle: Callable[..., Awaitable[Any]]) -> Callable[..., Awaitable[Any]]:
    """Gives `handle` the caller as its first argument, and turns the engine's errors into the protocol's."""

    async def handler(context: ServerRequestContext[Any], params: Any) -> Any:
        assert context.request
        try:
            return await handle(context.request.scope[_CALLER], context, params)
        except Refusal as refusal:
            raise MCPError(INVALID_PARAMS, refusal.message, {"code": refusal.code}) from None
        except DatabaseError as error:
            raise MCPError(INTERNAL_ERROR, str(error), {"code": "UNAVAILABLE"}) from None

    return handler


_server: Server[Any] = Server(
    "consigne",
    version=version("consigne"),
    instructions=_INSTRUCTIONS,
    # The SDK reads a tool's schema to see which arguments must also be sent as headers. None of ours must, and
    # without this function the SDK would list every tool before each call.
    get_tool_input_schema=lambda name: None,
    on_list_tools=_handler(tool_list.list_tools),
    on_call_tool=_handler(tools.call_tool),
    on_list_resources=_handler(resources.list_files),
    on_list_resource_templates=_handler(resources.list_templates),
    on_read_resource=_handler(resources.read_file),
)
_server.extensions[tasks.EXTENSION] = {}
for _method, _handle in tasks.METHODS:
    _server.add_method(_method, _handler(_handle))


async def respond(caller: ProtocolCaller) -> Response:
    """Checks the body's size and nesting first. The SDK has no limit on nesting, and its errors name no setting."""
    settings = caller.settings
    body = await parsing.whole_body(caller.request, settings.max_body_bytes)
    try:
        await parsing.parse_json_body(body, settings.max_json_depth)
    except Refusal as refusal:
        error = {"code": PARSE_ERROR, "message": refusal.message}
        return JSONResponse({"jsonrpc": "2.0", "id": None, "error": error}, status_code=400)
    return _SdkResponse(caller, body)


class _SdkResponse(Response):
    """Lets the SDK handle the request, and gives it the body that `respond` has already read."""

    def __init__(self, caller: ProtocolCaller, body: bytes) -> None:
        self._caller = caller
        self._unread: list[Message] = [{"type": "http.request", "body": body}]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def receive_body_first() -> Message:
            return self._unread.pop() if self._unread else await receive()

        limit = self._caller.settings.max_body_bytes
        manager = StreamableHTTPSessionManager(_server, stateless=True, max_request_body_size=limit)
        async with manager.run():
            await manager.handle_request({**scope, _CALLER: self._caller}, receive_body_first, send)
