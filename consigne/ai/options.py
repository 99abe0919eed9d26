"""The options of `register` and `run`, whatever the framework."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from consigne import Context, Effect, Tool
from consigne.ai.prices import Price
from consigne.ai.tool_names import legal_name
from consigne.engine.clock import Duration
from consigne.engine.input.call_limits import CallLimit
from consigne.engine.sdk.definitions import OWN_NAME


@dataclass(frozen=True)
class Handling:
    """For a tool in `effects=`, the options of `@app.tool`. The source defaults to the tool's name."""

    effect: Effect = Effect.EXTERNAL
    source: str | None = None
    timeout: Duration | None = None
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
        # Calls apply these options with `Tool.bound`, which checks nothing. So a real `Tool` checks and converts them
        # here. For example, it turns "READ" into `Effect.READ`, since the engine compares effects by identity.
        checked = Tool(lambda: None, name="the tool", **vars(self))
        object.__setattr__(self, "effect", checked.effect)
        object.__setattr__(self, "approval", checked.approval)
        object.__setattr__(self, "formerly", tuple(map(legal_name, checked.formerly)))

    def options(self, name: str) -> dict[str, Any]:
        """The keyword arguments of `Tool.bound` for the tool of that name."""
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
        for given in self.effects.values():
            if not isinstance(given, Handling):
                Effect(given)  # Raises for a misspelt effect, before any task calls the tool.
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

    @cached_property
    def safeguarded_tools(self) -> list[str]:
        """The names in `effects=` that have an `approval` or a `key`. No default makes up for losing one of those."""
        handlings = {name: given for name, given in self.effects.items() if isinstance(given, Handling)}
        return [name for name, handling in handlings.items() if handling.approval or handling.key]

    def has_entry_for(self, tool: str) -> bool:
        return legal_name(tool) in self._by_legal_name

    def handling(self, tool: str, default: Effect = Effect.EXTERNAL) -> Handling:
        given = self._by_legal_name.get(legal_name(tool), default)
        return given if isinstance(given, Handling) else _PLAIN_HANDLING[Effect(given)]

    def trusts(self, server: str) -> bool:
        trusted = self.trust_hints
        return trusted if isinstance(trusted, bool) else server in ([trusted] if isinstance(trusted, str) else trusted)
