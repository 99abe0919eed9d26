"""Reaches one server: by HTTP and by WebSocket, with new tries while the server is away."""

import asyncio
import logging
import math
import random
import time
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import aclosing
from functools import cached_property
from typing import Any, TypeVar
from urllib.parse import urljoin, urlsplit

import httpx
from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException
from websockets.typing import Subprotocol

from consigne.client.errors import RequestFailed, Unauthenticated, Unreachable, data_of
from consigne.client.inputs import Json, encode
from consigne.client.socket import FellBehind, Socket
from consigne.client.tokens import RenewableToken, TokenSource

T = TypeVar("T")

log = logging.getLogger("consigne.client")

SMALL_REQUEST = 32 << 10
"""The most characters that a mutation may have to go by WebSocket.

A message over the server's limit closes the socket, with all its subscriptions. This is far below the default limit.
"""
CLOSED = "This client is closed."
_REQUESTS_AT_ONCE = 16
"""More requests wait their turn here. In httpx's own queue, each costs time in proportion to the queue's length."""
_SUBSCRIPTIONS_PER_SOCKET = 500
_TIMEOUT_SECONDS = 60
_WORKING_SECONDS = 1
"""A subscription that lasted this long was working, even if it had nothing to send."""
_TEMPORARY_STATUSES = (408, 429, 502, 503, 504)
_TOKEN_REFUSED = 4403
_MESSAGE_TOO_LARGE = 1009


def base_url(text: str) -> str:
    """Takes an address as people paste it: with no scheme, with /graphql, or as the link that `serve` prints."""
    try:
        parts = urlsplit(text.strip() if "://" in text else f"http://{text.strip()}")
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise ValueError("The server's URL is not an address such as http://127.0.0.1:8000.")
    if "@" in parts.netloc:  # httpx would send them in the Authorization header, in place of the token.
        raise ValueError("The server's URL holds a user name or a password. Remove them: the client sends its token.")
    return f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/').removesuffix('/graphql')}"


class _SocketRefused(RequestFailed):
    """The server, or more likely a proxy in front of it, takes no WebSocket."""


class _SocketLost(Unreachable):
    """A socket that had been working for a while was closed. This starts a new outage."""


class Outage:
    """Paces the tries of one operation, and gives up once the server has been away for `retry_for` seconds."""

    def __init__(self, connection: "Connection") -> None:
        self._connection = connection
        self._since: float | None = None

    async def wait_to_retry(self, error: Unreachable) -> None:
        self._connection.check_usable()  # Closing the client also closes its sockets, which is no outage.
        if isinstance(error, _SocketLost):  # A resumed subscription may have had no result to end the last outage.
            self.end()
        is_first_failure = self._since is None
        self._since = self._since or time.monotonic()
        elapsed = time.monotonic() - self._since
        if elapsed >= self._connection.retry_for:
            raise error
        if is_first_failure:
            self._connection.on_outage(f"{error} Trying again.")
        await asyncio.sleep(min(0.1 + elapsed / 4, 5) * random.uniform(0.5, 1))

    def end(self) -> None:
        self._since = None


