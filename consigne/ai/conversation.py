"""One run of a Pydantic AI agent inside a task."""

from collections.abc import Collection, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from consigne import Context, Effect, EffectUnknown
from consigne.ai.prices import Price
from consigne.engine.clock import Duration


@dataclass(frozen=True)
class Handling:
    """For a tool in `effects=`, the options of `@app.tool`. The source defaults to the tool's name."""

    effect: Effect = Effect.EXTERNAL
    source: str | None = None
    timeout: float | None = None
    retries: int | None = None
    probe: Any = None
    approval: bool = False
    key: Any = None
    settles_in: Duration | None = None

    def options(self, name: str) -> dict[str, Any]:
        return {**vars(self), "name": name, "source": self.source or name}


@dataclass
class Conversation:
    """A replay builds the same one again, from the journal."""

    ctx: Context
    id: str
    effects: Mapping[str, Effect | Handling] = field(default_factory=dict)
    trust_hints: bool | Collection[str] = False
    price: Price | None = None
    briefing: str = ""
    """What the model has yet to be told of the task."""
    requests: int = 0
    amendments_told: int = 0
    told_after: int | None = None
    """The step after which the model was last brought up to date."""
    outdated: bool = False
    """An amendment came after the request that the model's latest response answers."""
    needing_approval: set[str] = field(default_factory=set)
    """The model's ids for calls that the agent's own code wants approved."""
    instructions: dict[str, Any] = field(default_factory=dict)
    """Those of each MCP server, which are read once."""
    doubts: dict[str, EffectUnknown] = field(default_factory=dict)
    """By call id, for the model to verify."""

    def handling(self, tool: str, default: Effect = Effect.EXTERNAL) -> Handling:
        given = self.effects.get(tool, default)
        return given if isinstance(given, Handling) else Handling(Effect(given))

    def trusts(self, server: str) -> bool:
        trusted = self.trust_hints
        return trusted if isinstance(trusted, bool) else server in ([trusted] if isinstance(trusted, str) else trusted)


current: ContextVar[Conversation] = ContextVar("consigne_conversation")


def current_context() -> Context:
    """The task's context, for a tool declared `durable=False`. Such a tool is agent code: it is replayed."""
    try:
        return current.get().ctx
    except LookupError:
        raise RuntimeError("This works only in an agent started by consigne.ai.register or consigne.ai.run.") from None
