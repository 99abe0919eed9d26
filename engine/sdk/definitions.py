"""Tools, agents and transports, as users declare them."""

import copy
import inspect
import math
from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Generic, ParamSpec, Self, TypeAlias, TypeVar

from consigne.engine.catalog import agent_id, transport_id
from consigne.engine.clock import Duration, seconds_of
from consigne.engine.encoding import Codec
from consigne.engine.errors import invalid
from consigne.engine.input.addressees import checked_addressee
from consigne.engine.input.call_limits import CallLimit
from consigne.engine.input.lists import as_tuple
from consigne.engine.replay.pace import Pace
from consigne.engine.sdk.signature import Signature, doc_of, name_of
from consigne.models import Agent, Transport
from consigne.models.deployment import AgentVersion
from consigne.models.values import Callers, Ceilings, Effect

P = ParamSpec("P")
R = TypeVar("R")

ApprovalRule: TypeAlias = bool | str | Callable[..., bool | str | None]
"""Whether a call needs approval, or whose: directly, or as a function of the call's arguments."""

OWN_NAME: Any = object()
"""The default `source` of a tool: contracts then allow the tool by its own name."""
DEFAULT_RETRIES = 3
_SETTINGS = {"name", "effect", "timeout", "retries", "probe", "approval", "key", "settles_in", "chosen_by_model"}
_SETTINGS |= {"parameters_schema", "formerly", "limit"}


@dataclass(frozen=True)
class Verification:
    """Whether a call took effect and, if it did, the result that it would have returned."""

    happened: bool
    result: Any = None


@dataclass(frozen=True)
class Probe:
    """A tool's probe function, with the tool's settings that are needed to ask it whether a call happened."""

    function: Callable[..., Any]
    signature: Signature
    timeout: Duration | None
    settles_in: Duration | None


class Tool(Generic[P, R]):
    """A function that agents call through `ctx.call`, so that each call is journalled."""

    def __init__(
        self,
        function: Callable[P, Awaitable[R]] | Callable[P, R],
        *,
        name: str | None = None,
        effect: Effect = Effect.EXTERNAL,
        source: str | None = OWN_NAME,
        timeout: Duration | None = None,
        retries: int | None = None,
        probe: Callable[..., Any] | None = None,
        approval: ApprovalRule = False,
        key: Callable[..., Any] | None = None,
        settles_in: Duration | None = None,
        formerly: Sequence[str] = (),
        rate: str | None = None,
        concurrency: int | None = None,
    ) -> None:
        if key is not None and not callable(key):
            raise TypeError("A tool's key= is a function of its arguments. For one call's key, use tool.options(key=).")
        if settles_in is not None and not 0 <= seconds_of(settles_in) < math.inf:
            raise ValueError(f"settles_in is a duration of zero or more; got {settles_in!r}.")
        if inspect.iscoroutinefunction(approval):
            raise TypeError("A tool's approval= function is a plain `def`: it runs in agent code, and does no I/O.")
        if approval is not None and not isinstance(approval, bool) and not callable(approval):
            approval = checked_addressee(approval, "approval=")
        self.function: Callable[..., Any] = function
        self.signature = Signature(function)
        self.name = name or name_of(function)
        self.formerly = as_tuple(formerly)
        if not all(isinstance(former, str) for former in self.formerly):
            raise TypeError(f"formerly= lists a tool's earlier names, as strings; got {formerly!r}.")
        self.limit = CallLimit.of(self.name, rate, concurrency)
        self.effect = Effect(effect)
        self._source = source
        self.timeout = timeout
        self.retries = retries
        self.probe = probe
        self.approval = approval
        self.settles_in = settles_in
        self.key_of = key
        """Gives a call's key from its arguments."""
        self.key: str | None = None
        """The key that `options` gave to this copy of the tool."""
        self.chosen_by_model = False
        self.parameters_schema: str | None = None
        """The JSON Schema of the arguments, for a tool whose own signature does not give it."""
        self.__doc__ = doc_of(function)

    @property
    def source(self) -> str | None:
        return self.name if self._source is OWN_NAME else self._source

    @property
    def names(self) -> tuple[str, ...]:
        """Every name under which a journal may hold its calls, the present one first."""
        return self.name, *self.formerly

    def is_allowed_by(self, sources: Sequence[str] | None) -> bool:
        """Whether a contract's sources allow the tool. They may use a former name, if the task predates a rename."""
        if sources is None or self._source is None:
            return True
        return any(name in sources for name in self.names) if self._source is OWN_NAME else self._source in sources

    def arguments_schema(self, passed: Collection[str]) -> str | None:
        """The JSON Schema for an approver's changes to the `passed` arguments. None if they cannot be changed."""
        return self.parameters_schema or (None if self.chosen_by_model else self.signature.schema(passed))

    def as_probe(self) -> Probe | None:
        return Probe(self.probe, self.signature, self.timeout, self.settles_in) if self.probe else None

    def options(self, *, key: str | None = None, timeout: Duration | None = None) -> Self:
        """A copy of the tool for `ctx.call`. Calls with one key run once in a task, whatever their arguments."""
        tool = copy.copy(self)
        tool.key = self.key if key is None else key
        tool.timeout = self.timeout if timeout is None else timeout
        return tool

    def bound(self, function: Callable[..., Any], *, source: str | None = OWN_NAME, **settings: Any) -> Self:
        """A cheap copy with the same signature, another body, and any of the constructor's other settings."""
        if unknown := settings.keys() - _SETTINGS:
            raise TypeError(f"A tool has no setting named {unknown.pop()!r}.")
        tool = copy.copy(self)
        tool.key_of = settings.pop("key", self.key_of)
        tool.__dict__.update(settings, function=function)
        if source is not OWN_NAME:
            tool._source = source
        return tool

    def __call__(self, *args: Any, **kwargs: Any) -> None:
        raise TypeError(f"Call a tool with `await ctx.call({self.name}, ...)`. Its plain function is `.function`.")


