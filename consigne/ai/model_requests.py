"""Each model request is a READ call, with retries, a price and a place in the budget.

The journal holds the response and the request's number, never the history, which a replay builds again.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from decimal import Decimal
from enum import Enum, auto
from itertools import takewhile
from typing import Any

from consigne import Effect, Rejected, current_call
from consigne.ai import prices, steps
from consigne.ai.conversation import Conversation
from consigne.ai.messages import Message, tokens_in
from consigne.ai.model_errors import AnswerCutOff, ModelFailed, ModelUnavailable
from consigne.ai.prices import ModelName, Usage
from consigne.engine.input.call_limits import CallLimit
from consigne.engine.sdk.current_call import PromptMessage

RETRIES = 10
RETRIES_BEFORE_FALLBACK = 1
EXPECTED_OUTPUT_TOKENS = 1_000

_SHOWN_CHARACTERS = 20_000
_ALWAYS_ALLOWED = ("tool_search", "memory", "computer", "custom", "function")
"""Kinds of provider tool that only find or call the agent's own tools, so a contract's sources do not limit them."""
_CALL = "model"
_PHASE = "model request"

usage_is_recorded: ContextVar[bool] = ContextVar("consigne_model_usage", default=False)
"""True in a call that already streams its models' text and records their usage. `http_client` then does neither."""


class Ending(Enum):
    """How a response ended."""

    COMPLETE = auto()
    TOKEN_LIMIT = auto()
    CONTENT_FILTER = auto()
    INCOMPLETE = auto()
    """The provider says that it is unfinished, for a reason of its own."""
    MISSING = auto()
    """The stream stopped without a finish reason, as when a proxy closes it."""

    @classmethod
    def of(cls, finish_reason: str | None) -> "Ending":
        """Reads the finish reason, stop reason or status of OpenAI's, Anthropic's and Google's APIs."""
        return _ENDINGS.get(finish_reason.lower(), cls.COMPLETE) if finish_reason else cls.MISSING


_ENDINGS = {
    **dict.fromkeys(("length", "max_tokens", "max_output_tokens", "model_context_window_exceeded"), Ending.TOKEN_LIMIT),
    **dict.fromkeys(("content_filter", "refusal", "safety"), Ending.CONTENT_FILTER),
    "incomplete": Ending.INCOMPLETE,
}
_CUT_OFF = {
    Ending.TOKEN_LIMIT: "at the limit on its length. Raise max_tokens or ask for less, then retry the task.",
    Ending.CONTENT_FILTER: "by the provider's content filter. Reword the request, or retry the task.",
    Ending.INCOMPLETE: "by the provider, which marked it incomplete. Retry the task.",
}


@dataclass
class Reply:
    """A model's response to one try of a request, and what it used."""

    result: Any
    """The response as JSON values, for the journal."""
    ending: Ending = Ending.COMPLETE
    usage: Usage | None = None
    """None if the provider reported none. It is then estimated."""
    output: str = ""
    """All that the model wrote, including its calls' arguments. It is needed only to estimate missing usage."""
    model: ModelName | None = None
    """The model that answered, if the response names it."""
    cost: Decimal | None = None
    """The cost according to the provider or the framework. It is ignored if the agent has a `price=`."""


class ModelRequest(ABC):
    """One request, as an adapter describes it. A replay calls none of these methods."""

    models: Sequence[ModelName]
    """The model that is asked, then any that the framework may fall back on within this request."""
    max_output_tokens: int | None = None
    instructions: str | None = None
    retries: int = RETRIES

    @abstractmethod
    def input_tokens(self) -> int:
        """An estimate. It is asked for only under a limit, or if the provider reports no usage."""

    @abstractmethod
    def new_messages(self) -> Sequence[Message]:
        """For admins to see: the messages after the model's last answer or, in a first request, all of them."""

    @abstractmethod
    async def send(self) -> Reply:
        """Sends it once, on the host loop, with the client's own retries off.

        Text goes to a `TextStream` as it arrives. A failure is raised as `model_errors.failure(...)`; any
        other exception is retried.
        """


class MessagesRequest(ModelRequest):
    """A request whose adapter can give its whole history as the core's messages."""

    @abstractmethod
    def messages(self) -> Iterator[Message]:
        """Newest first, so that finding the new ones does not convert them all."""

    def input_tokens(self) -> int:
        return tokens_in(self.instructions or "") + sum(message.tokens for message in self.messages())

    def new_messages(self) -> Sequence[Message]:
        return list(takewhile(lambda message: message.role != "assistant", self.messages()))[::-1]


