"""One signed-in request to a protocol's endpoint, and how it waits for a task."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from urllib.parse import quote

from starlette.requests import Request

from consigne.engine.auth.caller import Caller
from consigne.engine.errors import ErrorCode, Refusal
from consigne.engine.input.filters import TaskFilter
from consigne.engine.reads.task_status import StatusReads, TaskStatus
from consigne.models import Event, File, Task, Wait, ids
from consigne.models.db.database import DatabaseError
from consigne.models.values import TaskState
from consigne.server.service import Service


def base_url(request: Request) -> str:
    """The address at which the client reaches this server. The client can forge it, so send it to nobody else."""
    return _origin(request) + quote(request.scope.get("root_path", ""))


def _origin(request: Request) -> str:
    scheme = request.headers.get("x-forwarded-proto", request.url.scheme).partition(",")[0]
    host = request.headers.get("x-forwarded-host", request.url.netloc).partition(",")[0]
    return quote(f"{scheme.strip()}://{host.strip()}", safe=":/[]")


class ProtocolCaller:
    def __init__(self, service: Service, signed_in: Caller, request: Request) -> None:
        self.request = request
        self.engine, self.settings, self.viewer = service.engine, service.settings, signed_in.viewer
        self.reads = service.engine.reads(signed_in.viewer)
        self.statuses = StatusReads(service.engine.store, service.watch, signed_in.viewer)
        self.sign_out_reason: str | None = None
        """Why the caller is no longer signed in, if that happened while it followed a task."""
        self._service, self._signed_in = service, signed_in
        self._stopped = False
        self._waiting: asyncio.Timeout | None = None

    @classmethod
    async def of(cls, service: Service, request: Request) -> "ProtocolCaller":
        """Raises `Unauthenticated`."""
        return cls(service, await service.authenticate(request), request)

    def download_url(self, file: File) -> str:
        return _origin(self.request) + self._signed_in.link(file.id)

    async def own_tasks(self, limit: int, after: str | None = None) -> list[Task]:
        """The root tasks of the caller's subject, newest first. A token confined to a task gets that task's subtree."""
        own = None if self.viewer.task_id else TaskFilter(owner=self.viewer.subject, roots_only=True)
        return await self.reads.tasks(own, limit, after)

    async def cancel(self, task_id: str, reason: str | None = None) -> TaskStatus:
        """Cancels the task. A repeat succeeds too, but a task that ended in any other way raises TASK_FINISHED."""
        try:
            await self.engine.cancel_task(task_id, reason, viewer=self.viewer)
        except Refusal as refusal:
            if refusal.code is not ErrorCode.TASK_FINISHED:
                raise
            if (await self.statuses.of(task_id)).task.state is not TaskState.CANCELLED:
                raise
        return await self.statuses.of(task_id)

    async def question_in(self, task_id: str, wait_id: str) -> Wait | None:
        """The question with that id, if it is in the task's tree and is put to the caller. It may be closed."""
        wait = await self.reads.get(Wait, wait_id)
        is_in_tree = wait is not None and ids.tree_of(wait.id) == ids.tree_of(task_id)
        return wait if wait and is_in_tree and self.statuses.is_question_for_viewer(wait) else None

    async def follow(self, status: TaskStatus, seconds: float | None = None) -> AsyncGenerator[Event | TaskStatus]:
        """The task's progress messages and statuses, until it finishes or has a question for the caller.

        It ends early after `seconds`, and when the server stops, the sign-in lapses or the database is unavailable.
        It raises no error in those cases, because the caller still has to be given the task's id.
        """
        deadline = None if seconds is None else asyncio.get_running_loop().time() + seconds
        with (
            self._service.stream(self.stop_following),
            self._service.sign_in.watching(self._signed_in, self._signed_out),
        ):
            async with aclosing(self.statuses.follow(status)) as updates:
                while not (status.needs_viewer or self._stopped):
                    try:
                        async with asyncio.timeout_at(deadline) as self._waiting:
                            update = await anext(updates)
                    except (TimeoutError, DatabaseError):
                        return
                    finally:
                        self._waiting = None
                    if isinstance(update, TaskStatus):
                        status = update
                    yield update

    async def wait(self, status: TaskStatus, seconds: float | None = None) -> TaskStatus:
        """The last status that `follow` gives."""
        async for update in self.follow(status, seconds):
            if isinstance(update, TaskStatus):
                status = update
        return status

    def stop_following(self) -> None:
        self._stopped = True
        if self._waiting and not self._waiting.expired():
            self._waiting.reschedule(0)

    def _signed_out(self, reason: str) -> None:
        self.sign_out_reason = reason
        self.stop_following()
