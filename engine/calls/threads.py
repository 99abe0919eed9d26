"""The threads in which plain `def` tools, probes and transports run.

Threads that wait for I/O cost the event loop nothing. Each thread that computes in Python makes the loop wait its
turn for the interpreter lock (the GIL), many times for each request. So, beside the fixed bounds, threads start a few
at a time, and between those steps the pool measures how long the loop waits for the GIL.

Pacing cannot help with threads that first wait and then all compute, as when each downloads a file and parses it. For
those, the pool shortens the interpreter's switch interval, the length of one turn, as the threads grow in number.
"""

import asyncio
import inspect
import sys
import threading
import time
from collections import Counter, defaultdict, deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar, copy_context
from itertools import count
from typing import Any
from weakref import WeakKeyDictionary

DEFAULT_LIMIT = 256
_TASK_SHARE = 4
"""One task may use at most the pool's limit divided by this."""
_FIRST_STEP = 2
_LARGEST_STEP = 8
_LIGHT_CPU_SECONDS = 0.05
"""A call that used less processor time than this was mostly waiting, or was quick."""
_TRIVIAL_CPU_SECONDS = 0.002
_PROBE_SECONDS = 0.0003
_NOISE_SECONDS = 0.0005
"""A wait for the GIL that is shorter than this cannot be told from the timer's own lateness."""
_SHORTEST_TURN = 0.0003
"""With shorter turns, the threads spend the time on waking one another."""
_UNTRIED_THREADS, _DOUBLING_SECONDS = 16, 0.25
"""Until a call of a tool has ended, it may have this many threads, and twice as many after each such period."""
_CALM, _CROWDED = 0.25, 1.5
"""Bounds on the estimate of how many threads compute. Below the first, steps grow. From the second, most calls wait."""