@dataclass(frozen=True)
class AgentDefinition:
    name: str
    function: Callable[[Any], Awaitable[Any]]
    description: str | None = None
    input_type: Any = None
    resumable: bool = True
    amendable: bool = False
    concurrency: int | None = None
    probes: dict[str, Probe] = field(default_factory=dict, compare=False)
    """The probes of the tools that its runs have called in this process, by the tool's name."""
    pace: Pace = field(default_factory=Pace, compare=False)
    reviewers: str | None = None
    callers: Callers | None = None
    limits: Ceilings | None = None
    version: str | None = None
    earlier: tuple["AgentDefinition", ...] = ()
    """The app's other versions of this agent, in the order in which they were declared."""

    @property
    def versions(self) -> tuple["AgentDefinition", ...]:
        return *self.earlier, self

    def at_version(self, version: str | None) -> "AgentDefinition | None":
        return self if version == self.version else next((e for e in self.earlier if e.version == version), None)

    @cached_property
    def _input(self) -> Codec:
        return Codec(Any if self.input_type is None else self.input_type)

    def decode_input(self, encoded: str | None) -> Any:
        try:
            return self._input.decode(encoded)
        except ValueError:
            if encoded is not None:
                raise
        return self._input.decode("{}")  # An input whose fields all have defaults may be left out.

    def check_input(self, encoded: str | None) -> None:
        if self.input_type is not None:
            try:
                self.decode_input(encoded)
            except ValueError as error:
                raise invalid("input", f"The input does not fit the agent's type: {error}.") from None

    def row(self) -> Agent:
        return Agent(
            id=agent_id(self.name),
            name=self.name,
            description=self.description,
            input_schema=self._input.schema,
            resumable=self.resumable,
            amendable=self.amendable,
            concurrency=self.concurrency,
            reviewers=self.reviewers,
            callers=self.callers,
            limits=self.limits,
            version=self.version,
            versions=tuple(AgentVersion(each.version, each.resumable, each.amendable) for each in self.versions),
        )


@dataclass(frozen=True)
class TransportDefinition:
    name: str
    function: Callable[..., Any]
    """`(file, to) -> receipt`. Raises `Rejected` when the file surely was not sent."""
    effect: Effect = Effect.EXTERNAL
    recipients: Sequence[str] = ("*",)
    """Patterns for the `to` addresses that it accepts, such as `*@example.com`. Empty: it takes none."""
    needs_recipient: bool = False
    timeout: Duration | None = None
    retries: int | None = None

    def __post_init__(self) -> None:
        # Read letter by letter, the single pattern "*@example.com" would include "*", which accepts every address.
        object.__setattr__(self, "recipients", as_tuple(self.recipients))

    def row(self) -> Transport:
        recipients = tuple(self.recipients)
        return Transport(
            id=transport_id(self.name), name=self.name, recipients=recipients, needs_recipient=self.needs_recipient
        )


@dataclass
class Registry:
    agents: dict[str, AgentDefinition] = field(default_factory=dict)
    transports: dict[str, TransportDefinition] = field(default_factory=dict)
    tools: dict[str, Tool[..., Any]] = field(default_factory=dict)

    def add_agent(self, agent: AgentDefinition) -> None:
        if known := self.agents.get(agent.name):
            if known.at_version(agent.version):
                which = "" if agent.version is None else f" at version {agent.version!r}"
                raise ValueError(
                    f"This app already has an agent named {agent.name!r}{which}. "
                    "Give one of them another `name=` or `version=`."
                )
            agent = replace(agent, earlier=known.versions, probes=known.probes)
        self.agents[agent.name] = agent

    def check_former_names(self, tool: Tool[..., Any]) -> None:
        """Refuses a tool that shares a present or former name with another, since both would claim the same calls."""
        for other in self.tools.values():
            if other.name != tool.name and (shared := set(other.names).intersection(tool.names)):
                raise ValueError(
                    f"The tools {other.name!r} and {tool.name!r} both claim the name {min(shared)!r}. "
                    "Take it out of `formerly=`, or remove the old tool."
                )

    def rows(self) -> tuple[list[Agent], list[Transport]]:
        return [agent.row() for agent in self.agents.values()], [each.row() for each in self.transports.values()]


def timeout_of(given: Duration | None, default: float) -> float:
    return default if given is None else seconds_of(given)
