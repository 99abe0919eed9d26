"""Runs the functions that users give a framework, such as instructions and validators, on the host loop.

They may read a database with a client of that loop, which agent code cannot use. One that does I/O is recorded as a
READ call, so a replay skips it. One that does none leaves no trace. One that does I/O and cannot be recorded fails the
task, because every replay would repeat that I/O.
"""

import asyncio
import types
from collections.abc import Awaitable, Callable, Coroutine, Generator
from contextvars import ContextVar, copy_context
from functools import partial, update_wrapper
from typing import Any, Protocol, TypeVar, cast

from consigne import Context, Effect
from consigne.engine import encoding
from consigne.engine.errors import RunFault
from consigne.engine.input import validation
from consigne.engine.replay import foreign_io, notes
from consigne.engine.replay.run import Run
from consigne.models.values import EntryKind

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])
_AgentRequest = tuple[Coroutine[Any, Any, Any], Any, asyncio.Future[Any]]
"""Agent code that the function awaits, the context variables that it has set, and the future of the result."""

CONTEXT_METHODS = (
    *("call", "verify", "now", "remember", "unrecorded", "progress", "record_usage", "ask", "sleep", "sleep_until"),
    *("wait_for_signal", "delegate", "set_plan", "plan", "mark_step", "write_file", "files", "history"),
)
"""The methods of a task's context that only agent code may call."""
_USES_CONTEXT = "it also uses the task's context"


class Recording(Protocol):
    """How one function's result goes into the journal."""

    def dump(self, result: Any) -> Any:
        """The result as JSON values. Raises `ValueError` if the result cannot be stored."""

    def load(self, stored: Any) -> Any: ...


class _AsJson:
    def dump(self, result: Any) -> Any:
        return result

    def load(self, stored: Any) -> Any:
        return stored


AS_JSON: Recording = _AsJson()
"""For a function that returns JSON values."""


class _HostCall:
    """One call of a user's function on the host loop.

    The function may await agent code, such as `ctx.ask`. That code has to run on the run's own loop, so the
    function sends it there as a request, and `result` serves those requests until the function returns.
    """

    def __init__(self, run: Run, name: str) -> None:
        self._run, self._name = run, name
        self._requests: asyncio.Queue[_AgentRequest | None] = asyncio.Queue()
        self._seen_io: str | None = None
        """The first I/O that the engine's guards saw."""
        self._has_waited = False
        """The function has awaited something that was not ready, which may be I/O that the guards cannot see."""
        self.ran_agent_code = self.has_returned = False

    @property
    def may_have_done_io(self) -> bool:
        return self._has_waited or self._seen_io is not None

    def refuse_if_it_did_io(self, why_not_recorded: str) -> None:
        if self._seen_io:
            message = (
                f"The function for {self._name} does I/O ({self._seen_io}) and cannot be recorded, because "
                f"{why_not_recorded}. Every replay would repeat that I/O. Wrap it: "
                "`await consigne.ai.current_context().remember(name, function)`."
            )
            self._run.fail(RunFault("FOREIGN_IO", message))

    async def result(self, work: Callable[[], Awaitable[T]]) -> T:
        loop = self._run.loop
        task = loop.on_host(self._host_side(work))
        try:
            while request := await loop.pause_for(self._requests.get()):
                if self._seen_io:
                    request[0].close()
                    self.refuse_if_it_did_io(_USES_CONTEXT)
                await self._serve(*request)
        finally:
            task.cancel()
        return task.result()

    async def run_as_agent_code(self, work: Coroutine[Any, Any, T]) -> T:
        self.ran_agent_code = True
        reply: asyncio.Future[T] = self._run.loop.host.create_future()
        variables = copy_context()
        variables.run(_current.set, None)
        variables.run(foreign_io.listener.set, None)
        self._requests.put_nowait((work, variables, reply))
        return await reply

    async def _serve(self, work: Coroutine[Any, Any, Any], variables: Any, reply: asyncio.Future[Any]) -> None:
        branch = self._run.loop.create_task(work, context=variables)
        reply.add_done_callback(lambda _: branch.cancel())  # The function may stop waiting, as after a timeout.
        try:
            await asyncio.wait([branch])
        finally:
            branch.cancel()
        if reply.done():
            return
        if branch.cancelled():
            reply.cancel()
        elif error := branch.exception():
            reply.set_exception(error)
        else:
            reply.set_result(branch.result())

    async def _host_side(self, work: Callable[[], Awaitable[T]]) -> T:
        _current.set(self)
        foreign_io.listener.set(self._notice_io)
        try:
            return await self._noticing_suspensions(work().__await__())
        finally:
            self.has_returned = True
            self._requests.put_nowait(None)

    @types.coroutine
    def _noticing_suspensions(self, steps: Generator[Any, Any, T]) -> Generator[Any, Any, T]:
        """Awaits like `yield from`, and notes whether the function ever has to wait."""
        error: BaseException | None = None
        while True:
            try:
                awaited = steps.throw(error) if error else steps.send(None)
            except StopIteration as end:
                return end.value  # type: ignore[no-any-return]
            self._has_waited, error = True, None
            try:
                yield awaited
            except BaseException as thrown:
                error = thrown

    def _notice_io(self, action: str) -> None:
        self._seen_io = self._seen_io or action


