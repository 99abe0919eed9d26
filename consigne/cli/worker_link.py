"""The socket between `consigne serve --workers N` and one of its worker processes."""

import asyncio
import json
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from typing import Any, Literal, Self

from consigne.engine.storage.changes import Commit
from consigne.engine.storage.store import Store, notices_of

Kind = Literal["ready", "failing", "notices"]
"""The kind "ready" names a worker, "failing" lists its loops that are down, and "notices" says what changed."""

_LONGEST_LINE = 1 << 24
_BACKLOG_BYTES = 1 << 16


class Link:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer

    @classmethod
    async def over(cls, end: socket.socket) -> Self:
        return cls(*await asyncio.open_unix_connection(sock=end, limit=_LONGEST_LINE))

    def send(self, kind: Kind, words: list[str]) -> None:
        """Drops notices if the other process has stopped reading. It finds those changes by polling instead."""
        if self._writer.is_closing():
            return
        if kind != "notices" or self._writer.transport.get_write_buffer_size() <= _BACKLOG_BYTES:
            self._writer.write(json.dumps([kind, words]).encode() + b"\n")

    async def messages(self) -> AsyncIterator[tuple[Kind, Any]]:
        """Until the other process ends."""
        with suppress(ConnectionError, asyncio.IncompleteReadError):
            while True:
                yield json.loads(await self._reader.readuntil())

    def close(self) -> None:
        self._writer.close()


def announce_commits(store: Store, send: Callable[[list[str]], None]) -> None:
    """On SQLite, which has no NOTIFY, sends each commit's notices so that others need not wait for a poll."""

    def committed(commit: Commit) -> None:
        if notices := notices_of(commit):
            send(notices)

    if not store.db.shared:
        store.on_commit(committed)
