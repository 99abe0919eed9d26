"""Prepares an agent's toolsets for the journal, without changing the originals."""

import asyncio
import copy
import inspect
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Self

from fastmcp.exceptions import ToolError
from pydantic_ai import ModelRetry, RunContext, ToolDefinition
from pydantic_ai.exceptions import ToolFailed
from pydantic_ai.mcp import MCPToolset
from pydantic_ai.toolsets import AbstractToolset, DynamicToolset, FunctionToolset, ToolsetTool, WrapperToolset

from consigne import Context
from consigne.ai import steps
from consigne.ai.pydantic_ai import private, tool_calls
from consigne.ai.sessions import Session
from consigne.ai.tool_names import legal_name


class _McpSessions(dict[int, tuple[MCPToolset[Any], "McpSession"]]):
    """By the identity of the agent's own toolset, which is kept so that its identity stays its own."""


class McpSession(Session):
    """A task's own connection to an MCP server. Tasks share a stdio server's process, but no HTTP session."""

    @classmethod
    def of(cls, ctx: Context, server: MCPToolset[Any]) -> "McpSession":
        sessions = steps.kept(ctx, _McpSessions)
        if id(server) not in sessions:
            sessions[id(server)] = server, cls(ctx, private.with_own_client(server))
        return sessions[id(server)][1]

    def __init__(self, ctx: Context, server: MCPToolset[Any]) -> None:
        super().__init__(ctx, server)
        call_tool = type(server).call_tool

        async def calling(*args: Any, **kwargs: Any) -> Any:
            async with self._closed_if_broken():
                return await call_tool(server, *args, **kwargs)

        vars(server)["call_tool"] = calling

    @asynccontextmanager
    async def _closed_if_broken(self) -> AsyncIterator[None]:
        try:
            yield
        except Exception as error:
            reported = error.__cause__ if isinstance(error, ModelRetry | ToolFailed) else error
            if reported is not None and not isinstance(reported, ToolError):  # The tool's own error leaves it whole.
                self.close()
            raise


def observed_functions(toolset: FunctionToolset[Any]) -> FunctionToolset[Any]:
    """It has to stay a `FunctionToolset`, since Pydantic AI goes by that class."""
    observed = copy.copy(toolset)
    vars(observed)["call_tool"] = lambda *args, **kwargs: tool_calls.observe(toolset.call_tool(*args, **kwargs))
    return observed


def observed_dynamic(ctx: Context, toolset: DynamicToolset[Any]) -> DynamicToolset[Any]:
    """Its function runs inside calls, where it may do I/O. What it builds for a whole run is built once."""
    for_the_run: list[AbstractToolset[Any] | None] = []
    building = asyncio.Lock()

    async def build(run: RunContext[Any]) -> AbstractToolset[Any] | None:
        made = toolset.toolset_func(run)
        return await made if inspect.isawaitable(made) else made

    async def observed_build(run: RunContext[Any]) -> AbstractToolset[Any] | None:
        if toolset.per_run_step:
            built = await build(run)
            return built and _Observed(built)
        async with building:
            if not for_the_run:
                built = await build(run)
                built = built and await built.for_run(run)
                for_the_run.append(built and _Held(built, Session(ctx, built)))
        return for_the_run[0]

    observed = copy.copy(toolset)
    observed.toolset_func, observed.per_run_step = observed_build, True
    return observed


@dataclass
class _Observed(WrapperToolset[Any]):
    async def get_tool_for_tool_def(self, tool_def: ToolDefinition, ctx: RunContext[Any]) -> ToolsetTool[Any]:
        return await self.wrapped.get_tool_for_tool_def(tool_def, ctx)

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        return await tool_calls.observe(self.wrapped.call_tool(name, tool_args, ctx, tool))


@dataclass
class _Held(_Observed):
    session: Session

    async def for_run(self, ctx: RunContext[Any]) -> Self:
        return self

    async def __aenter__(self) -> Self:
        await self.session.__aenter__()
        return self

    async def __aexit__(self, *args: Any) -> None:
        await self.session.__aexit__()


@dataclass
class LegalNames(WrapperToolset[Any]):
    """Renames the tools whose names a provider would refuse, as MCP servers' can be."""

    originals: dict[str, tuple[str, ToolsetTool[Any]]] = field(default_factory=dict)

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        tools = {}
        for name, tool in (await self.wrapped.get_tools(ctx)).items():
            if (legal := legal_name(name)) != name:
                self.originals[legal] = name, tool
                tool = replace(tool, toolset=self, tool_def=replace(tool.tool_def, name=legal))
            tools[legal] = tool
        return tools

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        if name in self.originals:
            name, tool = self.originals[name]
            ctx = replace(ctx, tool_name=name)
        return await self.wrapped.call_tool(name, tool_args, ctx, tool)