class Ticket:
    """The right to run one call in a thread."""

    def __init__(self, pool: "ThreadPool", function: Callable[..., Any], task_id: str) -> None:
        self.function, self.task_id = function, task_id
        self.kind: object = getattr(function, "__code__", type(function))
        """The same for all calls of one tool, even if each is a new closure."""
        self.granted: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.used = False
        self._pool = pool

    def run(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> asyncio.Future[Any]:
        """Starts the call. The thread counts against the bounds until it ends, even if nobody awaits it any more."""
        loop = asyncio.get_running_loop()
        future = loop.create_future()

        def ended(deliver: Callable[[Any], None], value: Any, cpu_seconds: float) -> None:
            self._pool.release(self, cpu_seconds)
            if not future.done():
                deliver(value)

        def work() -> None:
            deliver: Callable[[Any], None]
            try:
                deliver, value = future.set_result, self.function(*args, **kwargs)
            except BaseException as error:
                storable = isinstance(error, Exception) and not isinstance(error, StopIteration)
                deliver = future.set_exception
                value = error if storable else RuntimeError(f"it raised {type(error).__name__}")
            with suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(ended, deliver, value, time.thread_time())

        # A daemon thread, so that a call which never returns does not hold up the process's exit.
        threading.Thread(target=copy_context().run, args=(work,), daemon=True, name="consigne tool").start()
        self.used = True
        return future


class ThreadPool:
    """Decides which waiting call gets a thread, and when. Tasks with the fewest threads go first."""

    def __init__(self) -> None:
        self.limit = DEFAULT_LIMIT
        self._waiting: dict[str, dict[object, deque[Ticket]]] = {}
        """By task, then by tool."""
        self._total = 0
        self._by_task: Counter[str] = Counter()
        self._by_kind: defaultdict[object, Counter[str]] = defaultdict(Counter)
        """For each tool that is running, how many threads each task has in it."""
        self._served: dict[str, int] = {}
        """For each waiting task, the tick at which it last got a thread."""
        self._ticks = count(1)
        self._light: dict[object, bool] = {}
        """For each tool that has run, whether its latest call used little processor time."""
        self._first_started: dict[object, float] = {}
        self._step = self._allowance = _FIRST_STEP
        """How many threads may start between two measurements, and how many of those are left."""
        self._computing = 0.0
        """An estimate of how many threads compete for the GIL."""
        self._measuring = False
        self._usual_turn = sys.getswitchinterval()
        self._started_heavy = False
        """A tool that is known to compute has started since the last measurement."""

    def request(self, ticket: Ticket) -> None:
        self._waiting.setdefault(ticket.task_id, {}).setdefault(ticket.kind, deque()).append(ticket)
        self._admit()

    def release(self, ticket: Ticket, cpu_seconds: float | None = None) -> None:
        """Takes back a granted ticket. `cpu_seconds` is None if it never ran."""
        self._change_total(-1)
        for counts in (self._by_task, self._by_kind[ticket.kind]):
            counts[ticket.task_id] -= 1
            if not counts[ticket.task_id]:
                del counts[ticket.task_id]
        if not self._by_kind[ticket.kind]:
            del self._by_kind[ticket.kind]
        if cpu_seconds is not None:
            self._light[ticket.kind] = cpu_seconds < _LIGHT_CPU_SECONDS
        if not self._total:
            self._step = self._allowance = _FIRST_STEP
            self._computing, self._started_heavy = 0, False
        elif (cpu_seconds or 0) < _TRIVIAL_CPU_SECONDS:  # Quick calls follow one another without a measurement.
            self._allowance = min(self._allowance + 1, _LARGEST_STEP)
        self._admit()

    def _admit(self) -> None:
        while self._allowance and (ticket := self._next()):
            if not ticket.granted.cancelled():
                self._grant(ticket)
        if self._waiting and not self._measuring:
            self._measuring = True
            hurry = not self._allowance and self._computing < _CALM and not self._started_heavy
            asyncio.get_running_loop().call_later(0.001 if hurry else 0.03, self._measure)

    def _next(self) -> Ticket | None:
        """Takes the call that should start next out of the queue, if any may start."""
        if self._total >= self.limit:
            return None
        untried = self._by_kind.keys() - self._light.keys()
        held = {kind for kind in untried if self._by_kind[kind].total() >= self._trial_limit(kind)}
        for task_id in sorted(self._waiting, key=lambda id: (self._by_task[id], self._served.get(id, 0))):
            if self._by_task[task_id] >= max(1, self.limit // _TASK_SHARE):
                break
            lines = self._waiting[task_id]
            for kind, line in lines.items():
                if kind not in held and (self._computing < _CROWDED or self._may_join_crowd(task_id, kind)):
                    ticket = line.popleft()
                    self._served[task_id] = next(self._ticks)
                    if not line:
                        del lines[kind]
                    if not lines:
                        del self._waiting[task_id], self._served[task_id]
                    return ticket
        return None

    def _trial_limit(self, kind: object) -> int:
        doublings = int((time.monotonic() - self._first_started[kind]) / _DOUBLING_SECONDS)
        return _UNTRIED_THREADS << min(doublings, 16)

    def _may_join_crowd(self, task_id: str, kind: object) -> bool:
        """While enough threads compute, a tool still starts if it is light, or if at most one other task is running it.

        So one task's computing never shuts out another tool, or another task.
        """
        tasks = self._by_kind.get(kind, ())
        return self._light.get(kind) or (task_id not in tasks and len(tasks) < 2)

    def _grant(self, ticket: Ticket) -> None:
        self._allowance -= 1
        self._first_started.setdefault(ticket.kind, time.monotonic())
        if self._light.get(ticket.kind) is False:
            self._allowance, self._started_heavy = 0, True
        self._change_total(+1)
        self._by_task[ticket.task_id] += 1
        self._by_kind[ticket.kind][ticket.task_id] += 1
        ticket.granted.set_result(None)

    def _measure(self) -> None:
        self._measuring = self._started_heavy = False
        sample = _threads_ahead()
        # One sample is noisy. Believing a rise sooner than a fall errs on the side of a responsive loop.
        self._computing += (sample - self._computing) * (0.5 if sample > self._computing else 0.2)
        self._step = self._allowance = min(2 * self._step, _LARGEST_STEP) if self._computing < _CALM else 1
        self._admit()

    def _change_total(self, change: int) -> None:
        """Counts threads in or out, and shortens the switch interval so that all their turns take one usual turn."""
        self._total += change
        if self._total > 1 or self._total - change > 1:
            sys.setswitchinterval(min(max(self._usual_turn / self._total, _SHORTEST_TURN), self._usual_turn))


def _threads_ahead() -> float:
    """Gives up the GIL for an instant, and returns how many turns other threads took before it came back."""
    started, used = time.perf_counter(), time.process_time()
    time.sleep(_PROBE_SECONDS)
    waited = time.perf_counter() - started - _PROBE_SECONDS
    # If this process used little processor time meanwhile, it was other processes that kept us waiting.
    if waited < _NOISE_SECONDS or time.process_time() - used < waited / 10:
        return 0
    return waited / sys.getswitchinterval()


_pools: WeakKeyDictionary[asyncio.AbstractEventLoop, ThreadPool] = WeakKeyDictionary()
_reservation: ContextVar[Ticket | None] = ContextVar("consigne_thread", default=None)


def pool() -> ThreadPool:
    """The running event loop's pool. Engines that share a loop share its threads."""
    loop = asyncio.get_running_loop()
    return _pools.get(loop) or _pools.setdefault(loop, ThreadPool())


@asynccontextmanager
async def reserved(function: Callable[..., Any], task_id: str) -> AsyncIterator[Ticket | None]:
    """Waits for a thread, which the next `invoke` of that function inside the block then has at once.

    Commit an effect's intent inside the block, so that a crash does not leave a call UNKNOWN that was only waiting.
    An `async def` function needs no thread, and gets None.
    """
    if inspect.iscoroutinefunction(function):
        yield None
        return
    if (ticket := _reservation.get()) and ticket.function is function and not ticket.used:
        yield ticket
        return
    threads = pool()
    ticket = Ticket(threads, function, task_id)
    token = _reservation.set(ticket)
    try:
        threads.request(ticket)
        await ticket.granted
        yield ticket
    finally:
        if not ticket.granted.cancel() and not ticket.granted.cancelled() and not ticket.used:
            threads.release(ticket)
        with suppress(ValueError):  # The garbage collector closes an abandoned coroutine in another context.
            _reservation.reset(token)
