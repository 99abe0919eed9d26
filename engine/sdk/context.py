"""`Context`, through which an agent calls tools, waits, delegates and reports."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, contextmanager
from datetime import datetime
from decimal import Decimal
from functools import cached_property, partial
from typing import Any, Generic, ParamSpec, TypeVarTuple, cast, overload

from typing_extensions import TypeVar

from consigne.engine import encoding
from consigne.engine.calls.call import Call
from consigne.engine.calls.verification import verified
from consigne.engine.clock import Duration, from_datetime, micros_of, seconds_of, to_datetime
from consigne.engine.errors import EffectUnknown, Refusal, rejection
from consigne.engine.input import validation
from consigne.engine.input.addressees import checked_addressee
from consigne.engine.input.lists import as_tuple
from consigne.engine.input.types import Message, NewStep, NewTask
from consigne.engine.replay import notes
from consigne.engine.replay.loop import Turn
from consigne.engine.replay.run import Run, RunState, current_phase
from consigne.engine.sdk import children, file_writing, history, host_io, phases, plans, reports, resources, waits
from consigne.engine.sdk.agent_log import AgentLog
from consigne.engine.sdk.changed_calls import ChangedCall
from consigne.engine.sdk.children import Child
from consigne.engine.sdk.definitions import Tool, Verification
from consigne.engine.sdk.files import File
from consigne.engine.sdk.history import Turn as ConversationTurn
from consigne.engine.sdk.never_awaited import describe, noticed_if_never_awaited
from consigne.engine.sdk.outcomes import Outcome
from consigne.engine.sdk.plans import Plan
from consigne.engine.sdk.task_input import TaskInput
from consigne.models import ids
from consigne.models.values import CallState, Contract, PlanStepState, Question

P = ParamSpec("P")
T = TypeVar("T")
Ts = TypeVarTuple("Ts")
Input = TypeVar("Input", default=Any)
ChildInput = TypeVar("ChildInput", default=Any)
ChildData = TypeVar("ChildData", default=Any)
Scalar = TypeVar("Scalar", bool, int, float, str)

_REPORTS_BETWEEN_YIELDS = 128


@contextmanager
def _as_rejection() -> Iterator[None]:
    """Agent code gets `Rejected` for bad input, where a client would get a `Refusal`."""
    try:
        yield
    except Refusal as refusal:
        raise rejection(refusal) from None


def _micros(timeout: Duration | None) -> int | None:
    return None if timeout is None else micros_of(timeout)


def _checked_choices(given: Sequence[str]) -> tuple[str, ...]:
    choices = () if isinstance(given, str) else tuple(given)
    if not choices or not all(isinstance(choice, str) for choice in choices):
        raise rejection("choices is a list of one or more strings.")
    return tuple(map(encoding.text, choices))


class Context(Generic[Input]):
    """Agent code is replayed, so it awaits only this and asyncio's own tools, such as `gather` and `timeout`.

    I/O, clocks and chance belong in tools. An agent that takes a `Context[Order]` has `Order` as its input type.
    """

    def __init__(self, run: Run, given: TaskInput) -> None:
        self._run, self._task_input = run, given
        self._tools_of_unknown_calls: dict[str, Tool[..., Any]] = {}
        self._reports = 0
        self.task_id = run.task.id
        self.owner = run.task.owner
        """The subject for whom the task works. Unlike the request and the input, the client cannot choose it."""
        self.request = given.origin.request
        self.context = given.origin.context
        self.contract = run.task.contract
        self.in_chat = bool(run.task.in_chat)
        """Whether `messageSend` started this task, or the task that it replaces or follows up."""
        self.inputs = given.inputs
        """The files that came with the request, then those that came with amendments."""
        self.amendments = given.amendments
        self.previous_outcome = given.previous_outcome
        """In a Goal's cycle, the outcome of the last cycle that completed."""

    @cached_property
    def input(self) -> Input:
        """The task's input, as the agent's `input_type`."""
        return cast(Input, self._run.agent.decode_input(self._task_input.origin.input))

    @property
    def resources(self) -> Any:
        """What `@app.lifespan` yielded, to build a model's `deps` from. Only tools may do I/O with it."""
        return resources.current()

    @cached_property
    def messages(self) -> list[Message]:
        """The messages that the client sent along with the request. For the earlier turns of a chat, use `history`."""
        stored = self._task_input.origin.messages or ()
        return [
            Message(m.author, m.text, m.external_id, None if m.sent_at is None else to_datetime(m.sent_at))
            for m in stored
        ]

    @cached_property
    def brief(self) -> str:
        """The request, the context, the contract, the amendments and the answers given before them, as one text."""
        return self._task_input.text(self.contract)

    @property
    def cost_limited(self) -> bool:
        """Whether a limit on cost applies now. This is not recorded: read it inside a tool."""
        return self._run.limits is not None and self._run.limits.nanos is not None

    @property
    def changed_calls(self) -> list[ChangedCall]:
        """The calls so far that a person approved with other arguments, oldest first."""
        return [ChangedCall.of(entry) for entry in self._run.journal.changed_calls]

    # Calls

    @noticed_if_never_awaited
    async def call(self, tool: Tool[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Raises `Rejected` if nothing happened, and `EffectUnknown` if something may have."""
        await self._enter_step(tool)
        if not isinstance(tool, Tool):
            raise TypeError(f"ctx.call takes a function decorated with @app.tool(); got {tool!r}.")
        try:
            return await Call(self._run, tool, args, kwargs).result()  # type: ignore[no-any-return]
        except EffectUnknown as error:
            self._tools_of_unknown_calls[error.step_id or ""] = tool
            raise

    def _enter_step(self, subject: object) -> Awaitable[None]:
        """Like `notes.enter`, but a call or a delegation that begins after the agent has returned is reported."""
        if self._run.state is RunState.RETURNED:
            self._run.unawaited.add(object(), describe(subject))
        return notes.enter(self._run)

    async def verify(self, error: EffectUnknown) -> Verification:
        """Asks the tool's probe, or else a person, whether the call took effect."""
        run, call_id = self._run, error.step_id or ""
        await notes.enter(run)
        if (tool := self._tools_of_unknown_calls.get(call_id)) is None:
            raise TypeError("ctx.verify takes an EffectUnknown that ctx.call raised in this task.")

        async def verdict() -> tuple[bool, str | None]:
            entry = await verified(run, tool, call_id)
            assert entry
            return entry.state is CallState.SUCCEEDED, entry.result

        happened, result = encoding.loads(await notes.reading(run, "verify", call_id, verdict, same_as_id=call_id))
        return Verification(happened, tool.signature.result.decode(result) if happened else None)

    # Recorded readings

    async def now(self) -> datetime:
        """The time in UTC. It is recorded, so a replay gets the same time."""
        await notes.enter(self._run)
        clock = partial(host_io.compute, self._run, self._run.store.clock.now)
        return to_datetime(encoding.loads(await notes.reading(self._run, "now", (), clock)))

    @overload
    async def remember(self, name: str, compute: Callable[[], Awaitable[T]], *, result_type: type[T]) -> T: ...

    @overload
    async def remember(self, name: str, compute: Callable[[], T], *, result_type: type[T]) -> T: ...

    @overload
    async def remember(self, name: str, compute: Callable[[], Awaitable[Scalar]]) -> Scalar: ...

    @overload
    async def remember(self, name: str, compute: Callable[[], Scalar]) -> Scalar: ...

    @overload
    async def remember(self, name: str, compute: Callable[[], Any], *, result_type: Any = None) -> Any: ...

    async def remember(self, name: str, compute: Callable[[], Any], *, result_type: Any = None) -> Any:
        """What `compute()` gives the first time that the agent comes here. It must have no effect.

        The value comes back as a `result_type`, or without one as JSON values: a UUID as text, a tuple as a list.
        """
        run, typed = self._run, result_type is not None
        await notes.enter(run)
        with _as_rejection():
            stored = await notes.reading(run, "remember", name, partial(host_io.compute, run, compute), typed=typed)
        return encoding.codec(result_type).decode(stored) if typed else encoding.loads(stored)

    # The conversation

    async def history(
        self, last: int | None = None, *, before: ConversationTurn | None = None
    ) -> list[ConversationTurn]:
        """The earlier turns that had finished when this task first asked, oldest first. `last=5` gives the latest five.

        To read further back, pass the oldest turn so far as `before`. The history is empty outside a conversation,
        and in a delegated task.
        """
        await notes.enter(self._run)
        if last is not None and last < 0:
            raise rejection("`last` cannot be negative.")
        return await history.read(self._run, last, before)

    async def keep_transcript(self, transcript: Any) -> None:
        """Stores a JSON value that later turns get as this turn's `transcript`. The last one given counts."""
        await notes.enter(self._run)
        with _as_rejection():
            await history.keep_transcript(self._run, transcript)

    # What is not recorded

    @overload
    async def unrecorded(self, function: Callable[[*Ts], Awaitable[T]], *args: *Ts) -> T: ...

    @overload
    async def unrecorded(self, function: Callable[[*Ts], T], *args: *Ts) -> T: ...

    async def unrecorded(self, function: Callable[[*Ts], Any], *args: *Ts) -> Any:
        """Runs I/O that is harmless to repeat, such as loading a tokenizer. Every replay runs it again.

        No other branch gets a result meanwhile.
        """
        await notes.enter(self._run)
        return await host_io.unrecorded(self._run, function, args)

    @property
    def replaying(self) -> bool:
        """Whether an earlier run has already been here. Use it for metrics, never to decide what to do."""
        return self._run.journal.replaying

    @cached_property
    def log(self) -> logging.LoggerAdapter[logging.Logger]:
        """The logger `consigne.agent`, with the task's id. It is silent during a replay."""
        return AgentLog(self._run.journal)

    # Reports

    async def progress(self, text: str, fraction: float | None = None) -> None:
        """Adds a progress message to the task. `fraction` is how much is done, from 0 to 1."""
        run = self._run
        await notes.enter(run)
        mark = ids.digest(f"{fraction} {text}")
        with _as_rejection():
            text, fraction = reports.checked_progress(run, text, fraction)
        if not run.journal.is_repeat(mark):
            run.writer.report_progress(text, fraction, mark)
        await self._after_report(len(text))

    async def record_usage(
        self, tokens: int = 0, cost: Decimal | float | str = 0, *, model: str | None = None, estimated: bool = False
    ) -> None:
        """Counts against the budget once, however often the agent is replayed."""
        run = self._run
        await notes.enter(run)
        mark = ids.digest(f"usage {tokens} {cost}")
        with _as_rejection():
            usage = validation.amounts(tokens, cost)
            model = validation.short_text(model, "model") if model else None
        # While a fork replays the journal that it copied, the usage is the original task's and was counted there.
        spent_by_original = run.task.forked_from_id and run.journal.replaying and run.journal.unseen_turns > 0
        if not (run.journal.is_repeat(mark) or spent_by_original):
            run.writer.record_usage(usage, current_phase.get() or None, mark, model, estimated)
        await self._after_report(0)

    async def _after_report(self, length: int) -> None:
        # Lets other branches run. Counting reports, and not time, makes that happen at the same place in each replay.
        self._reports += 1 + (length >> 16)
        if self._reports >= _REPORTS_BETWEEN_YIELDS:
            self._reports = 0
            await self._run.turn(Turn.FIRST)
            await asyncio.sleep(0)

    # Waits

    @overload
    async def ask(
        self,
        question: str,
        *,
        answer_type: type[T],
        addressee: str | None = None,
        timeout: Duration | None = None,
        key: str | None = None,
        formerly: Sequence[str] = (),
    ) -> T: ...

    @overload
    async def ask(
        self,
        question: str,
        choices: Sequence[str],
        *,
        addressee: str | None = None,
        timeout: Duration | None = None,
        key: str | None = None,
        formerly: Sequence[str] = (),
    ) -> str: ...

    @overload
    async def ask(
        self,
        question: str,
        choices: Sequence[str] | None = None,
        *,
        answer_type: Any = None,
        addressee: str | None = None,
        timeout: Duration | None = None,
        key: str | None = None,
        formerly: Sequence[str] = (),
    ) -> Any: ...

    async def ask(
        self,
        question: str,
        choices: Sequence[str] | None = None,
        *,
        answer_type: Any = None,
        addressee: str | None = None,
        timeout: Duration | None = None,
        key: str | None = None,
        formerly: Sequence[str] = (),
    ) -> Any:
        """Asks the task's owner, or the addressee. Raises `WaitExpired` after the timeout.

        A replay recognises a question by its `key`, whatever its words. `formerly` lists the words in which tasks may
        have asked it with no key.
        """
        await self._enter_wait("ask")
        with _as_rejection():
            text = validation.prose(question, "question", self._run.store.settings)
            addressee = addressee and checked_addressee(validation.short_text(addressee, "addressee"), "this one")
            key = None if key is None else validation.prose(key, "key", self._run.store.settings)
        earlier = tuple(map(encoding.text, as_tuple(formerly)))
        asked = Question(text, None if choices is None else _checked_choices(choices))
        return await waits.ask(self._run, asked, answer_type or Any, addressee or None, _micros(timeout), key, earlier)

    async def sleep(self, duration: Duration) -> None:
        """Waits without holding a worker. The wait survives a restart."""
        await self._enter_wait("sleep")
        await waits.sleep(self._run, micros_of(duration), 0)

    async def sleep_until(self, when: datetime) -> None:
        """Like `sleep`, until a time. `when` needs a time zone."""
        await self._enter_wait("sleep")
        await waits.sleep(self._run, None, from_datetime(when))

    @overload
    async def wait_for_signal(self, name: str, *, payload_type: type[T], timeout: Duration | None = None) -> T: ...

    @overload
    async def wait_for_signal(self, name: str, *, payload_type: Any = None, timeout: Duration | None = None) -> Any: ...

    async def wait_for_signal(self, name: str, *, payload_type: Any = None, timeout: Duration | None = None) -> Any:
        """The payload of the next signal of that name, even one that arrived earlier."""
        await self._enter_wait("wait for a signal")
        with _as_rejection():
            name = validation.short_text(name, "name")
        return await waits.signal(self._run, name, payload_type or Any, _micros(timeout))

    async def _enter_wait(self, verb: str) -> None:
        await notes.enter(self._run)
        if not self._run.agent.resumable:
            raise RuntimeError(f"An agent with resumable=False cannot {verb}.")

    @overload
    async def delegate(
        self,
        agent: Callable[["Context[ChildInput]"], Awaitable[Outcome[ChildData] | str]],
        request: str,
        *,
        contribution: str | None = None,
        input: ChildInput | None = None,
        files: Sequence[File] = (),
        contract: Contract | None = None,
    ) -> Child[ChildData]: ...

    @overload
    async def delegate(
        self,
        agent: str,
        request: str,
        *,
        contribution: str | None = None,
        input: Any = None,
        files: Sequence[File] = (),
        contract: Contract | None = None,
    ) -> Child: ...

    @noticed_if_never_awaited
    async def delegate(
        self,
        agent: str | Callable[..., Any],
        request: str,
        *,
        contribution: str | None = None,
        input: Any = None,
        files: Sequence[File] = (),
        contract: Contract | None = None,
    ) -> Child:
        """Starts a child task. `contribution` says what is expected of it; it defaults to the request."""
        await self._enter_step(agent)
        await self._enter_wait("delegate")
        name = agent if isinstance(agent, str) else getattr(agent, "agent_name", None)
        if name is None:
            raise TypeError(f"ctx.delegate takes an agent or its name; got {agent!r}.")
        if contract is not None and not isinstance(contract, Contract):
            raise TypeError(f"A child's contract is a consigne.Contract; got {type(contract).__name__}.")
        if input is not None or contract is not None:  # They are read twice: for the fingerprint, and to be stored.
            input, contract = validation.rereadable((input, contract), "input")
        new = NewTask(name, request, input=input, contract=contract)
        return await children.delegate(
            self._run,
            new,
            contribution or validation.title_of(request),
            self._run.readable_files.check(files),
            getattr(agent, "data_type", None),
        )

    # The plan

    async def set_plan(self, titles: Sequence[str], reason: str | None = None) -> Plan:
        """Raises `Declined` if the contract wants plans approved and a person refuses this one."""
        await notes.enter(self._run)
        if isinstance(titles, str):
            raise rejection("A plan is a list of titles.")
        with _as_rejection():
            steps = validation.steps([NewStep(title) for title in titles], "titles")
        return await plans.write(self._run, steps, reason and encoding.text(reason))

    async def plan(self) -> Plan | None:
        """The current plan, with any edits that a person has made."""
        await notes.enter(self._run)
        return await plans.read(self._run)

    async def mark_step(self, key: str, state: PlanStepState | str = PlanStepState.DONE) -> None:
        """`key` is a step's key or its title."""
        await notes.enter(self._run)
        key, reached = encoding.text(key), PlanStepState(state.upper())
        await notes.applied(
            self._run, "mark_step", (key, reached), lambda note: self._run.writer.mark_plan_step(note, key, reached)
        )

    # Files

    async def write_file(
        self, name: str, content: file_writing.Content, media_type: str | None = None, derived_from: Sequence[File] = ()
    ) -> File:
        """Adds a file to the working set. New content under an existing name becomes a new version."""
        await notes.enter(self._run)
        with _as_rejection():
            return await file_writing.write(
                self._run, name, content, media_type, self._run.readable_files.check(derived_from)
            )

    async def files(self) -> list[File]:
        """The tree's files, oldest first. They include those of any task that this one replaces or was forked from."""
        run = self._run
        await notes.enter(run)
        listing = await notes.reading(run, "files", (), lambda: run.read(run.readable_files.list_all()))
        return encoding.codec(list[File]).decode(listing)  # type: ignore[no-any-return]

    # Budget

    def phase(
        self, name: str, *, tokens: int = 0, cost: Decimal | float | str = 0, seconds: Duration = 0
    ) -> AbstractAsyncContextManager[None]:
        """Reserves part of the budget, waiting until it fits. Once the block has begun, no limit stops it."""
        with _as_rejection():
            needed, name = validation.amounts(tokens, cost, seconds_of(seconds)), validation.short_text(name, "name")
        return phases.phase(self._run, name, needed)
