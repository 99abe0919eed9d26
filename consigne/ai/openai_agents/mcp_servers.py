"""An MCP server as one task sees it: connected on the host loop when a call needs it, and listed in the journal."""

from contextlib import AsyncExitStack
from copy import copy, deepcopy
from typing import Any

from agents.mcp import MCPServer, MCPServerSse, MCPServerStreamableHttp
from mcp.types import Tool

from consigne import Context, Effect
from consigne.ai import steps
from consigne.ai.sessions import Session
from consigne.ai.tool_calls import ToolError
from consigne.engine.error_text import without_url_secrets

_DEFAULT_CALL_SECONDS = 5
_LONG_SECONDS = 7 * 86_400


class TaskServer:
    """A server that the app has connected is shared. Otherwise the task connects a copy of its own."""

    def __init__(self, ctx: Context, server: MCPServer) -> None:
        self._ctx, self._server = ctx, server
        self._session: Session | None = None
        self._tools: dict[str, list[Tool]] = {}
        self.stand_in = copy(server)
        """What the SDK is given in place of the server."""
        vars(self.stand_in).update(list_tools=self._list_tools, call_tool=self._call_tool)

    async def _connected(self, stack: AsyncExitStack) -> Any:
        if getattr(self._server, "session", True) is not None:
            return self._server
        self._session = self._session or Session(self._ctx, _own_copy(self._server))
        await self._session.enter_for_call(stack)
        return self._session.connection

    async def _list_tools(self, run_context: Any = None, agent: Any = None) -> list[Tool]:
        """Lists the tools once for each agent, since the server's filter may depend on it."""

        async def listing() -> Any:
            async with AsyncExitStack() as stack:
                tools = await (await self._connected(stack)).list_tools(run_context, agent)
                return [tool.model_dump(mode="json", by_alias=True, exclude_none=True) for tool in tools]

        if (name := getattr(agent, "name", "")) not in self._tools:
            arguments = {"server": without_url_secrets(self._server.name), "agent": name}
            stored = await steps.call(self._ctx, listing, arguments, name="list_tools", effect=Effect.READ, source=None)
            self._tools[name] = [Tool.model_validate(tool) for tool in stored]
        return self._tools[name]

    async def _call_tool(self, *args: Any, **kwargs: Any) -> Any:
        async with AsyncExitStack() as stack:
            server = await self._connected(stack)
            try:
                result = await server.call_tool(*args, **kwargs)
            except BaseException:
                if self._session:
                    self._session.close()  # It may be broken, so the next call connects again.
                raise
        if result.is_error:
            raise ToolError(" ".join(part.text for part in result.content if part.type == "text"))
        return result


def _own_copy(server: MCPServer) -> MCPServer:
    """A copy without the SDK's default timeouts for a reply. The timeout of each journalled call bounds it instead."""
    own: Any = deepcopy(server)
    if getattr(own, "client_session_timeout_seconds", None) == _DEFAULT_CALL_SECONDS:
        own.client_session_timeout_seconds = _LONG_SECONDS
    if isinstance(own, MCPServerSse | MCPServerStreamableHttp):
        own.params.setdefault("sse_read_timeout", _LONG_SECONDS)
    return own  # type: ignore[no-any-return]
