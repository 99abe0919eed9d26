"""Sends each of Pydantic AI's durable operations to the journal."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

from pydantic_ai.durable_exec import (
    CapabilityOperationId,
    DurableOperation,
    DurableOperationBackend,
    EventStreamHandlerId,
    ModelCompactMessagesId,
    ModelRequestId,
    ToolsetCallToolId,
    ToolsetGetInstructionsId,
    ToolsetGetToolsId,
    ToolsetValidateToolArgumentsId,
)
from pydantic_ai.models import Model

from consigne import Effect
from consigne.ai import host_functions, model_requests, steps
from consigne.ai.pydantic_ai import model_calls, tool_calls
from consigne.ai.pydantic_ai.run_state import current_state
from consigne.ai.pydantic_ai.units import DurableUnit, inside_call
from consigne.ai.sessions import Session

_NAMES_OF_READS: dict[type, str] = {
    ToolsetGetToolsId: "list tools",
    ToolsetGetInstructionsId: "read instructions",
    ToolsetValidateToolArgumentsId: "check arguments",
}


@dataclass
class Backend(DurableOperationBackend[None]):
    model: Model | None = None
    """The model whose operations are being bound."""

    def bind(self, operation: DurableOperation[Any, Any, Any]) -> Any:
        return _JournalledOperation(operation, self.model)

    def config_for_tool(self, operation: Any, *, tool: object | None, tool_name: str) -> None:
        return None

    def registrations(self) -> Sequence[Callable[..., object]]:
        return ()


@dataclass
class _JournalledOperation:
    operation: DurableOperation[Any, Any, Any]
    model: Model | None

    async def __call__(self, params: Any, *, config: object | None = None) -> Any:
        id = self.operation.operation_id
        if isinstance(id, EventStreamHandlerId):
            return None  # Only a model's text is streamed, from inside its call.
        if inside_call.get():
            return await self.operation.handler(params)  # The enclosing call records its own result.
        if isinstance(id, ToolsetGetInstructionsId):
            known = current_state.get().instructions
            if id.toolset_id not in known:
                known[id.toolset_id] = await self._journalled(params)
            return self.operation.result_codec.load(known[id.toolset_id])
        # A function on the host loop, such as instructions, may call a capability's durable operation.
        own = isinstance(id, CapabilityOperationId)
        journalled = host_functions.as_agent_code(self._journalled) if own else self._journalled
        return self.operation.result_codec.load(await journalled(params))

    async def _journalled(self, params: Any) -> Any:
        state = current_state.get()
        conversation, id = state.conversation, self.operation.operation_id

        if isinstance(id, ModelRequestId | ModelCompactMessagesId):
            assert self.model is not None
            state.response_was_recorded = model_requests.next_is_recorded(conversation)
            return await model_calls.request(conversation, self.operation, params, self.model)
        if isinstance(id, ToolsetCallToolId):
            return await tool_calls.call(state, id, self._work, params, state.servers.get(id.toolset_id))

        # The parameters may hold the whole history, so a replay matches this call by its place in the conversation.
        run = params.run_context if hasattr(params, "run_context") else params.ctx
        place = {"conversation": conversation.id, "toolCall": run and run.tool_call_id}
        work = partial(self._work, params)
        if isinstance(id, CapabilityOperationId):
            name = f"{id.capability_id}.{id.operation}"
            options = conversation.handling(name).options(name)
        else:
            place |= asdict(id)
            options = {"name": _NAMES_OF_READS.get(type(id), "model upkeep"), "effect": Effect.READ, "source": None}
        if isinstance(id, ToolsetGetToolsId | ToolsetGetInstructionsId):
            work = partial(_read_toolset, id.toolset_id, state.servers.get(id.toolset_id or ""), work)
        with DurableUnit() as unit:
            return await steps.call(conversation.ctx, partial(unit.run, work), place, **options)

    async def _work(self, params: Any) -> Any:
        return self.operation.result_codec.dump(await self.operation.handler(params))


async def _read_toolset(toolset: str | None, session: Session | None, work: steps.Body) -> Any:
    try:
        async with session or nullcontext():
            return await work()
    except Exception as error:
        if session:
            session.close()
        raise ConnectionError(f"The tools of {toolset or 'a toolset'} are not available: {error}") from error
