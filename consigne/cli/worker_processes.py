"""The worker processes of `consigne serve --workers N`, as their parent starts, watches and stops them."""

import asyncio
import logging
import pickle
import signal
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial

from consigne.cli.exits import CommandError
from consigne.cli.setup import Setup
from consigne.cli.worker_link import Link, announce_commits
from consigne.engine.lifecycle import RunningEngine
from consigne.engine.rules import attempts, registration
from consigne.models import Attempt
from consigne.models.db.database import DatabaseError
from consigne.settings import Settings

log = logging.getLogger("consigne")

_EXIT_SECONDS = 10
"""How long after the grace period a stopping worker is killed."""
_RESTART_SECONDS = 0.2


class WorkerProcesses:
    def __init__(self, setup: Setup, settings: Settings, count: int) -> None:
        self._setup, self._settings = setup, settings
        self._names = [f"worker {number}" for number in range(1, count + 1)]
        self._processes: dict[str, asyncio.subprocess.Process] = {}
        self._links: dict[str, Link] = {}
        """The links to the workers that are ready."""
        self._first_starts: dict[str, asyncio.Future[bool]] = {}
        """Whether each worker became ready the first time."""
        self._stopping = False

    @asynccontextmanager
    async def running(self, engine: RunningEngine) -> AsyncIterator[None]:
        """Enters once every worker is ready, and leaves once every worker has ended."""
        announce_commits(engine.store, self._forward_notices)
        self._first_starts = {name: asyncio.get_running_loop().create_future() for name in self._names}
        loops = [engine.supervisor.start(name, partial(self._keep_running, engine, name)) for name in self._names]
        try:
            if not all(await asyncio.gather(*self._first_starts.values())):
                raise CommandError("A worker process could not start. Its reason is above.")
            yield
        finally:
            self.stop()
            await asyncio.wait(loops)

    def stop(self) -> None:
        """Asks each worker to record its calls in flight and end."""
        if not self._stopping:
            self._stopping = True
            self._signal(signal.SIGTERM)
            patience = self._settings.grace_seconds + _EXIT_SECONDS
            asyncio.get_running_loop().call_later(patience, self._signal, signal.SIGKILL)

    def _signal(self, number: int) -> None:
        for process in self._processes.values():
            with suppress(ProcessLookupError):
                process.send_signal(number)

    def _forward_notices(self, notices: list[str], sender: Link | None = None) -> None:
        for link in self._links.values():
            if link is not sender:
                link.send("notices", notices)

    async def _keep_running(self, engine: RunningEngine, name: str) -> None:
        """Replaces a worker that dies, for example because a task crashed it. Raises only if one cannot start."""
        while not self._stopping:
            try:
                await self._run_once(engine, name)
            except Exception as error:
                if not self._first_starts[name].done():
                    log.error("%s", error)
                    self._first_starts[name].set_result(False)
                    return
                raise
            if not self._stopping:
                await asyncio.sleep(_RESTART_SECONDS)

    async def _run_once(self, engine: RunningEngine, name: str) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            link = await Link.over(ours)
            # In a session of its own, so that Ctrl-C reaches only the parent.
            process = self._processes[name] = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", "consigne.cli.worker_child"),
                stdin=asyncio.subprocess.PIPE,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
            assert process.stdin
            process.stdin.write(pickle.dumps((self._setup, self._settings, theirs.fileno())))
        identity: list[str] = []  # Once the worker is ready, this holds its name and the id of its `Process` row.
        listening = asyncio.create_task(self._listen(engine, name, link, identity))
        try:
            if self._stopping:
                process.terminate()
            code = await process.wait()
        finally:
            listening.cancel()
            link.close()
            process.stdin.close()
            del self._processes[name]
            self._links.pop(name, None)
            self._report_failing(engine, name, [])
        ending = f"signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"exit code {code}"
        if identity and code:
            worker, process_id = identity
            await _abandon_attempts(engine, worker, process_id, f"Its worker process ended with {ending}.")
        if self._stopping:
            return
        if not identity:
            raise RuntimeError(f"The process of {name} ended with {ending} before it was ready.")
        log.error("The process of %s (%d) ended with %s, and is replaced.", name, process.pid, ending)

    async def _listen(self, engine: RunningEngine, name: str, link: Link, identity: list[str]) -> None:
        async for kind, words in link.messages():
            if kind == "notices":
                engine.store.hear(words)
                self._forward_notices(words, link)
            elif kind == "failing":
                self._report_failing(engine, name, words)
            else:
                identity += words
                self._links[name] = link
                engine.supervisor.report(name, failing=False)
                if not self._first_starts[name].done():
                    self._first_starts[name].set_result(True)

    def _report_failing(self, engine: RunningEngine, name: str, loops: list[str]) -> None:
        """Shows a worker's failing loops among the parent's own."""
        failing = {f"{name}: {loop}" for loop in loops}
        for loop in failing | {loop for loop in engine.supervisor.failing if loop.startswith(f"{name}: ")}:
            engine.supervisor.report(loop, failing=loop in failing)


async def _abandon_attempts(engine: RunningEngine, worker: str, process_id: str, reason: str) -> None:
    """The process is known to be dead, so its tasks need not wait for their leases to expire."""
    store = engine.store
    with suppress(DatabaseError):  # If this fails, they go on once their leases expire.
        held = await store.db.select(Attempt, lease_expires_at__gt=0, worker=worker)
        writes = [store.write(attempt.id, attempts.abandon, attempt.id, reason) for attempt in held]
        await asyncio.gather(*writes, store.write(None, registration.leave, process_id))
