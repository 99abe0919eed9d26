"""One run of an LLM agent inside a task, whatever its framework."""

import secrets
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from consigne import Context, Effect, EffectUnknown
from consigne.ai import history
from consigne.ai.briefing import briefing
from consigne.ai.messages import Message
from consigne.ai.prices import Price
from consigne.ai.tool_names import legal_name
from consigne.engine import encoding
from consigne.engine.clock import Duration
from consigne.engine.input.call_limits import CallLimit
from consigne.engine.sdk.definitions import OWN_NAME


@dataclass(frozen=True)
class Handling:
    """For a tool in `effects=`, the options of `@app.tool`. The source defaults to the tool's name."""

    effect: Effect = Effect.EXTERNAL
    source: str | None = None
    timeout: float | None = None
    retries: int | None = None
    probe: Any = None
    approval: Any = False
    key: Any = None
    settles_in: Duration | None = None
    rate: str | None = None
    concurrency: int | None = None
    formerly: Sequence[str] = ()
    """The tool's earlier names, by which the recorded responses of unfinished tasks may call it."""

    def __post_init__(self) -> None:
        CallLimit.of("the tool", rate=self.rate, concurrency=self.concurrency)
        names = [self.formerly] if isinstance(self.formerly, str) else self.formerly
        object.__setattr__(self, "formerly", tuple(map(legal_name, names)))

    def options(self, name: str) -> dict[str, Any]:
        options = {**vars(self), "name": name, "source": self.source or OWN_NAME}
        limit = CallLimit.of(name, rate=options.pop("rate"), concurrency=options.pop("concurrency"))
        return {**options, "limit": limit}


_PLAIN_HANDLING = {effect: Handling(effect) for effect in Effect}


@dataclass(frozen=True)
class Options:
    """The options of `register` and `run` that every framework has."""

    stream: bool = True
    effects: Mapping[str, Effect | Handling] = field(default_factory=dict)
    """How each tool is called, by the name that the model sees, including any prefix."""
    trust_hints: bool | Collection[str] = False
    """The MCP servers whose annotations may decide an effect."""
    price: Price | None = None
    max_requests: int | None = 500
    """A task with no limits waits for a person each time it has made this many more requests. None turns that off."""
    model_rate: str | None = None
    """Such as "500/min". It holds across all workers, and all agents that use a model of the same name share it."""
    model_concurrency: int | None = None
    history_tokens: int = 20_000
    """How much of a chat's earlier turns the model is given."""
    deps_factory: Callable[[Context], Any] | None = None
    """Builds the agent's dependencies for a task. It may do I/O, and every replay calls it again."""

    def __post_init__(self) -> None:
        CallLimit.of("the model", rate=self.model_rate, concurrency=self.model_concurrency)
        if self.max_requests is not None and self.max_requests < 1:
            raise ValueError(f"max_requests is at least 1, or None; got {self.max_requests!r}.")
        if self.history_tokens < 0:
            raise ValueError(f"history_tokens is at least 0; got {self.history_tokens!r}.")

    @cached_property
    def _by_legal_name(self) -> dict[str, Effect | Handling]:
        return {legal_name(name): given for name, given in self.effects.items()}

    @cached_property
    def renamed_tools(self) -> dict[str, str]:
        """The present name of each tool that has been renamed, by its former name."""
        handlings = {name: given for name, given in self._by_legal_name.items() if isinstance(given, Handling)}
        return {former: name for name, handling in handlings.items() for former in handling.formerly}

    def handling(self, tool: str, default: Effect = Effect.EXTERNAL) -> Handling:
        given = self._by_legal_name.get(legal_name(tool), default)
        return given if isinstance(given, Handling) else _PLAIN_HANDLING[Effect(given)]

    def trusts(self, server: str) -> bool:
        trusted = self.trust_hints
        return trusted if isinstance(trusted, bool) else server in ([trusted] if isinstance(trusted, str) else trusted)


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
    _nested: Counter[str] = field(default_factory=Counter)
    """How many conversations have been nested in this one, by their place."""

    def nested(self, name: str | None, **options: Any) -> "Conversation":
        """The conversation of another agent that this one's hook or tool runs, with any `options` changed.

        Its text is not streamed, and it hears no amendments. A replay knows it by `name`, and by the number of requests
        that this conversation had made.
        """
        place = encoding.fingerprint(self.id, self.requests, name)
        self._nested[place] += 1
        # The limits on requests are those of the outer agent's model.
        own = replace(self.options, stream=False, model_rate=None, model_concurrency=None, **options)
        return Conversation(self.ctx, f"{place}-{self._nested[place]}", own, hears_amendments=False)


current: ContextVar[Conversation] = ContextVar("consigne_conversation")


async def begin(ctx: Context, agent_name: str | None, prompt: object, options: Options) -> Conversation:
    """Starts a conversation, or finds its id in the journal. A `prompt` of None stands for the task's request.

    A replay matches a conversation by its agent's name and its prompt, and by their order if those are the same.
    """
    heard = ctx.request if prompt is None else prompt
    subject = encoding.fingerprint(agent_name, heard)
    stored = await ctx.remember(f"conversation {subject}", lambda: {"id": secrets.token_hex(4)})
    old = isinstance(stored, str)  # Release 0.1.0 stored the bare id, and briefed the model whatever the prompt.
    conversation = Conversation(ctx, stored if old else stored["id"], options, old, hears_task=prompt is None)
    if prompt is None or old:
        conversation.briefing = briefing(ctx, heard)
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
