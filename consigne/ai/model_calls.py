"""Each model request is a READ call in a phase of its own.

The journal holds the response and the request's number, never the history, which a replay builds again.
"""

from collections.abc import AsyncIterable
from dataclasses import replace
from typing import Any

from pydantic_ai import MCPServerTool, ModelSettings, RunContext
from pydantic_ai._token_estimate import estimate_context_tokens
from pydantic_ai.capabilities import TRANSIENT_MODEL_ERRORS, ModelFallback
from pydantic_ai.capabilities.abstract import leaf_capabilities
from pydantic_ai.durable_exec import DurableOperation, ModelCompactMessagesParams, ModelRequestParams
from pydantic_ai.durable_exec._utils import streamed_before_failing
from pydantic_ai.exceptions import (
    FallbackExceptionGroup,
    ModelAPIError,
    ModelAuthenticationError,
    ModelHTTPError,
    ModelRequestTimeout,
)
from pydantic_ai.messages import (
    AgentStreamEvent,
    ModelResponse,
    PartDeltaEvent,
    PartStartEvent,
    TextPart,
    TextPartDelta,
)
from pydantic_ai.models import Model
from pydantic_ai.usage import RequestUsage

from consigne import Contract, Effect, Rejected, current_call
from consigne.ai import prices, units
from consigne.ai.conversation import Conversation

RETRIES = 10
RETRIES_BEFORE_FALLBACK = 1
EXPECTED_OUTPUT_TOKENS = 1_000
_NOT_SOURCES = ("tool_search", "memory", "computer")
"""Native tools that only find or call the agent's own."""


class ModelCallFailed(ModelAPIError):
    """A recorded failure, in the form that Pydantic AI's fallbacks and hooks handle. Its cause is the `Rejected`."""


async def request(
    conversation: Conversation,
    operation: DurableOperation[Any, Any, Any],
    params: ModelRequestParams | ModelCompactMessagesParams,
    model: Model,
) -> Any:
    ctx = conversation.ctx
    expected = _expected_usage(params)
    quote = prices.quote(model, expected, conversation.price)

    async def body() -> Any:
        if quote is None and ctx.cost_limited:
            raise _unpriced(model.model_name)
        sent = _as_sent(params, ctx.contract) if isinstance(params, ModelRequestParams) else params
        try:
            result = await operation.handler(sent)
        except Exception as error:
            if partial := streamed_before_failing(error):
                await _record_usage(conversation, partial)
            if (verdict := _verdict(error, model.model_name)) is None:
                raise
            raise verdict from error
        response = result if isinstance(result, ModelResponse) else result.response
        priced = await _record_usage(conversation, response)
        if _stopped_short(response):
            raise ConnectionError(f"The reply of {model.model_name} stopped short.")
        if not priced and ctx.cost_limited:
            raise _unpriced(response.model_name or model.model_name)
        return operation.result_codec.dump(result)

    conversation.requests += 1
    arguments = {"conversation": conversation.id, "turn": conversation.requests}
    retries = RETRIES_BEFORE_FALLBACK if _falls_back(params.run_context) else RETRIES
    try:
        async with ctx.phase("model request", tokens=expected.total_tokens, cost=quote or 0):
            return await units.call(
                ctx, body, arguments, name="model", effect=Effect.READ, source=None, retries=retries
            )
    except Rejected as rejection:
        raise ModelCallFailed(model.model_name, str(rejection)) from rejection


async def stream_text(_: RunContext[Any], events: AsyncIterable[AgentStreamEvent]) -> None:
    async for event in events:
        match event:
            case PartStartEvent(part=TextPart(content=text)) | PartDeltaEvent(delta=TextPartDelta(content_delta=text)):
                if text:
                    await current_call().stream(text)


def _as_sent(params: ModelRequestParams, contract: Contract) -> ModelRequestParams:
    """Tools that the provider runs are part of the request, so they may have no effect, and the contract binds them."""
    offered = params.model_request_parameters
    if any(isinstance(tool, MCPServerTool) for tool in offered.native_tools):
        raise Rejected("An MCP server that the provider calls cannot be journalled. Give the agent an MCPToolset.")
    if contract.sources is not None:
        allowed = {*contract.sources, *_NOT_SOURCES}
        offered = replace(offered, native_tools=[tool for tool in offered.native_tools if tool.kind in allowed])
    # The engine retries in place of the provider's client: there, a long delay shows as a wait and holds no worker.
    settings: ModelSettings = {"max_retries": 0, **(params.model_settings or {})}
    return replace(params, model_settings=settings, model_request_parameters=offered)


def _expected_usage(params: ModelRequestParams | ModelCompactMessagesParams) -> RequestUsage:
    asked = params if isinstance(params, ModelRequestParams) else params.request_context
    most = (asked.model_settings or {}).get("max_tokens") or EXPECTED_OUTPUT_TOKENS
    return RequestUsage(
        input_tokens=estimate_context_tokens(asked.messages, model_request_parameters=asked.model_request_parameters),
        output_tokens=min(most, EXPECTED_OUTPUT_TOKENS),
    )


async def _record_usage(conversation: Conversation, response: ModelResponse) -> bool:
    """Returns whether the cost is known."""
    cost = prices.cost(response, conversation.price)
    await current_call().record_usage(tokens=response.usage.total_tokens, cost=cost or 0)
    return cost is not None


def _stopped_short(response: ModelResponse) -> bool:
    """A proxy can end a stream cleanly in mid-answer. Pydantic AI then assumes a finish reason that never came."""
    unfinished = response.provider_url is not None and "finish_reason" not in (response.provider_details or {})
    return response.state == "incomplete" or (unfinished and response.usage.unmeasured_requests > 0)


def _verdict(error: Exception, model: str) -> Rejected | None:
    """None for an error that waiting may fix and that names no delay: the engine backs off."""
    if isinstance(error, FallbackExceptionGroup):
        verdicts = [_verdict(each, model) for each in error.exceptions]
        if any(verdict is None or verdict.retry_after is not None for verdict in verdicts):
            return None
        return Rejected(" ".join(map(str, verdicts)))
    if isinstance(error, ModelAPIError) and isinstance(error, (*TRANSIENT_MODEL_ERRORS, ModelRequestTimeout)):
        return None if error.retry_after is None else Rejected(str(error), retry_after=error.retry_after)
    if isinstance(error, ModelAuthenticationError):
        return Rejected(f"The provider of {model} refused the API key. Correct it, then retry the task. ({error})")
    if isinstance(error, ModelHTTPError) and error.status_code == 404:
        hint = "Check its name. For an OpenAI-compatible server without the Responses API, use openai-chat:NAME."
        return Rejected(f"The provider did not find {model}. {hint} ({error})")
    return Rejected(f"The request to {model} failed: {error}")


def _unpriced(model: str) -> Rejected:
    return Rejected(
        f"The task has a cost limit, but the price of {model} is unknown. Give it with price=Price(input, output), "
        "or for the assistant with CONSIGNE_MODEL_PRICE, or remove the limit. Then retry the task."
    )


def _falls_back(run: RunContext[Any]) -> bool:
    root = run.root_capability
    return root is not None and any(isinstance(each, ModelFallback) for each in leaf_capabilities(root))