async def request(conversation: Conversation, asked: ModelRequest) -> Any:
    """The `result` of the reply, from the journal if it is there. Raises `ModelFailed`."""
    ctx, options = conversation.ctx, conversation.options
    conversation.requests += 1
    instructions = asked.instructions if asked.instructions != conversation.instructions else None
    conversation.instructions = asked.instructions
    arguments = _arguments(conversation, conversation.requests)
    limit = CallLimit.of(f"model {asked.models[0]}", rate=options.model_rate, concurrency=options.model_concurrency)
    recorded = steps.is_recorded(ctx, _CALL, arguments)

    async def send() -> Any:
        if ctx.cost_limited and _highest_cost(conversation, asked, Usage()) is None:
            raise _unpriced(asked.models[0])
        added = [Message("system", instructions), *asked.new_messages()] if instructions else asked.new_messages()
        current_call().record_prompt([_shown(message) for message in added])
        usage_is_recorded.set(True)
        reply = await asked.send()
        priced = record_usage(conversation, asked, reply)
        model = reply.model or asked.models[0]
        check_ending(reply, model.name)
        if not priced and ctx.cost_limited:
            raise _unpriced(model)
        return reply.result

    def reservation() -> tuple[int, Decimal]:
        most = min(asked.max_output_tokens or EXPECTED_OUTPUT_TOKENS, EXPECTED_OUTPUT_TOKENS)
        expected = Usage(asked.input_tokens(), most)
        return expected.tokens, _highest_cost(conversation, asked, expected) or Decimal()

    try:
        await steps.count_request(ctx, arguments, options.max_requests, recorded=recorded)
        async with steps.phase_if_limited(ctx, _PHASE, reservation, recorded=recorded):
            result = await steps.call(
                ctx, send, arguments, name=_CALL, effect=Effect.READ, source=None, retries=asked.retries, limit=limit
            )
            steps.note_response(ctx)
            conversation.response_is_new = not ctx.replaying
            return result
    except ModelFailed:
        raise
    except Rejected as rejection:  # A timeout, an error that the adapter did not foresee, or one that 0.1.0 recorded.
        failed = ModelFailed(str(rejection), rejection.retry_after)
        failed.step_id = rejection.step_id
        raise failed from None


def check_ending(reply: Reply, model: str) -> None:
    """Raises unless the model finished its answer, so that half an answer is never taken for a whole one."""
    if reply.ending is Ending.MISSING:
        raise ModelUnavailable(f"The reply of {model} stopped short.")
    if reply.ending is not Ending.COMPLETE:
        raise AnswerCutOff(f"The answer of {model} was cut off {_CUT_OFF[reply.ending]}")


def may_offer(kind: str, sources: Sequence[str] | None) -> bool:
    """Whether the contract's `sources` allow a tool that the provider runs, such as `web_search`.

    Raises for an MCP server, whose tools could have effects that the journal would never see.
    """
    if kind == "mcp":
        raise ModelFailed("An MCP server that the provider calls cannot be journalled. Connect to it from the agent.")
    return sources is None or kind.startswith((*sources, *_ALWAYS_ALLOWED))


def next_is_recorded(conversation: Conversation) -> bool:
    """Whether an earlier run started the conversation's next request."""
    return steps.is_recorded(conversation.ctx, _CALL, _arguments(conversation, conversation.requests + 1))


def record_usage(conversation: Conversation, asked: ModelRequest, reply: Reply) -> bool:
    """Adds the reply's tokens and cost to the task, and returns whether the cost is known.

    `request` does this for the reply that `send` returns. An adapter calls it for any other, such as a broken stream.
    """
    model = reply.model or asked.models[0]
    price = conversation.price_of(model)
    usage = reply.usage or Usage(asked.input_tokens(), tokens_in(reply.output))
    cost = reply.cost if price is None and reply.cost is not None else prices.cost(model, usage, price)
    current_call().record_usage(usage.tokens, cost or 0, model=str(model), estimated=reply.usage is None)
    return cost is not None


def _arguments(conversation: Conversation, turn: int) -> dict[str, Any]:
    return {"conversation": conversation.id, "turn": turn}


def _shown(message: Message) -> PromptMessage:
    text = "\n".join([message.text, *(f"{call.name}({call.arguments})" for call in message.calls)])
    if len(text) > _SHOWN_CHARACTERS:
        text = f"{text[:_SHOWN_CHARACTERS]}\n[{len(text) - _SHOWN_CHARACTERS:,} more characters]"
    return {"role": message.role, "text": text, "tool": message.tool or None}


def _highest_cost(conversation: Conversation, asked: ModelRequest, usage: Usage) -> Decimal | None:
    """The most that `usage` would cost, whichever model answers. None if any of their prices is unknown."""
    quotes = [prices.cost(model, usage, conversation.price_of(model)) for model in asked.models]
    return None if None in quotes else max(each or Decimal() for each in quotes)


def _unpriced(model: ModelName) -> ModelFailed:
    return ModelFailed(
        f"The task has a cost limit, but the price of {model.name} is unknown. Give it with "
        "price=Price(input, output), or for the assistant with CONSIGNE_MODEL_PRICE, or remove the limit. "
        "Then retry the task."
    )
