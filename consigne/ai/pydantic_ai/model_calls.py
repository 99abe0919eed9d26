"""Makes each model request of a Pydantic AI agent a journalled call."""

from collections.abc import AsyncIterable, Iterator
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from typing import Any

from pydantic_ai import MCPServerTool, ModelSettings, RunContext
from pydantic_ai.capabilities import ModelFallback
from pydantic_ai.capabilities.abstract import leaf_capabilities
from pydantic_ai.durable_exec import DurableOperation, ModelCompactMessagesParams, ModelRequestParams
from pydantic_ai.messages import (
    AgentStreamEvent,
    ModelResponse,
    PartDeltaEvent,
    PartStartEvent,
    TextPart,
    TextPartDelta,
)
from pydantic_ai.models import Model
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.wrapper import WrapperModel

from consigne import Contract, current_call
from consigne.ai import model_requests
from consigne.ai.conversation import Conversation
from consigne.ai.messages import Message
from consigne.ai.model_errors import ModelFailed
from consigne.ai.model_requests import Ending, ModelRequest, Reply
from consigne.ai.prices import ModelName, Usage
from consigne.ai.pydantic_ai import messages, model_errors, private
from consigne.ai.pydantic_ai.units import DurableUnit
from consigne.ai.streaming import TextStream

_Params = ModelRequestParams | ModelCompactMessagesParams


async def request(
    conversation: Conversation, operation: DurableOperation[Any, Any, Any], params: _Params, model: Model
) -> Any:
    try:
        with DurableUnit() as unit:
            return await model_requests.request(conversation, _Request(conversation, operation, params, model, unit))
    except ModelFailed as failed:
        raise model_errors.from_journal(failed, model.model_name) from failed


async def stream_text(_: RunContext[Any], events: AsyncIterable[AgentStreamEvent]) -> None:
    with TextStream(current_call()) as stream:
        async for event in events:
            if isinstance(event, PartDeltaEvent) and isinstance(event.delta, TextPartDelta):
                stream.add(event.delta.content_delta)
            elif isinstance(event, PartStartEvent) and isinstance(event.part, TextPart):
                stream.add(event.part.content)


class _Request(ModelRequest):
    def __init__(
        self,
        conversation: Conversation,
        operation: DurableOperation[Any, Any, Any],
        params: _Params,
        model: Model,
        unit: DurableUnit,
    ) -> None:
        self._conversation, self._operation, self._params, self._unit = conversation, operation, params, unit
        self._asked = asked = params if isinstance(params, ModelRequestParams) else params.request_context
        self._is_first = not (conversation.requests or conversation.history)
        self._model = model
        self.models = [ModelName(each.model_name, each.system, each.base_url) for each in _underlying_models(model)]
        self.max_output_tokens = (asked.model_settings or {}).get("max_tokens")
        self.instructions = getattr(asked.messages[-1], "instructions", None) if asked.messages else None
        if _falls_back(params.run_context):
            self.retries = model_requests.RETRIES_BEFORE_FALLBACK

    def input_tokens(self) -> int:
        asked = self._asked
        return private.estimate_context_tokens(asked.messages, model_request_parameters=asked.model_request_parameters)

    def new_messages(self) -> list[Message]:
        sent = self._asked.messages
        start = 0 if self._is_first else len(sent)
        while start and not isinstance(sent[start - 1], ModelResponse):
            start -= 1
        return list(messages.to_core(sent[start:]))

    async def send(self) -> Reply:
        params, conversation = self._params, self._conversation
        sent = _as_sent(params, conversation.ctx.contract) if isinstance(params, ModelRequestParams) else params
        try:
            result = await self._unit.run(self._operation.handler, sent)
        except Exception as error:
            if partial := private.streamed_before_failing(error):
                model_requests.record_usage(conversation, self, self._reply(partial))
            raise model_errors.for_journal(error, self.models[0].name) from error
        reply = self._reply(result if isinstance(result, ModelResponse) else result.response)
        reply.result = self._operation.result_codec.dump(result)
        return reply

    def _reply(self, response: ModelResponse) -> Reply:
        used, streamed = response.usage, getattr(self._operation.operation_id, "streaming", False)
        reply = Reply(None, _ending(response, self._model, streamed))
        if response.model_name:
            provider = response.provider_name or self.models[0].provider
            reply.model = ModelName(response.model_name, provider, response.provider_url)
        if used.unmeasured_requests or not used.total_tokens:
            reply.output = "".join([response.text or "", *(call.args_as_json_str() for call in response.tool_calls)])
        else:
            reply.usage = Usage(used.input_tokens, used.output_tokens, used.cache_read_tokens, used.cache_write_tokens)
            reply.cost = _cost(response)
        return reply


def _cost(response: ModelResponse) -> Decimal | None:
    """The cost by Pydantic AI's reckoning, which unlike ours covers audio, searches and service tiers.

    It is stored in the response, so that Pydantic AI does not work it out again, now or in a replay.
    """
    if response.usage.cost is None and response.provider_name:
        with suppress(LookupError, ValueError):
            response.usage.cost = response.cost().total_price
    return response.usage.cost


def _ending(response: ModelResponse, model: Model, streamed: bool) -> Ending:
    given = (response.provider_details or {}).get("finish_reason")
    if response.finish_reason in ("length", "content_filter"):
        return Ending.of(response.finish_reason)
    if given:
        return Ending.of(str(given))
    if response.state == "incomplete":
        return Ending.MISSING
    if not streamed or response.provider_url is None or response.state == "suspended":
        return Ending.COMPLETE
    # A proxy can end a stream cleanly in mid-answer. For chat completions, Pydantic AI then assumes a finish reason.
    assumed = any(
        kind.__name__ == "OpenAIChatModel" for each in _underlying_models(model) for kind in type(each).__mro__
    )
    return Ending.MISSING if assumed or response.finish_reason is None else Ending.COMPLETE


def _underlying_models(model: Model) -> Iterator[Model]:
    """The models inside any wrappers and fallbacks, in the order in which they are tried."""
    if isinstance(model, FallbackModel):
        for member in model.models:
            yield from _underlying_models(member)
    elif isinstance(model, WrapperModel):
        yield from _underlying_models(model.wrapped)
    else:
        yield model


def _as_sent(params: ModelRequestParams, contract: Contract) -> ModelRequestParams:
    """The request without the provider-run tools that the contract does not allow, and with no retries of its own."""
    offered = params.model_request_parameters
    if any(isinstance(tool, MCPServerTool) for tool in offered.native_tools):
        raise ModelFailed("An MCP server that the provider calls cannot be journalled. Give the agent an MCPToolset.")
    if contract.sources is not None:
        allowed = [tool for tool in offered.native_tools if model_requests.may_offer(tool.kind, contract.sources)]
        offered = replace(offered, native_tools=allowed)
    # The engine retries in place of the provider's client: there, a long delay shows as a wait and holds no worker.
    settings: ModelSettings = {"max_retries": 0, **(params.model_settings or {})}
    return replace(params, model_settings=settings, model_request_parameters=offered)


def _falls_back(run: RunContext[Any]) -> bool:
    root = run.root_capability
    return root is not None and any(isinstance(each, ModelFallback) for each in leaf_capabilities(root))
