"""The `graphql-transport-ws` protocol, for every kind of operation."""

import asyncio
import json
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

from graphql import OperationType
from starlette.requests import HTTPConnection
from starlette.types import Receive, Scope, Send

from consigne.engine.auth.caller import Caller
from consigne.engine.auth.tokens import Unauthenticated
from consigne.engine.errors import Refusal, too_large
from consigne.models.db.database import DatabaseError
from consigne.resolvers.api import AnyOperation
from consigne.resolvers.replies import Failed, encode_error
from consigne.server import large_requests, parsing
from consigne.server.service import Service

PROTOCOL = "graphql-transport-ws"
_INIT_SECONDS = 10
_CLOSE_SECONDS = 1
_REASON_BYTES = 123
"""The longest reason that fits in a WebSocket's close frame."""
_ID_LENGTH = 256
_LENGTH_BEFORE_SIGN_IN = 1 << 16
_LOAD_PER_OPERATION = 1 << 16
"""Each running query or mutation adds this and its size to the socket's load. Reading pauses above `_MAX_LOAD`."""
_MAX_LOAD = 256 * _LOAD_PER_OPERATION


def message_too_large(limit: int) -> str:
    return too_large("The message is over", "max_socket_message_bytes", limit).message


class _Close(Exception):
    def __init__(self, code: int, reason: str) -> None:
        self.code = code
        self.reason = reason


