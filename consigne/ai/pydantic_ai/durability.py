"""The capability that makes a Pydantic AI run durable. It is added to the run, so the agent itself is unchanged."""

from dataclasses import dataclass
from typing import Any

from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults, RunContext, ToolDefinition
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.durable_exec import conversation_id_from_run_id
from pydantic_ai.mcp import MCPToolset
from pydantic_ai.messages import ToolCallPart
from pydantic_ai.models import Model
from pydantic_ai.toolsets import AbstractToolset, DynamicToolset, FunctionToolset

from consigne.ai import amendments
from consigne.ai.conversation import current
from consigne.ai.pydantic_ai import model_calls, private, tool_calls, toolsets
from consigne.ai.pydantic_ai.backend import Backend
from consigne.ai.pydantic_ai.run_state import current_state


class Durability(private.InProcessDurability):
    def __init__(self, *, stream: bool, model: Model | str | None = None) -> None:
        super().__init__(name="agent", event_stream_handler=model_calls.stream_text if stream else None)
        self.run_model = model
        self._backend = Backend()

    @property
    def in_durable_context(self) -> bool:
        return current_state.get(None) is not None

    def get_durable_operation_backend(self) -> Backend:
        return self._backend

    def get_default_run_id(self) -> str | None:
        return f"{current.get().ctx.task_id}-{current.get().id}"

    def get_default_conversation_id(self, run_id: str) -> str:
        return conversation_id_from_run_id(run_id)

    def companions(self) -> list[AbstractCapability[Any]]:
        return [_AddedToolsets(self)]

    def about_to_ask(self, model: Model) -> None:
        self._backend.model = model

    async def durable_sleep(self, seconds: float) -> None:
        ctx = current.get().ctx
        await ctx.sleep(await ctx.remember(f"delay {current.get().id}", lambda: seconds))  # It may hold jitter.

    async def before_node_run(self, ctx: RunContext[Any], *, node: Any) -> Any:
        if Agent.is_model_request_node(node):
            await _tell_news(ctx)
        elif Agent.is_call_tools_node(node) and node.model_response.tool_calls:
            await amendments.check_response(current.get(), ctx.run_step)
        return await super().before_node_run(ctx, node=node)

    async def after_node_run(self, ctx: RunContext[Any], *, node: Any, result: Any) -> Any:
        if Agent.is_end_node(result) and amendments.are_pending(current.get()):
            await _tell_news(ctx)
        return result

    async def wrap_tool_execute(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: ToolDefinition, args: Any, handler: Any
    ) -> Any:
        return await tool_calls.execute(current_state.get(), call, tool_def, lambda: handler(args))

    async def handle_deferred_tool_calls(
        self, ctx: RunContext[Any], *, requests: DeferredToolRequests
    ) -> DeferredToolResults | None:
        """What the agent's own handlers left goes to a person: an approval wait at the call, or a question."""
        state = current_state.get()
        state.needing_approval.update(call.tool_call_id for call in requests.approvals)
        answers = {
            call.tool_call_id: await state.conversation.ctx.ask(
                f"What is the result of {call.tool_name} with {call.args_as_json_str()}?"
            )
            for call in requests.calls
        }
        return requests.build_results(approve_all=True, calls=answers)

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return toolset.visit_and_replace(self._journalled) if self.in_durable_context else toolset

    def _journalled(self, leaf: AbstractToolset[Any]) -> AbstractToolset[Any]:
        if not private.executes_tools(leaf):
            return leaf
        if isinstance(leaf, MCPToolset):
            servers, session = current_state.get().servers, toolsets.McpSession.of(current.get().ctx, leaf)
            id = leaf.id
            if id is None or servers.get(id, session) is not session:
                id = f"unnamed-{len(servers) + 1}"
            leaf, servers[id] = session.connection, session
            leaf.id = id
        elif isinstance(leaf, FunctionToolset):
            leaf = toolsets.observed_functions(leaf)
        elif isinstance(leaf, DynamicToolset):
            leaf = toolsets.observed_dynamic(current.get().ctx, leaf)
        if wrapped := self.with_durable_operations(leaf):
            return wrapped
        # Pydantic AI would run a toolset of any other class as agent code, again at each replay.
        return self._journalled(DynamicToolset(lambda _: leaf, per_run_step=False, id=leaf.id or leaf.label))


async def _tell_news(run: RunContext[Any]) -> None:
    for text in await amendments.news(current.get(), run.run_step):
        run.enqueue(text)


@dataclass
class _AddedToolsets(AbstractCapability[Any]):
    """Journals the toolsets that other capabilities add around the agent's own."""

    durability: Durability

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="outermost")

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        journalled = self.durability.get_wrapper_toolset(toolset)
        keeps_names = not self.durability.in_durable_context or current.get().begun_by_first_release
        return journalled if keeps_names else toolsets.LegalNames(journalled)
