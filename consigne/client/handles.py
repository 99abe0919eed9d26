"""A task's id, with the client's methods for that task."""

from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from consigne.client.errors import RequestFailed
from consigne.client.events import TaskEvent
from consigne.client.files import FileSource
from consigne.client.results import Task, Wait

if TYPE_CHECKING:
    from consigne.client.client import Client


@dataclass(frozen=True)
class TaskHandle:
    """A handle holds nothing but the id. To come back later, keep `id` and give it to `Client.handle`."""

    client: "Client" = field(repr=False)
    id: str

    async def get(self) -> Task:
        """The task as it stands now."""
        if (task := await self.client.task(self.id)) is None:
            raise RequestFailed(f"There is no task {self.id}.", "NOT_FOUND")
        return task

    async def result(self, timeout: float | None = None) -> Task:
        """The task once it is finished, whether or not it completed. A `TimeoutError` leaves it running."""
        return await self.client.finished(self.id, timeout)

    async def next_wait(self, timeout: float | None = None) -> Wait | None:
        """The next question, approval or verification that this token can resolve. None once the task is finished."""
        return await self.client.next_wait(self.id, timeout)

    def events(self, after: str | None = None, *, descendants: bool = True) -> AsyncGenerator[TaskEvent]:
        """Each event once and in order, from the start or after a cursor, until the task is finished."""
        return self.client.events(self.id, after, descendants=descendants)

    async def amend(self, text: str, *, expected_revision: int | None = None, files: Sequence[FileSource] = ()) -> Task:
        """Without `expected_revision`, it amends whichever revision is current."""
        revision = (await self.get()).revision if expected_revision is None else expected_revision
        return await self.client.amend_task(self.id, revision, text, files=files)

    async def signal(self, name: str, payload: Any = None, *, idempotency_key: str | None = None) -> Task | None:
        return await self.client.signal_task(self.id, name, payload, idempotency_key=idempotency_key)

    async def pause(self) -> Task:
        return await self.client.pause_task(self.id)

    async def resume(self) -> Task:
        return await self.client.resume_task(self.id)

    async def cancel(self, reason: str | None = None) -> Task:
        return await self.client.cancel_task(self.id, reason)

    async def retry(self) -> Task:
        return await self.client.retry_task(self.id)
