"""A server in the command's own process, for when no other runs.

It listens on a Unix socket in a private folder, so it opens no port. Its token exists only in memory, and the
database's tokens stay as they are: whoever can open the database is its admin already.
"""

import asyncio
import secrets
import socket
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

from consigne.app import App
from consigne.cli.exits import CommandError
from consigne.client import Client
from consigne.models.db.database import DatabaseError
from consigne.server.running import serve
from consigne.settings import Settings


@asynccontextmanager
async def private_server(app: App, settings: Settings, *, work: bool, **client_options: Any) -> AsyncIterator[Client]:
    """Runs the server, and gives its client. On leaving, the calls in flight are recorded first."""
    token = secrets.token_hex(24)
    with tempfile.TemporaryDirectory(prefix="consigne-") as folder, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(path := f"{folder}/api")
        ready: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        server = asyncio.create_task(
            serve(
                app,
                settings,
                listener,
                work=work,
                ready=lambda: ready.set_result(None),
                signals=False,
                private_token=token,
            )
        )
        try:
            await asyncio.wait((ready, server), return_when=asyncio.FIRST_COMPLETED)
            if server.done():
                raise CommandError("The engine stopped as it started.")
            async with Client("localhost", token, unix_socket=path, **client_options) as client:
                yield client
        finally:
            server.cancel()
            try:
                with suppress(asyncio.CancelledError):
                    await server
            except DatabaseError as error:
                raise CommandError(str(error)) from error
