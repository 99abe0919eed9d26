"""The half of the client that changes nothing: queries, subscriptions and downloads."""

import asyncio
import os
import re
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from pathlib import Path
from typing import Any, TypeVar, Unpack
from urllib.parse import urljoin

from consigne.client import files
from consigne.client.connection import Connection
from consigne.client.events import TaskEvent
from consigne.client.inputs import Json, TaskFilter, api_input
from consigne.client.reports import UsageFilter, UsageReport
from consigne.client.results import Agent, File, FileSummary, Goal, Task, TaskSummary, Viewer, Wait
from consigne.client.selections import Result, selection

R = TypeVar("R", bound=Result)

_PAGE_SIZE = 100
_FOR_A_PERSON = ("QUESTION", "APPROVAL", "VERIFICATION")
_STRING_OR_COMMENT = re.compile(r'"""(?:\\"""|.)*?"""|"(?:\\.|[^"\\])*"|#[^\r\n]*', re.DOTALL)


class ReadMethods:
    _connection: Connection

    async def query(self, document: str, /, **variables: Any) -> Json:
        """The data of any GraphQL query, for fields that the other methods leave out.

        A mutation is sent only once, because the client cannot tell whether it is safe to repeat.
        """
        return await self._connection.request(document, variables, retry=not _has_mutation(document))

    def subscribe(self, document: str, variables: Json) -> AsyncGenerator[Json]:
        """The data of each result of any GraphQL subscription.

        After a lost connection it subscribes again with `variables` as they are then, so keep your cursor in them.
        """
        if _has_mutation(document):
            raise ValueError("`subscribe` would repeat a mutation after a lost connection. Send it with `query`.")
        return self._connection.subscribe(document, variables)

    async def viewer(self) -> Viewer:
        """Whom the token stands for."""
        return Viewer.model_validate((await self.query(f"{{ viewer {selection(Viewer)} }}"))["viewer"])

    async def agents(self) -> list[Agent]:
        return list(map(Agent.model_validate, (await self.query(f"{{ agents {selection(Agent)} }}"))["agents"]))

    async def task(self, id: str) -> Task | None:
        """None if there is no such task, or the token may not see it."""
        return await self._one("task", id, Task)

    async def goal(self, id: str) -> Goal | None:
        return await self._one("goal", id, Goal)

    def tasks(self, **filter: Unpack[TaskFilter]) -> AsyncGenerator[TaskSummary]:
        """The tasks that match, newest first. Pages are fetched as you iterate."""
        return self._all("tasks", TaskSummary, filter=("TaskFilter", api_input(filter)))

    def waits(self, kinds: Sequence[str] | None = None) -> AsyncGenerator[Wait]:
        """The inbox: the open waits of all the tasks that the token sees, oldest first."""
        return self._all("waits", Wait, kinds=("[WaitKind!]", kinds))

    async def usage(self, *group_by: str, limit: int = 1000, **filter: Unpack[UsageFilter]) -> UsageReport:
        """What the token's tasks have used, grouped by "day", "agent", "model", "owner" or "label"."""
        document = (
            "query ($by: [UsageDimension!], $filter: UsageFilter, $limit: Int!)"
            f" {{ usage(groupBy: $by, filter: $filter, limit: $limit) {selection(UsageReport)} }}"
        )
        data = await self.query(document, by=[each.upper() for each in group_by], filter=filter, limit=limit)
        return UsageReport.model_validate(data["usage"])

    def goals(self) -> AsyncGenerator[Goal]:
        return self._all("goals", Goal)

    async def finished(self, id: str, timeout: float | None = None) -> Task:
        """The task once it is finished, whether or not it completed. A `TimeoutError` leaves it running."""
        document = "subscription ($id: ID!) { taskChanged(taskId: $id) { finishedAt } }"
        async with asyncio.timeout(timeout), aclosing(self.subscribe(document, {"id": id})) as changes:
            while True:
                has_finished = (await anext(changes))["taskChanged"]["finishedAt"]
                # It may be retried or deleted before it is read. The subscription then tells of that.
                if has_finished and (task := await self.task(id)) and task.finished_at:
                    return task

    async def next_wait(self, id: str, timeout: float | None = None) -> Wait | None:
        """The first open question, approval or verification that this token can resolve, as soon as there is one.

        Those of the task's descendants count too. The result is None once the task is finished.
        """
        opened = f"events {{ ... on WaitOpened {{ wait {selection(Wait)} }} }}"
        async with asyncio.timeout(timeout), aclosing(self._event_batches(id, None, True, opened)) as batches:
            async for events in batches:
                for wait in (event["wait"] for event in events if event):
                    if wait["state"] == "OPEN" and wait["viewerCanResolve"] and wait["kind"] in _FOR_A_PERSON:
                        return Wait.model_validate(wait)
        return None

    async def changes(self, id: str) -> AsyncGenerator[Task]:
        """The task now, and again after each change. A slow reader skips to the latest. It never ends by itself."""
        document = f"subscription ($id: ID!) {{ taskChanged(taskId: $id) {selection(Task)} }}"
        async with aclosing(self.subscribe(document, {"id": id})) as results:
            async for data in results:
                yield Task.model_validate(data["taskChanged"])

    async def events(self, id: str, after: str | None = None, *, descendants: bool = True) -> AsyncGenerator[TaskEvent]:
        """Each event once and in order, from the start or after a cursor, until the task is finished."""
        async with aclosing(self._event_batches(id, after, descendants, f"events {selection(TaskEvent)}")) as batches:
            async for events in batches:
                for event in events:
                    yield TaskEvent.model_validate(event)

    def link(self, file: File) -> str:
        """An address from which a browser can download the file, for a few minutes after the file was read."""
        return urljoin(self._connection.url, file.url)

    def stream_file(self, file: FileSummary | str) -> AsyncGenerator[bytes]:
        return files.stream(self._connection, _id_of(file))

    async def read_file(self, file: FileSummary | str) -> bytes:
        return b"".join([chunk async for chunk in self.stream_file(file)])

    async def download(self, file: FileSummary | str, path: str | os.PathLike[str], *, overwrite: bool = False) -> Path:
        """Saves the file under that path, once it is whole and its checksum matches."""
        return await files.download(self._connection, _id_of(file), Path(path), overwrite=overwrite)

    async def _one(self, field: str, id: str, result: type[R]) -> R | None:
        found = (await self.query(f"query ($id: ID!) {{ {field}(id: $id) {selection(result)} }}", id=id))[field]
        return None if found is None else result.model_validate(found)

    async def _all(self, field: str, result: type[R], **arguments: tuple[str, Any]) -> AsyncGenerator[R]:
        """Every node of a connection. Each argument is its GraphQL type and its value."""
        declared = "".join(f", ${name}: {kind}" for name, (kind, _) in arguments.items())
        passed = "".join(f", {name}: ${name}" for name in arguments)
        document = f"""query ($after: String{declared}) {{ {field}(first: {_PAGE_SIZE}, after: $after{passed}) {{
            nodes {selection(result)} pageInfo {{ hasNextPage endCursor }}
        }} }}"""
        variables = {name: value for name, (_, value) in arguments.items()}
        while True:
            page = (await self._connection.request(document, variables))[field]
            for node in page["nodes"]:
                yield result.model_validate(node)
            if not page["pageInfo"]["hasNextPage"]:
                return
            variables["after"] = page["pageInfo"]["endCursor"]

    async def _event_batches(
        self, id: str, after: str | None, descendants: bool, fields: str
    ) -> AsyncGenerator[list[Json]]:
        document = f"""subscription ($id: ID!, $after: String, $descendants: Boolean!) {{
            taskEvents(taskId: $id, after: $after, descendants: $descendants) {{ cursor {fields} }}
        }}"""
        variables = {"id": id, "after": after, "descendants": descendants}
        async with aclosing(self.subscribe(document, variables)) as results:
            async for data in results:
                variables["after"] = data["taskEvents"]["cursor"]
                yield data["taskEvents"]["events"]


def _has_mutation(document: str) -> bool:
    """Whether the keyword is in the document. Parsing it would mean importing graphql-core, which is slow to load."""
    return re.search(r"(?<!\$)\bmutation\b", _STRING_OR_COMMENT.sub(" ", document)) is not None


def _id_of(file: FileSummary | str) -> str:
    return file if isinstance(file, str) else file.id
