"""An application: its agents, tools and transports, and the ways to run them."""

import importlib
import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, nullcontext
from os import PathLike
from typing import TYPE_CHECKING, Any, ParamSpec, Protocol, TypeVar, overload

from consigne import notifications
from consigne.engine.auth.viewer import Viewer
from consigne.engine.check import report
from consigne.engine.clock import Clock, Duration
from consigne.engine.input import validation
from consigne.engine.input.addressees import checked_addressee, checked_callers
from consigne.engine.input.types import Limits
from consigne.engine.lifecycle import RunningEngine
from consigne.engine.sdk import agent_types
from consigne.engine.sdk.context import Context
from consigne.engine.sdk.definitions import OWN_NAME, AgentDefinition, ApprovalRule, Registry, Tool, TransportDefinition
from consigne.engine.sdk.outcomes import Outcome
from consigne.engine.sdk.resources import NO_LIFESPAN, opened
from consigne.models.values import Effect, Role
from consigne.settings import Settings
from consigne.transports import configured_transports

if TYPE_CHECKING:
    from consigne.server import Server

P = ParamSpec("P")
R = TypeVar("R")
A = TypeVar("A", bound=Callable[[Context], Awaitable[Outcome | str]])
F = TypeVar("F", bound=Callable[..., Any])
Authenticator = Callable[[Mapping[str, str], Mapping[str, str]], Awaitable[Viewer | None]]


class ToolDecorator(Protocol):
    @overload
    def __call__(self, function: Callable[P, Awaitable[R]], /) -> Tool[P, R]: ...

    @overload
    def __call__(self, function: Callable[P, R], /) -> Tool[P, R]: ...


