"""A server in the test's own process, and a proxy in front of it that loses what it is told to."""

import asyncio
import contextlib
import socket
from urllib.parse import urlsplit

import pytest

from consigne import Client, Settings
from consigne.server.running import serve
from tests.client.agents import app, runs
from tests.support.processes import TOKEN


@contextlib.asynccontextmanager
async def serving(db, app=app, **settings):
    """Gives the server's URL."""
    runs.clear()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url, ready = f"http://127.0.0.1:{listener.getsockname()[1]}", asyncio.Event()
        settings = Settings(db=db, token=TOKEN, **settings)
        server = asyncio.create_task(serve(app, settings, listener, ready=ready.set, signals=False))
        server.add_done_callback(lambda _: ready.set())
        await ready.wait()
        try:
            yield url
        finally:
            server.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await server


@pytest.fixture
async def url(tmp_path):
    async with serving(str(tmp_path / "consigne.db")) as url:
        yield url


@pytest.fixture
async def client(url):
    async with Client(url, TOKEN) as client:
        yield client


class LossyProxy:
    """`async with LossyProxy(url) as proxy:` gives `proxy.url`."""

    def __init__(self, url):
        self._port = urlsplit(url).port
        self._links = set()
        self._plot = None

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._link, "127.0.0.1", 0)
        self.url = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *_):
        self._server.close()
        for link in self._links:
            link.cancel()
        await asyncio.gather(*self._links, return_exceptions=True)

    def lose_reply(self, containing, then=None):
        """Cuts the connection that next carries these bytes from the server, once `then` has been awaited."""
        self._plot = containing, then

    @property
    def struck(self):
        return self._plot is None

    async def _link(self, client_in, client_out):
        self._links.add(asyncio.current_task())
        # Python 3.11 logs an error if the handler of a connection ends as cancelled.
        with contextlib.suppress(OSError, asyncio.CancelledError), contextlib.closing(client_out):
            server_in, server_out = await asyncio.open_connection("127.0.0.1", self._port)

            async def forward():
                with contextlib.suppress(OSError), contextlib.closing(server_out):
                    while data := await client_in.read(1 << 16):
                        server_out.write(data)

            forwarding = asyncio.create_task(forward())
            try:
                while data := await server_in.read(1 << 16):
                    if self._plot and self._plot[0] in data:
                        then, self._plot = self._plot[1], None
                        return then and await then()
                    client_out.write(data)
            finally:
                forwarding.cancel()
