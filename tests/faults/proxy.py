"""A TCP proxy in front of a test's PostgreSQL, which fails as a network does."""

import asyncio
import re
from contextlib import suppress
from urllib.parse import urlsplit

_COMMIT = re.compile(rb"COMMIT[;\0]")
_END = re.compile(rb"(COMMIT|ROLLBACK)[;\0]")


class Proxy:
    """`async with Proxy(db_url) as proxy:` gives `proxy.url`."""

    def __init__(self, db_url):
        self._target = urlsplit(db_url)
        self._links, self._silent = set(), set()
        self._plot = None
        self.refusing = False
        self.commits = 0

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._link, "127.0.0.1", 0)
        port = self._server.sockets[0].getsockname()[1]
        self.url = f"postgresql://postgres@127.0.0.1:{port}{self._target.path}?sslmode=disable"
        return self

    async def __aexit__(self, *_):
        self._server.close()
        self.cut()
        await asyncio.gather(*self._links, return_exceptions=True)

    def lose(self, what, *, commit=1, outage=0):
        """Loses the nth commit from now: its "request", its "reply", or the reply to a request that comes "late"."""
        self._plot = self.commits + commit, what, outage

    @property
    def struck(self):
        return self._plot is None

    def cut(self):
        for link in self._links:
            link.cancel()

    def go_silent(self):
        """The connections that are open now stay open, and carry nothing more."""
        self._silent |= self._links

    async def _link(self, client_in, client_out):
        link = asyncio.current_task()
        self._links.add(link)
        server_in, server_out = await asyncio.open_connection(self._target.hostname, self._target.port)

        async def replies():
            with suppress(OSError):
                while data := await server_in.read(1 << 16):
                    if link not in self._silent:
                        client_out.write(data)
            if link not in self._silent:
                client_out.close()

        in_transaction = False
        replying = asyncio.create_task(replies())
        try:
            while not self.refusing and (data := await client_in.read(1 << 16)):
                in_transaction = b"BEGIN" in data or (in_transaction and not _END.search(data))
                # A guess commits in one statement, which names its process twice: to check its row and to update it.
                self.commits += bool(_COMMIT.search(data)) or (not in_transaction and data.count(b"process_") == 2)
                if self._plot and self._plot[0] == self.commits:
                    self._silent.add(link)
                    return await self._strike(data, client_out, server_out)
                if link not in self._silent:
                    server_out.write(data)
        except (OSError, asyncio.CancelledError):
            pass
        finally:
            replying.cancel()
            client_out.close()
            server_out.close()
            self._links.discard(link)

    async def _strike(self, request, client_out, server_out):
        (_, what, outage), self._plot = self._plot, None
        if outage:
            self.refusing = True
            asyncio.get_running_loop().call_later(outage, setattr, self, "refusing", False)
        if what == "late":
            client_out.close()
            await asyncio.sleep(0.4)
        if what != "request":
            server_out.write(request)
            await asyncio.sleep(0.02)