class App:
    """Declare agents, tools and transports on it. Run it with `consigne serve`, `app.start()` or `app.asgi()`."""

    def __init__(self) -> None:
        self.registry = Registry()
        self.authenticator: Authenticator | None = None
        self._lifespan: Callable[[], AbstractAsyncContextManager[Any]] | None = None

    def agent(
        self,
        name: str | None = None,
        *,
        input_type: Any = None,
        resumable: bool = True,
        amendable: bool = False,
        concurrency: int | None = None,
        version: str | None = None,
        reviewers: str | None = None,
        callers: Sequence[Role | str] | None = None,
        limits: Limits | None = None,
    ) -> Callable[[A], A]:
        """Declares an agent. Its docstring is its description; `concurrency` holds across workers.

        An app can hold several versions of one name. New tasks get the one declared last, and stay on it.

        `reviewers` is a subject or "group:NAME". They verify the agent's UNKNOWN calls, and decide the approvals that
        are addressed to nobody else. `callers` are the roles, subjects and groups that may start it, by default
        members. `limits` are the default for its trees, and a ceiling that only an admin or a reviewer can lift.
        """
        _check_name(name, "agent")
        if version is not None:
            if not isinstance(version, str):
                raise TypeError(f'An agent\'s version is a string, such as "2"; got {version!r}.')
            version = validation.short_text(version, "agent's version")
        if concurrency is not None and concurrency < 1:
            raise ValueError(f"An agent's concurrency is at least 1; got {concurrency}.")

        def declare(function: A) -> A:
            _check_async(function)
            given = name or function.__name__
            definition = AgentDefinition(
                given,
                function,
                inspect.getdoc(function),
                agent_types.input_type_of(function) if input_type is None else input_type,
                resumable,
                amendable,
                concurrency,
                version=version,
                reviewers=None if reviewers is None else checked_addressee(reviewers, "reviewers="),
                callers=None if callers is None else checked_callers(callers),
                limits=validation.ceilings(limits, "limits"),
            )
            self.registry.add_agent(definition)
            vars(function)["agent_name"] = given  # For `ctx.delegate`.
            vars(function)["data_type"] = agent_types.data_type_of(function)
            return function

        return declare

    def tool(
        self,
        name: str | None = None,
        *,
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
    ) -> ToolDecorator:
        """Declares a tool. A plain `def` runs in a thread.

        `probe` finds out whether an interrupted call took effect. It takes the tool's arguments and returns a
        `Verification`, or None if it cannot tell. A request may still be on its way, so "did not happen" is trusted
        only once `settles_in` has passed since the call ended.

        `key` takes the tool's arguments too, and returns what identifies the action, such as an order number. Nobody
        then has to be asked whether two calls are the same action.

        `approval` is True, an addressee, or a function of the tool's arguments that returns either or False.

        `formerly` lists the names under which tasks may have recorded its calls. `rate`, such as "5/s", and
        `concurrency` hold across all workers.
        """
        _check_name(name, "tool")

        def declare(function: Callable[..., Any], /) -> Any:
            tool = Tool(
                function,
                name=name,
                effect=effect,
                source=source,
                timeout=timeout,
                retries=retries,
                probe=probe,
                approval=approval,
                key=key,
                settles_in=settles_in,
                formerly=formerly,
                rate=rate,
                concurrency=concurrency,
            )
            self.registry.check_former_names(tool)
            _add(self.registry.tools, "tool", tool.name, tool)
            return tool

        return declare

    def transport(
        self,
        name: str | None = None,
        *,
        effect: Effect = Effect.EXTERNAL,
        recipients: Sequence[str] = ("*",),
        needs_recipient: bool = False,
        timeout: Duration | None = None,
        retries: int | None = None,
    ) -> Callable[[F], F]:
        """Declares `async (file, to) -> receipt`, which raises `Rejected` when the file surely was not sent.

        `recipients` are patterns for the `to` addresses that clients may name.
        """
        _check_name(name, "transport")
        if effect == Effect.READ:
            raise ValueError("A transport is IDEMPOTENT or EXTERNAL.")

        def declare(function: F) -> F:
            given = name or function.__name__
            self.add_transport(
                TransportDefinition(given, function, Effect(effect), recipients, needs_recipient, timeout, retries)
            )
            return function

        return declare

    def authenticate(self, function: Authenticator) -> Authenticator:
        """Declares `async (headers, cookies) -> Viewer | None`, which lets the application's own users in.

        The server calls it for each request that has no Consigne token, and again from time to time for an open
        stream. For a request from another origin, it gets only the bearer token: no cookies, and no other header.
        """
        if not inspect.iscoroutinefunction(function):
            raise TypeError(f"@app.authenticate takes an `async def` function; {function!r} is not.")
        try:
            inspect.signature(function).bind({}, {})
        except TypeError:
            raise TypeError("An @app.authenticate function takes two arguments: headers and cookies.") from None
        if self.authenticator is not None:
            raise ValueError("This app already has an @app.authenticate function.")
        self.authenticator = function
        return function

    def add_transport(self, transport: TransportDefinition) -> None:
        """Adds a ready-made transport, such as those of `consigne.transports`."""
        _add(self.registry.transports, "transport", transport.name, transport)

    def lifespan(self, function: F) -> F:
        """Declares `async def ...(): yield resources`, which opens pools and clients once for each process.

        It starts before any task does, and ends after the last call. Tools get `current_call().resources`.
        """
        if not inspect.isasyncgenfunction(inspect.unwrap(function)):
            raise TypeError("A lifespan is an `async def` function that yields its resources once.")
        if self._lifespan:
            raise ValueError("This app already has a lifespan. Open all its resources in that one.")
        self._lifespan = asynccontextmanager(function) if inspect.isasyncgenfunction(function) else function
        return function

    def open_resources(self) -> AbstractAsyncContextManager[Any]:
        """Runs the lifespan, and gives what `launch` takes as `resources`."""
        return self._lifespan() if self._lifespan else nullcontext(NO_LIFESPAN)

    def start(
        self, db: str | PathLike[str] | None = None, **settings: Any
    ) -> AbstractAsyncContextManager[RunningEngine]:
        """`async with app.start() as engine:` runs the engine and a worker in this process."""
        return self.running(settings_with(db, settings))

    async def check(
        self,
        db: str | PathLike[str] | None = None,
        *,
        agents: Sequence[str] = (),
        upgrade: bool = False,
        progress: Callable[[int], None] | None = None,
        **settings: Any,
    ) -> report.Report:
        """What deploying this app would do to the database's unfinished tasks. It runs no tool and writes nothing."""
        async with self.open_resources() as resources:
            token = opened.set(resources)
            try:
                given = settings_with(db, settings)
                return await report.check(self.registry, given, agents, upgrade=upgrade, progress=progress)
            finally:
                opened.reset(token)

    def asgi(
        self,
        db: str | PathLike[str] | None = None,
        *,
        worker: bool = True,
        extensions: Sequence[Any] = (),
        **settings: Any,
    ) -> "Server":
        """The server, to run or to mount in Starlette or FastAPI. `extensions` are Strawberry schema extensions."""
        server = importlib.import_module("consigne.server")  # Workers and embedded engines start faster without it.
        return server.create_app(self, settings_with(db, settings), worker, extensions)  # type: ignore[no-any-return]

    @asynccontextmanager
    async def running(self, settings: Settings, *, work: bool = True) -> AsyncIterator[RunningEngine]:
        """Like `start`, for ready-made settings. With `work=False`, the engine runs no tasks."""
        async with AsyncExitStack() as stack:
            resources = await stack.enter_async_context(self.open_resources())
            engine = await self.launch(settings, work=work, resources=resources)
            stack.push_async_callback(engine.stop)
            yield engine

    async def launch(
        self, settings: Settings, *, work: bool = True, clock: Clock | None = None, resources: Any = NO_LIFESPAN
    ) -> RunningEngine:
        """Starts an engine that the caller has to stop. The app's transports override the settings' of that name."""
        configured = {transport.name: transport for transport in configured_transports(settings)}
        registry = Registry(self.registry.agents, configured | self.registry.transports, self.registry.tools)
        notify = notifications.sender(settings)
        token = opened.set(resources)
        try:
            return await RunningEngine.start(registry, settings, work=work, clock=clock, notify=notify)
        finally:
            opened.reset(token)


def settings_with(db: str | PathLike[str] | None, given: dict[str, Any]) -> Settings:
    return Settings(**given) if db is None else Settings(db=str(db), **given)


def _check_name(name: object, what: str) -> None:
    if callable(name):
        raise TypeError(f"Write @app.{what}() with its parentheses.")
    if isinstance(name, str):
        validation.short_text(name, f"{what}'s name")


def _check_async(function: object) -> None:
    if not inspect.iscoroutinefunction(function):
        raise TypeError(f"An agent is an `async def` function; {function!r} is not.")


def _add(known: dict[str, Any], what: str, name: str, definition: object) -> None:
    if name in known:
        raise ValueError(f"This app already has a {what} named {name!r}. Give one of them another `name=`.")
    known[name] = definition
