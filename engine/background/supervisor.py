"""The supervisor: runs every background loop, restarts one that fails, and knows which are down."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from contextvars import copy_context

from consigne.models.db.database import DatabaseError

log = logging.getLogger("consigne")

Loop = Callable[[], Awaitable[object]]

FIRST_PAUSE_SECONDS = 0.25
"""The pause before a failed loop starts again. It doubles with each failure in a row."""
LONGEST_PAUSE_SECONDS = 10.0
RECOVERY_SECONDS = 3.0
"""A restarted loop counts as working once it has run this long."""


async def sleep_unless_woken(wake: asyncio.Event, seconds: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await wake.wait()


class Supervisor:
    def __init__(self) -> None:
        self.failing: set[str] = set()
        """The names of the loops that failed and have not recovered yet."""
        self.listeners: list[Callable[[], None]] = []
        """Called when `failing` changes."""
        self._tasks: list[asyncio.Task[None]] = []
        # Loops, and the tools that they start, see the host's context variables as they are now, never a request's.
        self._variables = copy_context()

    def start(self, name: str, loop: Loop) -> asyncio.Task[None]:
        """Runs the loop until it returns or `stop` is called."""
        self._tasks.append(task := self.start_unstoppable(name, loop))
        return task

    def start_unstoppable(self, name: str, loop: Loop) -> asyncio.Task[None]:
        """Like `start`, for a loop that must end by itself because cancelling it is not safe."""
        return asyncio.create_task(
            self._keep_running(name, loop), name=f"consigne {name}", context=self._variables.copy()
        )

    def every(self, seconds: float, name: str, job: Loop, *, first_after: float | None = None) -> asyncio.Task[None]:
        """Runs the job with that pause between runs. After a failure, it counts as down until a run succeeds."""

        async def repeat() -> None:
            await asyncio.sleep(seconds if first_after is None else first_after)
            while True:
                try:
                    with suppress(DatabaseError):  # The committer reports an outage, and the job comes round again.
                        await job()
                except Exception:
                    self._failed(name, seconds)
                else:
                    self.report(name, failing=False)
                await asyncio.sleep(seconds)

        return self.start(name, repeat)

    async def stop(self, only: Iterable[asyncio.Task[None]] | None = None) -> None:
        """Cancels all the loops, or only those given, and waits until they have ended."""
        tasks = list(self._tasks if only is None else only)
        # Cancel repeatedly: a library's `wait_for` can swallow a cancellation that arrives together with its result.
        while unfinished := [task for task in tasks if task.cancel()]:
            await asyncio.wait(unfinished, timeout=0.1)

    def report(self, name: str, *, failing: bool) -> None:
        """Records that something is down, or works again."""
        if failing == (name in self.failing):
            return
        self.failing ^= {name}
        if not failing:
            log.info("The background loop %r works again.", name)
        for listener in self.listeners:
            listener()

    async def _keep_running(self, name: str, loop: Loop) -> None:
        pause = FIRST_PAUSE_SECONDS
        while True:
            recovery = asyncio.get_running_loop().call_later(RECOVERY_SECONDS, lambda: self.report(name, failing=False))
            if name not in self.failing:
                recovery.cancel()
            try:
                await loop()
                self.report(name, failing=False)
                return
            except (Exception, asyncio.CancelledError):
                # A loop also gets CancelledError from awaiting a future that someone else cancelled.
                if (task := asyncio.current_task()) and task.cancelling():
                    raise
                pause = min(2 * pause, LONGEST_PAUSE_SECONDS) if name in self.failing else FIRST_PAUSE_SECONDS
                self._failed(name, pause)
            finally:
                recovery.cancel()
            await asyncio.sleep(pause)

    def _failed(self, name: str, pause: float) -> None:
        log.exception("The background loop %r failed, and starts again in %g s.", name, pause)
        self.report(name, failing=True)
