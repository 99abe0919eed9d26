"""The capability that makes a Pydantic AI run durable.

It is added to the run, so the agent itself is unchanged. Every unit runs in the run's own process, which lets it drop
the rules that other engines need: toolsets go without ids, and models without registration.
"""

import copy
from dataclasses import dataclass
from typing import Any, ClassVar

from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults, RunContext, ToolDefinition
from pydantic_ai.agent import AbstractAgent
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.durable_exec import (
    JSON_CODEC,
    BaseDurabilityCapability,
    DurabilityEngineSpec,
    conversation_id_from_run_id,
)
from pydantic_ai.exceptions import UserError
from pydantic_ai.mcp import MCPToolset
from pydantic_ai.messages import ToolCallPart
from pydantic_ai.models import Model
from pydantic_ai.toolsets import AbstractToolset, DynamicToolset

from consigne.ai import amendments, model_calls, tool_calls
from consigne.ai.backend import Backend
from consigne.ai.conversation import current


class Durability(BaseDurabilityCapability[Any]):
    engine_spec: ClassVar[DurabilityEngineSpec] = DurabilityEngineSpec(
        engine_name="Consigne",
        durable_unit_noun="call",
        durable_container_noun="task",
        codec=JSON_CODEC,
        # An MCP session lasts for one call, so a waiting task holds none and a dead server is started again.
        toolset_lifecycles={"function": "enter-always", "mcp": "enter-never", "dynamic": "enter-never"},
        _records_unit_failures=True,
        _suspends_by_ending_run=True,
    )

    def __init__(self, *, stream: bool, model: Model | str | None = None) -> None:
        """`model` is the run's, for an agent that has none of its own."""
        super().__init__(name="agent", event_stream_handler=model_calls.stream_text if stream else None)
        self._run_model = model
        self._backend = Backend()

    @property
    def in_durable_context(self) -> bool:
        return current.get(None) is not None

    def get_durable_operation_backend(self) -> Backend:
        return self._backend

    def get_default_run_id(self) -> str | None:
        return f"{current.get().ctx.task_id}-{current.get().id}"

    def get_default_conversation_id(self, run_id: str) -> str:
        return conversation_id_from_run_id(run_id)

    async def durable_sleep(self, seconds: float) -> None:
        ctx = current.get().ctx
        await ctx.sleep(await ctx.remember(f"delay {current.get().id}", lambda: seconds))  # It may hold jitter.

    async def before_node_run(self, ctx: RunContext[Any], *, node: Any) -> Any:
        if Agent.is_model_request_node(node):
            await amendments.tell(current.get(), ctx)
        elif Agent.is_call_tools_node(node) and node.model_response.tool_calls:
            await amendments.check_response(current.get(), ctx)
        return await super().before_node_run(ctx, node=node)

    async def after_node_run(self, ctx: RunContext[Any], *, node: Any, result: Any) -> Any:
        if Agent.is_end_node(result):
            await amendments.reopen(current.get(), ctx)
        return result

    async def wrap_tool_execute(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: ToolDefinition, args: Any, handler: Any
    ) -> Any:
        return await tool_calls.execute(current.get(), call, tool_def, lambda: handler(args))

    async def handle_deferred_tool_calls(
        self, ctx: RunContext[Any], *, requests: DeferredToolRequests
    ) -> DeferredToolResults | None:
        """What the agent's own handlers left goes to a person: an approval wait at the call, or a question."""
        conversation = current.get()
        conversation.needing_approval.update(call.tool_call_id for call in requests.approvals)
        answers = {
            call.tool_call_id: await conversation.ctx.ask(
                f"What is the result of {call.tool_name} with {call.args_as_json_str()}?"
            )
            for call in requests.calls
        }
        return requests.build_results(approve_all=True, calls=answers)

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return toolset.visit_and_replace(self._journalled)

    def _journalled(self, leaf: AbstractToolset[Any]) -> AbstractToolset[Any]:
        if not leaf._executes_tools:
            return leaf
        if isinstance(leaf, MCPToolset):
            servers = self._backend.servers
            if leaf.id is None or servers.get(leaf.id, leaf) is not leaf:
                leaf = copy.copy(leaf)
                leaf.id = f"unnamed-{len(servers) + 1}"
            servers[str(leaf.id)] = leaf
        if wrapped := self._wrap_leaf_toolset(leaf):
            return wrapped
        # Pydantic AI would run a toolset of any other class as agent code, again at each replay.
        return self._journalled(DynamicToolset(lambda _: leaf, per_run_step=False, id=leaf.id or leaf.label))

    def _bind_to_agent(self, agent: AbstractAgent[Any, Any]) -> None:
        """Toolsets are wrapped as each run assembles them."""

    def _companion_capabilities(self) -> list[AbstractCapability[Any]]:
        return [_AddedToolsets(self), *super()._companion_capabilities()]

    def _bind_models(self, agent: AbstractAgent[Any, Any]) -> None:
        if agent.model is not None or self._run_model is None:
            super()._bind_models(agent)

    def _find_model_id(self, model: Model) -> str | None:
        try:
            return super()._find_model_id(model)
        except UserError:
            id = f"model-{len(self._extra_models) + 1}"
            self.register_model(id, model)
            return id

    def _model_id_for_request(self, ctx: RunContext[Any], request_context: Any) -> str | None:
        self._backend.model = request_context.model  # The request's operations are bound next, with no await between.
        return super()._model_id_for_request(ctx, request_context)


@dataclass
class _AddedToolsets(AbstractCapability[Any]):
    """Journals the toolsets that other capabilities add around the agent's own."""

    durability: Durability

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="outermost")

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return self.durability.get_wrapper_toolset(toolset)
