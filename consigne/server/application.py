"""The ASGI app. It routes requests, and starts and stops the engine."""

import asyncio
import contextvars
import signal
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any

import strawberry
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, HTTPConnection, Request
from starlette.responses import Response
from starlette.routing import Mount, Route, Router, WebSocketRoute
from starlette.types import Receive, Scope, Send
from starlette.websockets import WebSocket

from consigne.engine.auth.tokens import Unauthenticated
from consigne.engine.errors import Refusal
from consigne.models.db.database import DatabaseError
from consigne.resolvers.api import schema as plain_schema
from consigne.resolvers.root import create_schema
from consigne.server import error_responses, files, http, markdown, monitoring, pages, parsing
from consigne.server.origins import OriginGuard
from consigne.server.protocols import routes as protocols
from consigne.server.service import Service
from consigne.server.sockets import Socket
from consigne.settings import Settings
from consigne.signals import on_first_signal

if TYPE_CHECKING:
    from consigne.app import App

Handler = Callable[[Service, Request], Awaitable[Response]]


class Server:
    """An ASGI app.

    A mounted app gets no lifespan events: give `lifespan` to the host, or the engine starts at the first request.
    """

    def __init__(self, app: "App", settings: Settings, *, work: bool = True, extensions: Sequence[Any] = ()) -> None:
        self._extended_schema = create_schema(extensions) if extensions else None
        self.schema: strawberry.Schema = self._extended_schema or plain_schema
        self.service: Service | None = None
        self._app, self._settings, self._work = app, settings, work
        self._engine_task: asyncio.Task[None] | None = None
        """Runs the engine for a host that sends no lifespan events. The event loop holds a task only weakly."""
        self._started: asyncio.Future[Service] | None = None
        routes = [
            self._route("/graphql", http.graphql, "POST", "GET"),
            WebSocketRoute("/graphql", self._socket),
            self._route("/files", files.upload, "POST"),
            self._route("/files/{signed}", files.download, "GET"),
            self._route("/mcp", protocols.mcp, "POST"),
            self._route(protocols.MCP_SIGN_IN_PATH, protocols.mcp_sign_in, "GET"),
            self._route("/a2a/{agent:path}/.well-known/agent-card.json", protocols.a2a_card, "GET"),
            self._route("/a2a/{agent:path}", protocols.a2a, "POST"),
            self._route("/healthz", monitoring.health, "GET"),
            self._route("/metrics", monitoring.metrics, "GET"),
            self._route("/", _console, "GET"),
            self._route("/console/markdown", markdown.parse, "POST"),
            Mount("/console", pages.Assets(directory=pages.CONSOLE, check_dir=False)),
            Mount("/graphiql", pages.Assets(directory=pages.GRAPHIQL)),
        ]
        self._router = Router(routes, lifespan=self.lifespan)
        self._guarded = OriginGuard(self._dispatch, settings.origins)

    def keep_only_monitoring(self) -> None:
        """Removes every route except `/healthz` and `/metrics`. A worker's port must give no access to tasks."""
        self._router.routes = [
            route
            for route in self._router.routes
            if isinstance(route, Route) and route.path in ("/healthz", "/metrics")
        ]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._router(scope, receive, send)
            return
        scope = {**scope, "app": self}
        if prefix := self._settings.root_path:
            scope["root_path"] = prefix + scope.get("root_path", "")
            if not f"{scope['path']}/".startswith(f"{prefix}/"):  # A proxy may or may not have cut it off.
                scope["path"] = prefix + scope["path"]
        await self._guarded(scope, receive, send)

    @asynccontextmanager
    async def lifespan(self, host: object = None) -> AsyncIterator[None]:
        """Runs the engine. It fits the `lifespan` parameter of Starlette and FastAPI."""
        async with self.running() as service:

            def stop(number: int) -> None:
                service.wind_down()  # The ASGI server ends the lifespan only once every stream has ended.
                signal.raise_signal(number)

            with on_first_signal(stop):
                yield

    @asynccontextmanager
    async def running(self, private_token: str | None = None) -> AsyncIterator[Service]:
        async with (
            self._app.running(self._settings, work=self._work) as engine,
            Service.over(
                engine, self._settings, private_token, self._extended_schema, self._app.authenticator
            ) as service,
        ):
            self.service = service
            try:
                yield service
            finally:
                self.service = None

    async def context(self, token: str) -> object:
        """The `context_value` for one call of `schema.execute` or `schema.subscribe`. Raises `Unauthenticated`."""
        service = self.service or await self._start_without_lifespan()
        connection = HTTPConnection({"type": "http", "headers": [], "root_path": self._settings.root_path})
        return service.api.context(await service.authenticate(connection, f"Bearer {token}"))

    def _route(self, path: str, handler: Handler, *methods: str) -> Route:
        async def endpoint(request: Request) -> Response:
            try:
                return await handler(self.service or await self._start_without_lifespan(), request)
            except Refusal as refusal:
                return error_responses.refused(refusal)
            except Unauthenticated as error:
                return error_responses.failure(401, "UNAUTHENTICATED", str(error), {"www-authenticate": "Bearer"})
            except DatabaseError as error:
                return error_responses.failure(503, "UNAVAILABLE", str(error), {"retry-after": "1"})
            except ClientDisconnect:
                return error_responses.refused(parsing.malformed("The request was cut short."))

        return Route(path, endpoint, methods=list(methods))

    async def _socket(self, socket: WebSocket) -> None:
        await Socket(
            self.service or await self._start_without_lifespan(), socket.scope, socket._receive, socket._send
        ).run()

    async def _dispatch(self, scope: Scope, receive: Receive, send: Send) -> None:
        # When this app is mounted, the host's exception handlers would otherwise format our errors.
        scope.pop("starlette.exception_handlers", None)
        try:
            await self._router(scope, receive, send)
        except HTTPException as error:
            code = "NOT_FOUND" if error.status_code == 404 else "INVALID_INPUT"
            await error_responses.failure(error.status_code, code, error.detail, error.headers)(scope, receive, send)

    async def _start_without_lifespan(self) -> Service:
        if self._started is None:
            self._started = asyncio.get_running_loop().create_future()
            self._engine_task = asyncio.create_task(
                self._run_without_lifespan(self._started), context=contextvars.Context()
            )
        return await asyncio.shield(self._started)

    async def _run_without_lifespan(self, started: asyncio.Future[Service]) -> None:
        """Runs the engine if the host sends no lifespan events.

        On SIGTERM or SIGINT it stops the engine first, and then raises the signal again for the host to handle.
        """
        signalled: asyncio.Future[int] = asyncio.get_running_loop().create_future()
        try:
            async with self.running() as service:
                started.set_result(service)
                try:
                    with on_first_signal(signalled.set_result):
                        await signalled
                except asyncio.CancelledError:  # The event loop is closing, and has cancelled the committer too.
                    self._started = None
                    await service.engine.kill()
                    raise
        except Exception as error:
            if started.done():
                raise
            self._started = None
            started.set_exception(error)
        finally:
            if signalled.done() and not signalled.cancelled():
                signal.raise_signal(signalled.result())


def create_app(app: "App", settings: Settings, work: bool = True, extensions: Sequence[Any] = ()) -> Server:
    return Server(app, settings, work=work, extensions=extensions)


async def _console(service: Service, request: Request) -> Response:
    return pages.console(own_sign_in=service.sign_in.takes_cookies)
