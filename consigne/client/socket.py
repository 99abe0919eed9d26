"""One WebSocket that carries many subscriptions, in the `graphql-transport-ws` protocol."""

import asyncio
import itertools
import json
from collections.abc import AsyncGenerator
from contextlib import suppress
from typing import Any

from websockets.asyncio.client import ClientConnection
from websockets.exceptions import ConnectionClosed

from consigne.client.errors import data_of
from consigne.client.inputs import Json

_MAX_UNREAD_CHARACTERS = 4 << 20


class FellBehind(Exception):
    """The subscription was dropped because its reader is slow. The reader has to subscribe again."""


class _Inbox:
    """The messages of one subscription that its reader has not taken yet, each with its length."""

    def __init__(self) -> None:
        self.messages: asyncio.Queue[tuple[Json | Exception, int]] = asyncio.Queue()
        self.characters = 0


class Socket:
    """A slow reader neither holds up the other subscriptions nor fills the memory: it gets `FellBehind`."""

    def __init__(self, connection: ClientConnection) -> None:
        """Takes a connection whose token the server has already accepted."""
        self._connection = connection
        self._ids = map(str, itertools.count())
        self._inboxes: dict[str, _Inbox] = {}
        self._reader = asyncio.create_task(self._read())

    @property
    def is_open(self) -> bool:
        return not self._reader.done()

    @property
    def subscriptions(self) -> int:
        return len(self._inboxes)

    async def close(self) -> None:
        await self._connection.close()
        await self._reader

    async def subscribe(self, request: str) -> AsyncGenerator[Json]:
        """The data of each result. Raises `ConnectionClosed` if the socket closes before the subscription ends."""
        id = next(self._ids)
        inbox = self._inboxes[id] = _Inbox()
        try:
            await self._connection.send(f'{{"id":"{id}","type":"subscribe","payload":{request}}}')
            while True:
                message, length = await inbox.messages.get()
                inbox.characters -= length
                if isinstance(message, Exception):
                    raise message
                if message["type"] == "complete":
                    return
                yield data_of(message["payload"] if message["type"] == "next" else {"errors": message["payload"]})
        finally:
            await self._unsubscribe(id)

    async def _unsubscribe(self, id: str) -> None:
        if self._inboxes.pop(id, None):
            with suppress(ConnectionClosed):
                await self._connection.send(f'{{"id":"{id}","type":"complete"}}')

    async def _read(self) -> None:
        try:
            while True:
                text = await self._connection.recv()
                await self._deliver(json.loads(text), len(text))
        except ConnectionClosed as closed:
            for inbox in self._inboxes.values():
                inbox.messages.put_nowait((closed, 0))

    async def _deliver(self, message: dict[str, Any], length: int) -> None:
        if message["type"] == "ping":
            await self._connection.send('{"type":"pong"}')
        elif inbox := self._inboxes.get(id := message.get("id", "")):
            inbox.messages.put_nowait((message, length))
            inbox.characters += length
            if message["type"] != "next":
                del self._inboxes[id]
            elif inbox.characters - length > _MAX_UNREAD_CHARACTERS:
                inbox.messages.put_nowait((FellBehind(), 0))
                await self._unsubscribe(id)