class Connection:
    def __init__(
        self, url: str, token: TokenSource, retry_for: float, trust_env: bool, unix_socket: str | None
    ) -> None:
        self.url = base_url(url)
        self.retry_for = retry_for
        self.on_outage: Callable[[str], None] = log.warning
        self.unix_socket = unix_socket
        # The token for a server on this machine must not go through a proxy that the environment names.
        self._trust_env = trust_env and urlsplit(self.url).hostname not in ("localhost", "127.0.0.1", "::1")
        self._token = RenewableToken(token)
        self._free_requests = asyncio.Semaphore(_REQUESTS_AT_ONCE)
        self._sockets: list[Socket] = []
        self._connecting: asyncio.Task[None] | None = None
        self._takes_sockets = True
        self._closed = False
        self._loop: asyncio.AbstractEventLoop | None = None

    def check_usable(self) -> None:
        """Raises if the client is closed, or if its connections belong to another event loop than the running one."""
        if self._closed:
            raise RuntimeError(CLOSED)
        self._loop = self._loop or asyncio.get_running_loop()
        if self._loop is not asyncio.get_running_loop():
            raise RuntimeError(
                "This Client was first used in another event loop, such as an earlier `asyncio.run`."
                " Make a Client in each loop, or use one BlockingClient for the whole program."
            )

    async def close(self) -> None:
        self._closed = True
        if self._connecting:
            self._connecting.cancel()
        await asyncio.gather(*(socket.close() for socket in self._sockets))
        if "_http" in vars(self):
            await self._http.aclose()

    async def retrying(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """Calls `attempt` again while the server is away, so it has to be safe to repeat."""
        outage = Outage(self)
        while True:
            try:
                return await attempt()
            except Unreachable as error:
                await outage.wait_to_retry(error)

    async def request(self, document: str, variables: Json, *, retry: bool = True) -> Json:
        """The data of a query or a mutation."""
        body = encode({"query": document, "variables": variables})

        async def attempt() -> Json:
            return data_of(await self.post("graphql", lambda: body, {"Content-Type": "application/json"}))

        return await (self.retrying(attempt) if retry else attempt())

    async def mutate(self, document: str, variables: Json) -> Json:
        """The data of a mutation that is safe to repeat.

        A small one goes by WebSocket, which costs a tenth of the processor time that httpx spends on a request.
        """
        request = encode({"query": document, "variables": variables})
        if self._takes_sockets and len(request) <= SMALL_REQUEST:
            try:
                return await self.retrying(lambda: self._only_result(request))
            except _SocketRefused:
                self._takes_sockets = False
        return await self.request(document, variables)

    async def subscribe(self, document: str, variables: Json, *, resume: bool = True) -> AsyncGenerator[Json]:
        """The data of each result. After a lost connection, it subscribes again with `variables` as they are then.

        Without `resume`, it only does so until the first result has come. A later loss just ends the iteration.
        """
        outage, tries_again = Outage(self), True
        while tries_again:
            request = encode({"query": document, "variables": variables})
            try:
                async with aclosing(self._subscribe_once(request)) as results:
                    async for data in results:
                        outage.end()
                        tries_again = resume
                        yield data
                return
            except FellBehind:
                pass
            except Unreachable as error:
                if tries_again:
                    await outage.wait_to_retry(error)

    async def post(self, path: str, content: Callable[[], Any], headers: dict[str, str]) -> Json:
        """One try, or two if the token had to be renewed. `content` makes the body for each."""

        async def send(token: str) -> httpx.Response:
            authorized = {**headers, "Authorization": f"Bearer {token}"}
            try:
                async with self._free_requests:
                    response = await self._http.post(f"{self.url}/{path}", content=content(), headers=authorized)
            except httpx.TransportError as error:
                raise self._unreachable(error) from error
            if response.status_code == 401:
                raise self._token_refused()
            return response

        return self._reply_in(await self._with_token(send))

    async def download(self, path: str) -> AsyncIterator[bytes]:
        """One try. `path` is a file's signed `url`."""
        try:
            async with self._http.stream("GET", urljoin(self.url, path)) as response:
                if response.status_code != 200:
                    await response.aread()
                    data_of(self._reply_in(response))
                async for chunk in response.aiter_bytes():
                    yield chunk
        except httpx.TransportError as error:
            raise self._unreachable(error) from error

    @cached_property
    def _http(self) -> httpx.AsyncClient:
        needs_tls = self.url.startswith("https:")  # Loading the certificates takes longer than a request.
        transport = httpx.AsyncHTTPTransport(uds=self.unix_socket, verify=False) if self.unix_socket else None
        return httpx.AsyncClient(
            timeout=_TIMEOUT_SECONDS,
            limits=httpx.Limits(max_connections=None),
            trust_env=self._trust_env,
            transport=transport,
            verify=needs_tls,
        )

    def _reply_in(self, response: httpx.Response) -> Json:
        if response.status_code in _TEMPORARY_STATUSES:
            raise self._unreachable(response.reason_phrase)
        reply = response.json() if "json" in response.headers.get("Content-Type", "") else None
        if not isinstance(reply, dict) or not reply.keys() & {"data", "errors", "uploadId"}:
            raise RequestFailed(f"{response.url} is not Consigne's API: it answered HTTP {response.status_code}.")
        return reply

    async def _with_token(self, use: Callable[[str], Awaitable[T]]) -> T:
        self.check_usable()
        return await self._token.use(use)

    async def _only_result(self, request: str) -> Json:
        try:
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                results = [data async for data in self._subscribe_once(request)]
        except TimeoutError:
            results = []
        if not results:
            raise self._unreachable("no reply")
        return results[0]

    async def _subscribe_once(self, request: str) -> AsyncGenerator[Json]:
        self.check_usable()
        subscribed_at = math.inf
        try:
            while not (socket := self._socket_with_room()):
                if self._connecting is None or self._connecting.done():
                    self._connecting = asyncio.create_task(self._with_token(self._open_socket))
                    self._connecting.add_done_callback(lambda task: task.cancelled() or task.exception())
                await asyncio.shield(self._connecting)
            subscribed_at = time.monotonic()
            async with aclosing(socket.subscribe(request)) as results:
                async for data in results:
                    yield data
        except ConnectionClosed as closed:
            if closed.rcvd and closed.rcvd.code == _MESSAGE_TOO_LARGE and len(request) > SMALL_REQUEST:
                raise RequestFailed(closed.rcvd.reason, "TOO_LARGE") from closed
            lost = self._unreachable("it closed the connection")
            raise _SocketLost(*lost.args) if time.monotonic() - subscribed_at > _WORKING_SECONDS else lost from closed
        except InvalidStatus as error:
            if (status := error.response.status_code) not in _TEMPORARY_STATUSES:
                raise _SocketRefused(f"{self.url}/graphql refused a WebSocket with HTTP {status}.") from error
            raise self._unreachable(error.response.reason_phrase) from error
        except (OSError, WebSocketException) as error:
            raise self._unreachable(error) from error

    def _socket_with_room(self) -> Socket | None:
        self._sockets = [socket for socket in self._sockets if socket.is_open]
        return next((socket for socket in self._sockets if socket.subscriptions < _SUBSCRIPTIONS_PER_SOCKET), None)

    async def _open_socket(self, token: str) -> None:
        address: Json = {"unix": True, "path": self.unix_socket} if self.unix_socket else {}
        connection = await connect(
            f"ws{self.url.removeprefix('http')}/graphql",
            subprotocols=[Subprotocol("graphql-transport-ws")],
            max_size=None,
            close_timeout=1,
            proxy=True if self._trust_env else None,
            **address,
        )
        try:
            await connection.send(encode({"type": "connection_init", "payload": {"authorization": f"Bearer {token}"}}))
            await connection.recv()
        except BaseException as error:
            connection.transport.abort()
            if isinstance(error, ConnectionClosed) and error.rcvd and error.rcvd.code == _TOKEN_REFUSED:
                raise self._token_refused() from None
            raise
        self._sockets.append(Socket(connection))

    def _token_refused(self) -> Unauthenticated:
        return Unauthenticated(f"The server at {self.url} refused the token.")

    def _unreachable(self, reason: object) -> Unreachable:
        return Unreachable(f"Cannot reach the server at {self.url}: {str(reason).rstrip('.') or 'no reply'}.")
