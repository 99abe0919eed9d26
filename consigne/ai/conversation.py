"""One run of an LLM agent inside a task, whatever its framework."""

import secrets
from collections import Counter
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any

from consigne import Context, Effect, EffectUnknown
from consigne.ai import effect_names, history
from consigne.ai.briefing import briefing
from consigne.ai.messages import Message
from consigne.ai.options import Handling, Options
from consigne.ai.prices import ModelName, Price, is_listed
from consigne.engine import encoding


@dataclass
class Conversation:
    """The state of one run of an LLM agent. A replay builds the same state again from the journal."""

    ctx: Context
    id: str
    options: Options
    begun_by_first_release: bool = False
    """Release 0.1.0 recorded its start, so a replay has to build the history as that release did."""
    hears_task: bool = False
    """The model is given the task's request and briefing, because the caller gave no prompt."""
    is_chat_turn: bool = False
    """The conversation answers the chat message that started the task."""
    history: list[Message] = field(default_factory=list)
    """The chat's earlier turns, which the adapter puts before the prompt."""
    briefing: str = ""
    """What the model has yet to be told of the task."""
    requests: int = 0
    """How many model requests it has made, including those read from the journal."""
    instructions: str | None = None
    """The instructions of the latest request. A recorded prompt includes them only when they change."""
    response_is_new: bool = False
    """No earlier run has seen the model's latest response."""
    amendments_heard: int = 0
    last_step_updated: int | None = None
    """The latest step at which the model was given the briefing and any new amendments."""
    response_is_outdated: bool = False
    """An amendment came while the model was writing its latest response, so that response's calls are not made."""
    unknown_calls: dict[str, EffectUnknown] = field(default_factory=dict)
    """The calls whose effect the model was told is unknown, by id. It may ask to verify them."""
    hears_amendments: bool = True
    """False for a nested conversation: only the outer agent's model is told of amendments."""
    is_nested: bool = False
    priced_models: set[str] = field(default_factory=set)
    """The names of the outermost agent's models, which are those that `price=` was given for."""
    known_tools: set[str] = field(default_factory=set)
    """The tools and graph nodes that the run has come across, in this conversation or a nested one."""
    _nested: Counter[str] = field(default_factory=Counter)
    """How many conversations have been nested in this one, by the fingerprint of where they began."""

    def nested(self, name: str | None, **options: Any) -> "Conversation":
        """The conversation of another agent that this one's hook or tool runs, with any `options` changed.

        Its text is not streamed, and it hears no amendments. A replay knows it by `name`, and by the number of requests
        that this conversation had made.
        """
        place = encoding.fingerprint(self.id, self.requests, name)
        self._nested[place] += 1
        # The limits on requests are those of the outer agent's model.
        own = replace(self.options, stream=False, model_rate=None, model_concurrency=None, **options)
        id = f"{place}-{self._nested[place]}"
        return Conversation(
            self.ctx,
            id,
            own,
            hears_amendments=False,
            is_nested=True,
            priced_models=self.priced_models,
            known_tools=self.known_tools,
        )

    def handling(self, tool: str, default: Effect = Effect.EXTERNAL) -> Handling:
        """How to call a tool that is about to run. Raises if its name in `effects=` seems to be misspelt."""
        effect_names.check_before_call(self.options, self.known_tools, tool)
        return self.options.handling(tool, default)

    def price_of(self, model: ModelName) -> Price | None:
        """The price of this conversation's requests to the model. None stands for the list price."""
        return self.inherited_price_of(model) if self.is_nested else self.options.price

    def inherited_price_of(self, model: ModelName) -> Price | None:
        """A nested agent takes `price=` if it has the outer agent's model, or a model with no list price."""
        price = self.options.price
        return price if price and (model.name in self.priced_models or not is_listed(model)) else None


current: ContextVar[Conversation] = ContextVar("consigne_conversation")


async def begin(ctx: Context, agent_name: str | None, prompt: object, options: Options) -> Conversation:
    """Starts a conversation, or finds its id in the journal. A `prompt` of None stands for the task's request.

    A replay matches a conversation by its agent's name and its prompt, and by their order if those are the same.
    """
    first_message = ctx.request if prompt is None else prompt
    subject = encoding.fingerprint(agent_name, first_message)
    stored = await ctx.remember(f"conversation {subject}", lambda: {"id": secrets.token_hex(4)})
    old = isinstance(stored, str)  # Release 0.1.0 stored the bare id, and briefed the model whatever the prompt.
    conversation = Conversation(ctx, stored if old else stored["id"], options, old, hears_task=prompt is None)
    if prompt is None or old:
        conversation.briefing = briefing(ctx, first_message)
    if prompt is None and ctx.in_chat:
        conversation.is_chat_turn = True
        conversation.history = await history.earlier_messages(ctx, options.history_tokens)
    return conversation


def current_context() -> Context:
    """The task's context, for a tool that is agent code and is therefore replayed."""
    try:
        return current.get().ctx
    except LookupError:
        raise RuntimeError("This works only in an agent started by consigne.ai.register or consigne.ai.run.") from None
