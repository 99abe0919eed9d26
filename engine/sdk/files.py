"""Files, as agents, tools and transports hold them."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from contextvars import ContextVar
from dataclasses import dataclass

from consigne import models
from consigne.engine.errors import rejection
from consigne.engine.replay.loop import RunLoop
from consigne.engine.storage import blobs
from consigne.models import ids
from consigne.models.db.database import Reader, Unavailable


@dataclass(frozen=True)
class File:
    """A file of the working set. It never changes, and can be passed to tools and to children."""

    id: str
    task_id: str
    name: str
    version: int
    media_type: str
    size: int
    sha256: str

    @classmethod
    def of(cls, row: models.File) -> "File":
        return cls(row.id, row.task_id, row.name, row.version, row.media_type, row.size, row.sha256)

    async def stream(self) -> AsyncIterator[bytes]:
        if (readable_files := current.get()) is None:
            raise RuntimeError(
                "A file is read inside an agent, a tool or a transport. Elsewhere, use engine.read_file."
            )
        readable_files.check([self])
        number = 0
        while chunk := await readable_files.chunk(self.id, number):
            yield chunk
            number += 1

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self.stream()

    async def read(self) -> bytes:
        return b"".join([chunk async for chunk in self.stream()])


class ReadableFiles:
    """The files that an agent, a tool or a transport may read: those of `tree_ids`, and `earlier_file_ids`."""

    def __init__(self, db: Reader, tree_ids: Iterable[str]) -> None:
        self.tree_ids = list(tree_ids)
        self.earlier_file_ids: tuple[str, ...] = ()
        """The files of the previous cycle's outcome, and of the conversation's earlier turns."""
        self._db = db
        self._loop = asyncio.get_running_loop()
        self._last: models.File | None = None

    def check(self, files: Iterable[File]) -> tuple[str, ...]:
        """Returns the files' ids without duplicates. Raises `Rejected` if one of them may not be read."""
        file_ids = []
        for file in files:
            if not isinstance(file, File):
                raise TypeError(f"Expected a File, such as ctx.write_file returns; got {type(file).__name__}.")
            if ids.kind_of(file.id) != models.File.KIND or not (
                ids.tree_of(file.id) in self.tree_ids or file.id in self.earlier_file_ids
            ):
                raise rejection(f"The file {file.name!r} is not in this task's working set.")
            file_ids.append(file.id)
        return tuple(dict.fromkeys(file_ids))

    async def chunk(self, id: str, number: int) -> bytes:
        """Returns the file's chunk of that number, counted from 0. Past the end of the file, it is empty."""
        loop, reading = asyncio.get_running_loop(), self._read(id, number)
        if isinstance(loop, RunLoop):
            return await loop.pause_for(reading)
        if loop is not self._loop:  # A tool in a thread, under `asyncio.run`.
            return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(reading, self._loop))
        return await reading

    async def _read(self, id: str, number: int) -> bytes:
        while True:
            try:
                row = self._last if self._last and self._last.id == id else await self._db.get(models.File, id)
                self._last = row
                chunk = None if row is None else await blobs.chunk(self._db, row, number)
            except Unavailable:
                await asyncio.sleep(0.5)  # An outage must not fail the task.
                continue
            if chunk is None:
                raise rejection("The file does not exist.")
            return chunk

    async def load(self, file_ids: Iterable[str]) -> list[File]:
        file_ids = list(file_ids)
        rows = {row.id: row for row in await self._db.select(models.File, id__in=file_ids)} if file_ids else {}
        return [File.of(rows[id]) for id in file_ids if id in rows]

    async def list_all(self) -> list[File]:
        return [File.of(row) for row in await self._db.select(models.File, tree_id__in=self.tree_ids, order="id")]


current: ContextVar[ReadableFiles | None] = ContextVar("consigne_readable_files", default=None)
