"""Prepares an agent's toolsets for the journal, without changing the originals."""

import copy
import inspect
from dataclasses import dataclass
from typing import Any

from pydantic_ai import RunContext, ToolDefinition
from pydantic_ai.toolsets import AbstractToolset, DynamicToolset, FunctionToolset, ToolsetTool, WrapperToolset

from consigne.ai.pydantic_ai import tool_calls


def observed_functions(toolset: FunctionToolset[Any]) -> FunctionToolset[Any]:
    """It has to stay a `FunctionToolset`, since Pydantic AI goes by that class."""
    observed = copy.copy(toolset)
    vars(observed)["call_tool"] = lambda *args, **kwargs: tool_calls.observe(toolset.call_tool(*args, **kwargs))
    return observed


def observed_dynamic(toolset: DynamicToolset[Any]) -> DynamicToolset[Any]:
    async def build(run: RunContext[Any]) -> AbstractToolset[Any] | None:
        made = toolset.toolset_func(run)
        built = await made if inspect.isawaitable(made) else made
        return built and _Observed(built)

    observed = copy.copy(toolset)
    observed.toolset_func = build
    return observed


@dataclass
class _Observed(WrapperToolset[Any]):
    async def get_tool_for_tool_def(self, tool_def: ToolDefinition, ctx: RunContext[Any]) -> ToolsetTool[Any]:
        return await self.wrapped.get_tool_for_tool_def(tool_def, ctx)

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        return await tool_calls.observe(self.wrapped.call_tool(name, tool_args, ctx, tool))
