"""The capability that makes a Pydantic AI run durable. It is added to the run, so the agent itself is unchanged."""

from dataclasses import dataclass
from typing import Any

from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults, RunContext, ToolDefinition
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.durable_exec import conversation_id_from_run_id
from pydantic_ai.mcp import MCPToolset
from pydantic_ai.messages import ModelResponse, ToolCallPart
from pydantic_ai.models import Model
from pydantic_ai.toolsets import AbstractToolset, DynamicToolset, FunctionToolset

from consigne.ai import amendments
from consigne.ai.conversation import current
from consigne.ai.pydantic_ai import model_calls, private, tool_calls, toolsets
from consigne.ai.pydantic_ai.backend import Backend
from consigne.ai.pydantic_ai.run_state import current_state


class Durability(private.InProcessDurability):
    def __init__(self, *, stream: bool, model: Model | str | None = None, has_other_capabilities: bool = True) -> None:
        super().__init__(name="agent", event_stream_handler=model_calls.stream_text if stream else None)
        self.run_model = model
        self._backend = Backend()
        self.has_other_capabilities = has_other_capabilities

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
        # Pydantic AI copies the run's context for each capability at each hook, so one more slows every turn.
        return [_AddedToolsets(self)] if self.has_other_capabilities else []

    def about_to_ask(self, model: Model) -> None:
        self._backend.model = model

    async def durable_sleep(self, seconds: float) -> None:
        ctx = current.get().ctx
        await ctx.sleep(await ctx.remember(f"delay {current.get().id}", lambda: seconds))  # It may be random.

    async def before_node_run(self, ctx: RunContext[Any], *, node: Any) -> Any:
        if Agent.is_model_request_node(node):
            await _add_briefing_and_amendments(ctx)
        elif Agent.is_call_tools_node(node) and node.model_response.tool_calls:
            await amendments.check_response(current.get(), ctx.run_step)
        return await super().before_node_run(ctx, node=node)

    async def after_node_run(self, ctx: RunContext[Any], *, node: Any, result: Any) -> Any:
        if Agent.is_end_node(result) and amendments.are_pending(current.get()):
            await _add_briefing_and_amendments(ctx)
        return result

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: Any, response: ModelResponse
    ) -> ModelResponse:
        """A recorded response may call a tool that has been renamed since."""
        renamed = current.get().options.renamed_tools
        for call in response.tool_calls if renamed else ():
            call.tool_name = renamed.get(call.tool_name, call.tool_name)
        return response

    async def wrap_tool_execute(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: ToolDefinition, args: Any, handler: Any
    ) -> Any:
        return await tool_calls.execute(current_state.get(), call, tool_def, lambda: handler(args))

    async def handle_deferred_tool_calls(
        self, ctx: RunContext[Any], *, requests: DeferredToolRequests
    ) -> DeferredToolResults | None:
        """A person gets the calls that the agent's own handlers did not resolve, as approvals or as questions."""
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
        # With other capabilities, `_AddedToolsets` renames the tools after those have added theirs.
        return self.journal_toolsets(toolset, with_legal_names=not self.has_other_capabilities)

    def journal_toolsets(self, toolset: AbstractToolset[Any], *, with_legal_names: bool) -> AbstractToolset[Any]:
        if not self.in_durable_context:
            return toolset
        journalled = toolset.visit_and_replace(self._journalled)
        # The responses that release 0.1.0 recorded call the tools by their original names.
        renames = with_legal_names and not current.get().begun_by_first_release
        return toolsets.LegalNames(journalled) if renames else journalled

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


async def _add_briefing_and_amendments(run: RunContext[Any]) -> None:
    for text in await amendments.take_updates(current.get(), run.run_step):
        run.enqueue(text)


@dataclass
class _AddedToolsets(AbstractCapability[Any]):
    """Journals the toolsets that other capabilities add around the agent's own."""

    durability: Durability

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="outermost")

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return self.durability.journal_toolsets(toolset, with_legal_names=True)