_current: ContextVar[_HostCall | None] = ContextVar("consigne_host_function", default=None)


async def call(ctx: Context, name: str, work: Callable[[], Awaitable[T]], recording: Recording) -> T:
    """Runs a user's function on the host loop, or reads its result back from the journal.

    Every replay runs it again if it did no I/O of its own.
    """
    run = ctx._run
    if not run.loop.is_current():
        return await work()  # It is inside a call or another such function already.
    await notes.enter(run)  # A run that is being discarded starts no more functions.
    _let_context_be_used(ctx)
    slot, entry = notes.reach(run, "host function", name)
    if entry:
        return recording.load(encoding.loads(await notes.hand_over(run, entry)))  # type: ignore[no-any-return]
    host_call = _HostCall(run, name)
    result = await host_call.result(work)
    if host_call.ran_agent_code:  # A replay that skipped the function would skip those steps too.
        host_call.refuse_if_it_did_io(_USES_CONTEXT)
    elif host_call.may_have_done_io:
        try:
            stored = encoding.dumps(recording.dump(result))
            if validation.size_of(stored) > run.store.settings.max_value_bytes:
                raise ValueError("it is larger than CONSIGNE_MAX_VALUE_BYTES")
        except ValueError as error:
            host_call.refuse_if_it_did_io(f"its result cannot be stored: {error}")
            return result
        await notes.enter(run)
        columns: dict[str, Any] = {"effect": Effect.READ, "arguments": "{}", "result": stored, "tries": 1}
        await notes.hand_over(run, notes.record(run, slot, EntryKind.CALL, name, **columns))
    return result


class _AgentCode(partial[Any]):
    """A `partial`, so that libraries such as tenacity still take it for a coroutine function."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if (host_call := _current.get()) is None or host_call.has_returned:
            return self.func(*args, **kwargs)

        async def work() -> Any:
            return await self.func(*args, **kwargs)

        return host_call.run_as_agent_code(work())


def as_agent_code(function: F) -> F:
    """Wraps an async function so that it runs on the run's own loop, even if a function on the host loop calls it."""
    step = _AgentCode(print)
    step.__setstate__((function, (), {}, None))  # type: ignore[attr-defined]  # The constructor would unwrap a partial.
    return cast(F, update_wrapper(step, function))


def _let_context_be_used(ctx: Context) -> None:
    """Makes the methods of this one context work from a function on the host loop too."""
    if not isinstance(ctx.call, _AgentCode):
        for name in CONTEXT_METHODS:
            setattr(ctx, name, as_agent_code(getattr(ctx, name)))
