"""Runs the server in uvicorn."""

import asyncio
import logging
import socket
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import TYPE_CHECKING, Any, Protocol

import uvicorn
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol
from websockets.frames import CloseCode
from websockets.protocol import State

from consigne.engine.lifecycle import RunningEngine
from consigne.server.application import create_app
from consigne.server.sockets import message_too_large
from consigne.settings import Settings
from consigne.signals import on_first_signal

if TYPE_CHECKING:
    from consigne.app import App

log = logging.getLogger("consigne")

_REQUEST_GRACE_SECONDS = 10
_STALL_SECONDS = 0.5


class Workers(Protocol):
    """Worker processes that start before the server listens, and stop with it."""

    def running(self, engine: RunningEngine) -> AbstractAsyncContextManager[None]: ...

    def stop(self) -> None: ...


class _SocketProtocol(WebSocketsSansIOProtocol):
    """Uvicorn's WebSocket protocol, with fewer writes and a clearer error for a message that is too large."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        fail, limit = self.conn.fail, self.config.ws_max_size

        def fail_naming_the_setting(code: int, reason: str = "") -> None:
            """The library refuses a long message by its header, before our own check can see it."""
            fail(code, message_too_large(limit) if code == CloseCode.MESSAGE_TOO_BIG else reason)

        self.conn.fail = fail_naming_the_setting  # type: ignore[method-assign]

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        del self.conn.fail  # Breaks a reference cycle, so that the connection's buffers are freed at once.

    async def send(self, message: Any) -> None:
        """Buffers a message if another follows at once, because one write for both is much cheaper than two."""
        if message.get("more") and self.conn.state is State.OPEN and self.writable.is_set():
            self.conn.send_text(message["text"].encode())
        else:
            await super().send(message)


async def _listen(server: uvicorn.Server, sock: socket.socket, ready: Callable[[], None]) -> None:
    """Like `server.serve`, but without its signal handlers, which would end the process before the engine stops."""
    server.config.load()
    server.lifespan = server.config.lifespan_class(server.config)
    await server.startup([sock])
    ready()
    await server.main_loop()
    dropping = asyncio.create_task(_drop_stalled(server))
    try:
        await server.shutdown([sock])
    finally:
        dropping.cancel()


async def _drop_stalled(server: uvicorn.Server) -> None:
    """Aborts connections whose clients have stopped reading. They would keep the server from stopping."""
    unsent: dict[Any, int] = {}
    while True:
        before = unsent
        unsent = {each.transport: each.transport.get_write_buffer_size() for each in server.server_state.connections}
        for transport, size in unsent.items():
            if size and before.get(transport) == size:
                transport.abort()
        await asyncio.sleep(_STALL_SECONDS)


async def serve(
    app: "App",
    settings: Settings,
    sock: socket.socket,
    *,
    work: bool = True,
    ready: Callable[[], None] = lambda: None,
    signals: bool = True,
    workers: Workers | None = None,
    private_token: str | None = None,
    monitoring_only: bool = False,
) -> None:
    """Serves on a bound socket until SIGTERM, SIGINT or cancellation, then stops gracefully.

    A second signal ends the process at once. With `signals` false, they are left to the caller.
    A `private_token` stands in for the admin token, and is stored nowhere.
    """
    asgi = create_app(app, settings, work)
    if monitoring_only:
        asgi.keep_only_monitoring()
    config = uvicorn.Config(
        asgi,
        interface="asgi3",
        lifespan="off",
        http="httptools",
        ws=_SocketProtocol,
        ws_max_size=settings.max_socket_message_bytes,
        ws_per_message_deflate=False,
        ws_ping_timeout=None,  # A slow reader answers pings late. Sending them still lets TCP detect a dead peer.
        timeout_keep_alive=75,
        timeout_graceful_shutdown=_REQUEST_GRACE_SECONDS,
        backlog=4096,
        proxy_headers=False,
        server_header=False,
        log_config=None,
        log_level="warning",  # Lower levels log paths and frames, which hold download links and tokens.
        access_log=False,
    )
    server = uvicorn.Server(config)
    async with asgi.running(private_token) as service, workers.running(service.engine) if workers else nullcontext():

        def stop() -> None:
            server.should_exit = True
            service.wind_down()
            if workers:
                workers.stop()

        def interrupt(number: int) -> None:
            log.info("Stopping once the calls in flight are recorded. A second signal stops at once.")
            stop()

        with on_first_signal(interrupt, second_kills=True) if signals else nullcontext():
            serving = asyncio.create_task(_listen(server, sock, ready))
            try:
                await asyncio.shield(serving)
            finally:
                stop()
                await asyncio.wait([serving])
