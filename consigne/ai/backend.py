"""Sends each of Pydantic AI's durable operations to the journal."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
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
from pydantic_ai.durable_exec._operation_backend import in_durable_unit
from pydantic_ai.models import Model
from pydantic_ai.toolsets import AbstractToolset

from consigne import Effect
from consigne.ai import model_calls, tool_calls, units
from consigne.ai.conversation import current

_READS: dict[type, str] = {
    ToolsetGetToolsId: "list tools",
    ToolsetGetInstructionsId: "read instructions",
    ToolsetValidateToolArgumentsId: "check arguments",
}


@dataclass
class Backend(DurableOperationBackend[None]):
    servers: dict[str, AbstractToolset[Any]] = field(default_factory=dict)
    """The MCP toolsets, by id."""
    model: Model | None = None
    """The model whose operations are being bound."""

    def bind(self, operation: DurableOperation[Any, Any, Any]) -> Any:
        return _Bound(operation, self.servers, self.model)

    def config_for_tool(self, operation: Any, *, tool: object | None, tool_name: str) -> None:
        return None

    def registrations(self) -> Sequence[Callable[..., object]]:
        return ()


@dataclass
class _Bound:
    operation: DurableOperation[Any, Any, Any]
    servers: dict[str, AbstractToolset[Any]]
    model: Model | None

    async def __call__(self, params: Any, *, config: object | None = None) -> Any:
        id = self.operation.operation_id
        if isinstance(id, EventStreamHandlerId):
            return None  # Only a model's text is streamed, from inside its call.
        if in_durable_unit():
            return await self.operation.handler(params)  # The enclosing call records the whole.
        if isinstance(id, ToolsetGetInstructionsId):
            known = current.get().instructions
            if id.toolset_id not in known:
                known[id.toolset_id] = await self._journalled(params)
            return self.operation.result_codec.load(known[id.toolset_id])
        return self.operation.result_codec.load(await self._journalled(params))

    async def _journalled(self, params: Any) -> Any:
        conversation = current.get()
        id = self.operation.operation_id

        if isinstance(id, ModelRequestId | ModelCompactMessagesId):
            assert self.model is not None
            return await model_calls.request(conversation, self.operation, params, self.model)
        if isinstance(id, ToolsetCallToolId):
            return await tool_calls.call(conversation, id, self._work, params, self.servers.get(id.toolset_id))

        # Its parameters may hold the history, so it is known by where in the conversation it comes.
        run = params.run_context if hasattr(params, "run_context") else params.ctx
        place = {"conversation": conversation.id, "toolCall": run and run.tool_call_id}
        work = partial(self._work, params)
        if isinstance(id, CapabilityOperationId):
            name = f"{id.capability_id}.{id.operation}"
            return await units.call(conversation.ctx, work, place, **conversation.handling(name).options(name))
        name = _READS.get(type(id), "model upkeep")
        if isinstance(id, ToolsetGetToolsId | ToolsetGetInstructionsId):
            work = partial(_naming, id.toolset_id, work)
        return await units.call(conversation.ctx, work, place | asdict(id), name=name, effect=Effect.READ, source=None)

    async def _work(self, params: Any) -> Any:
        return self.operation.result_codec.dump(await self.operation.handler(params))


async def _naming(toolset: str | None, work: units.Body) -> Any:
    try:
        return await work()
    except Exception as error:
        raise ConnectionError(f"The tools of {toolset or 'a toolset'} are not available: {error}") from error
