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
from consigne.ai.conversation import current
from consigne.ai.pydantic_ai import private, tool_calls
from consigne.ai.sessions import Session
from consigne.ai.tool_names import legal_name


class _McpSessions(dict[int, tuple[MCPToolset[Any], "McpSession"]]):
    """A run's sessions, by the `id()` of the agent's toolset. The toolset is kept, so that its id is not reused."""


class McpSession(Session):
    """A task's own connection to an MCP server. Tasks share a stdio server's process, but no HTTP session."""

    @classmethod
    def of(cls, ctx: Context, server: MCPToolset[Any]) -> "McpSession":
        sessions = steps.instance_for_run(ctx, _McpSessions)
        if id(server) not in sessions:
            sessions[id(server)] = server, cls(ctx, private.with_own_client(server))
        return sessions[id(server)][1]

    def __init__(self, ctx: Context, server: MCPToolset[Any]) -> None:
        super().__init__(ctx, server)
        call_tool = type(server).call_tool

        async def calling(*args: Any, **kwargs: Any) -> Any:
            async with _closed_if_broken(self):
                return await call_tool(server, *args, **kwargs)

        vars(server)["call_tool"] = calling


@asynccontextmanager
async def _closed_if_broken(session: Session) -> AsyncIterator[None]:
    """After a lost connection, the next call opens a new session. An error that the tool reported leaves it open."""
    try:
        yield
    except Exception as error:
        cause = error.__cause__ if isinstance(error, ModelRetry | ToolFailed) else error
        if cause is not None and not isinstance(cause, ToolError):
            session.close()
        raise


def observed_functions(toolset: FunctionToolset[Any]) -> FunctionToolset[Any]:
    """A copy whose calls go through `observe`. A wrapper would not do, as Pydantic AI journals toolsets by class."""
    observed = copy.copy(toolset)
    vars(observed)["call_tool"] = lambda *args, **kwargs: tool_calls.observe(toolset.call_tool(*args, **kwargs))
    return observed


def observed_dynamic(ctx: Context, toolset: DynamicToolset[Any]) -> DynamicToolset[Any]:
    """A copy whose function runs inside calls, where it may do I/O."""
    observed = copy.copy(toolset)
    observed.toolset_func, observed.per_run_step = _DynamicBuilder(ctx, toolset).current, True
    return observed


class _DynamicBuilder:
    """Calls a dynamic toolset's function as often as a plain run would: once for the run, or once for each step.

    A durable run asks for the toolset in every call. Without this, each of them would open a new MCP session.
    """

    def __init__(self, ctx: Context, toolset: DynamicToolset[Any]) -> None:
        self._ctx, self._toolset = ctx, toolset
        self._building = asyncio.Lock()
        self._step: int | None = None
        self._returned: AbstractToolset[Any] | None = None
        self._held: _Held | None = None

    async def current(self, run: RunContext[Any]) -> AbstractToolset[Any] | None:
        step = run.run_step if self._toolset.per_run_step else 0
        async with self._building:
            if step != self._step:
                returned = self._toolset.toolset_func(run)
                returned = await returned if inspect.isawaitable(returned) else returned
                if returned is not self._returned:
                    await self._replace(returned, run)
                self._step = step
        return self._held

    async def _replace(self, returned: AbstractToolset[Any] | None, run: RunContext[Any]) -> None:
        if self._held:
            self._held.session.close()
        self._held = None
        if returned:
            own = (await returned.for_run(run)).visit_and_replace(_with_own_client)
            self._held = _Held(own, Session(self._ctx, own))
        self._returned = returned


def _with_own_client(leaf: AbstractToolset[Any]) -> AbstractToolset[Any]:
    return private.with_own_client(leaf) if isinstance(leaf, MCPToolset) else leaf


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
    """A toolset that stays entered between the calls that use it."""

    session: Session

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        async with _closed_if_broken(self.session):
            return await super().get_tools(ctx)

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        async with _closed_if_broken(self.session):
            return await super().call_tool(name, tool_args, ctx, tool)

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
        current.get().known_tools.update(tools)
        return tools

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        if name in self.originals:
            name, tool = self.originals[name]
            ctx = replace(ctx, tool_name=name)
        return await self.wrapped.call_tool(name, tool_args, ctx, tool)