class Socket:
    """One connection. Each operation runs in its own asyncio task, which waits if the client reads slowly."""

    def __init__(self, service: Service, scope: Scope, receive: Receive, send: Send) -> None:
        self._service = service
        self._settings = service.settings
        self._scope, self._receive, self._send = scope, receive, send
        self._caller: Caller | None = None
        self._operations: dict[str, asyncio.Task[None]] = {}
        """The operations whose results the client still wants, by id."""
        self._running: dict[asyncio.Task[None], OperationType] = {}
        """Every operation that has not ended, including a mutation whose result the client no longer wants."""
        self._subscriptions: set[str] = set()
        self._load = 0
        self._load_fell = asyncio.Event()
        self._loop = asyncio.get_running_loop()
        self._closing: asyncio.Future[_Close | None] = self._loop.create_future()
        self._cleanup = ExitStack()

    async def run(self) -> None:
        await self._receive()  # The `websocket.connect` event.
        agreed = PROTOCOL in self._scope.get("subprotocols", ())
        await self._send({"type": "websocket.accept", "subprotocol": PROTOCOL if agreed else None})
        if not agreed:
            self._close(4406, f"Use the subprotocol {PROTOCOL}.")
        init_timer = self._loop.call_later(_INIT_SECONDS, self._close_unless_initialised)
        reading = asyncio.create_task(self._read())
        try:
            with (
                self._cleanup,
                self._service.stream(lambda: self._close(1012, "The server is stopping or its data was restored.")),
            ):
                close = await self._closing
        finally:
            init_timer.cancel()
            reading.cancel()
            for id in list(self._operations):
                self._drop(id)
        if close:
            reason = close.reason.encode(errors="replace")[:_REASON_BYTES].decode(errors="ignore")
            with suppress(OSError, RuntimeError, TimeoutError):
                async with asyncio.timeout(_CLOSE_SECONDS):
                    await self._send({"type": "websocket.close", "code": close.code, "reason": reason})
        await asyncio.wait([reading, *self._running])

    def _close(self, code: int | None = None, reason: str = "") -> None:
        """Starts to close the socket. Pass no code if the client has already gone."""
        if not self._closing.done():
            self._closing.set_result(_Close(code, reason) if code else None)

    def _close_unless_initialised(self) -> None:
        if self._caller is None:
            self._close(4408, "Connection initialisation timeout")

    async def _read(self) -> None:
        try:
            while (frame := await self._receive())["type"] == "websocket.receive" and not self._closing.done():
                await self._handle(frame.get("text"))
            self._close()
        except _Close as close:
            self._close(close.code, close.reason)
        except Refusal as refusal:
            self._close(4400, refusal.message)
        except Unauthenticated as error:
            self._close(4403, str(error))
        except DatabaseError as error:
            self._close(1013, str(error))
        finally:
            self._close(1011, "Internal error.")

    async def _handle(self, text: str | None) -> None:
        if text is None:
            raise _Close(4400, "Messages must be text, not binary.")
        if self._caller is None and len(text) > _LENGTH_BEFORE_SIGN_IN:
            raise _Close(
                1009, f"Until a token is accepted, a message has {_LENGTH_BEFORE_SIGN_IN:,} characters at most."
            )
        if len(text) > (limit := self._settings.max_socket_message_bytes):
            raise _Close(1009, message_too_large(limit))
        parse = partial(parsing.parse_json, text, "The message", self._settings.max_json_depth)
        message = await large_requests.parsed(len(text), parse)
        match message.get("type") if isinstance(message, dict) else None:
            case "subscribe":
                await self._start(_id_of(message), message.get("payload"), len(text))
            case "complete":
                self._drop(_id_of(message))
            case "connection_init":
                await self._initialise(message.get("payload") or {})
            case "ping":
                await self._send_text('{"type":"pong"}')
            case "pong":
                pass
            case _:
                raise _Close(4400, "A message is an object of type connection_init, subscribe, complete, ping or pong.")

    async def _initialise(self, payload: Any) -> None:
        if self._caller:
            raise _Close(4429, "Too many initialisation requests")
        if not isinstance(payload, dict):
            raise _Close(4400, "The payload of connection_init must be an object.")
        given = next((str(value) for name, value in payload.items() if name.lower() == "authorization"), None)
        self._caller = await self._service.authenticate(HTTPConnection(self._scope), given)
        # On 4403 clients connect again and ask their application for a token, which may be a fresh one.
        watching = self._service.sign_in.watching(self._caller, lambda reason: self._close(4403, reason))
        self._cleanup.enter_context(watching)
        await self._send_text('{"type":"connection_ack"}')

    async def _start(self, id: str, payload: Any, size: int) -> None:
        if self._caller is None:
            raise _Close(4401, "Unauthorized")
        if id in self._operations:
            raise _Close(4409, f"Subscriber for {id} already exists")
        head = f'{{"id":{json.dumps(id)},"type":'  # How every message about this operation starts.
        try:
            request = parsing.graphql_request(payload, self._service.persisted_queries)
            prepare = partial(self._service.api.prepare, request, self._caller)
            operation = await large_requests.parsed(size, prepare)
            subscribes = operation.kind is OperationType.SUBSCRIPTION
            if subscribes and len(self._subscriptions) >= (limit := self._settings.max_socket_subscriptions):
                refusal = too_large("The subscriptions on this socket are at", "max_socket_subscriptions", limit)
                raise Failed(encode_error(refusal.code, refusal.message))
        except Failed as failed:
            await self._send_text(f'{head}"error","payload":{failed.errors}}}')
            return
        task = self._operations[id] = self._loop.create_task(self._perform(id, head, operation))
        self._running[task] = operation.kind
        load = 0 if subscribes else _LOAD_PER_OPERATION + size
        task.add_done_callback(partial(self._ended, load))
        if subscribes:
            self._subscriptions.add(id)
        self._load += load
        while self._load > _MAX_LOAD:  # Backpressure: the next message is not read until the load falls.
            self._load_fell.clear()
            await self._load_fell.wait()

    def _ended(self, load: int, task: asyncio.Task[None]) -> None:
        del self._running[task]
        self._load -= load
        self._load_fell.set()

    def _drop(self, id: str) -> None:
        """Stops an operation. A mutation still runs to its end, but its result is not sent."""
        self._subscriptions.discard(id)
        if (task := self._operations.pop(id, None)) and self._running.get(task) is not OperationType.MUTATION:
            task.cancel()

    async def _perform(self, id: str, head: str, operation: AnyOperation) -> None:
        def wanted() -> bool:
            # The task is looked up each time: in a local variable, it would form a cycle with its own traceback.
            return self._operations.get(id) is asyncio.current_task(self._loop)

        async def send_results(results: Sequence[str]) -> None:
            complete_follows = operation.is_ending or operation.kind is not OperationType.SUBSCRIPTION
            for number, result in enumerate(results, 1):
                if wanted():
                    more = complete_follows or number < len(results)
                    await self._send_text(f'{head}"next","payload":{result}}}', more=more)

        last = f'{head}"complete"}}'
        try:
            if operation.kind is OperationType.SUBSCRIPTION:
                await operation.stream(send_results)
            else:
                await send_results([await operation.execute()])
        except Failed as failed:
            last = f'{head}"error","payload":{failed.errors}}}'
        if wanted():
            del self._operations[id]
            self._subscriptions.discard(id)
            await self._send_text(last)

    async def _send_text(self, text: str, *, more: bool = False) -> None:
        """`more` is a hint that another message follows at once. Only `running._SocketProtocol` uses it."""
        if not self._closing.done():
            try:
                await self._send({"type": "websocket.send", "text": text, "more": more})
            except (OSError, RuntimeError):  # ASGI servers differ in which one they raise for a closed socket.
                self._close()


def _id_of(message: dict[str, Any]) -> str:
    if not isinstance(id := message.get("id"), str) or not 0 < len(id) <= _ID_LENGTH:
        raise _Close(4400, f"The message needs an `id`: a string of 1 to {_ID_LENGTH} characters.")
    return id
