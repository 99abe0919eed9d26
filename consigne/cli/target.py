"""Chooses what a terminal command talks to, and runs the command there."""

import asyncio
import gc
import os
import shlex
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass

from consigne.cli.discovery import local_server, local_servers
from consigne.cli.exits import CommandError, Exit
from consigne.cli.setup import Setup, load_settings
from consigne.cli.terminal import Terminal
from consigne.client import Client, ClientError, Refusal, Unauthenticated, Unreachable
from consigne.client.connection import base_url
from consigne.signals import on_first_signal

_RETRY_SECONDS = 300


@dataclass(frozen=True)
class Session:
    """What a command works with."""

    client: Client
    terminal: Terminal
    url: str | None
    """The server's address. None if the engine is in this process, and so lives only as long as the command."""


@dataclass(frozen=True)
class Target:
    """The options that say where a command runs: on a server, or on an engine in this process."""

    url: str | None
    token: str | None
    setup: Setup

    def execute(
        self, command: Callable[[Session], Awaitable[Exit]], *, work: bool = False, create: bool = False
    ) -> Exit:
        """Runs the command until it returns or is interrupted. The client's errors become `CommandError`.

        `work` and `create` apply to an engine in this process: whether it runs tasks, and whether it may create its
        SQLite file.
        """

        async def connected() -> Exit:
            task = asyncio.current_task()
            assert task
            with on_first_signal(lambda number: task.cancel(), second_kills=True):
                async with self._connect(work, create) as session:
                    return await command(session)

        try:
            return asyncio.run(connected())
        except asyncio.CancelledError:
            return Exit.INTERRUPTED
        except Unauthenticated as error:
            raise CommandError(f"{error} Give a valid one with --token.") from error
        except (ClientError, Refusal) as error:
            if isinstance(error, Unreachable) and error.idempotency_key:
                advice = "The change may have been saved, so look at `consigne tasks` before you repeat it."
                raise CommandError(f"{error} {advice}") from error
            raise CommandError(str(error)) from error

    def _connect(self, work: bool, create: bool) -> AbstractAsyncContextManager[Session]:
        """The server at `url`; else the one started in this folder; else an engine in this process.

        Options that say what to run, or on which database, always mean an engine in this process.
        """
        if self.setup != Setup():
            if self.url:
                raise CommandError("--url and CONSIGNE_URL name a server; --app, --db and --model use none. Drop one.")
        elif self.url:
            return self._remote(_base_url(self.url))
        elif server := local_server():
            return self._remote(server.url)
        return self._in_this_process(work, create)

    def watch_command(self, task_id: str) -> str:
        return self.command("watch", task_id)

    def command(self, *words: str) -> str:
        """A command line with the same target, to suggest to the person.

        It leaves out the token, which a pasted sign-in link also holds, and a database URL that may hold a password.
        """
        db = self.setup.db and ("URL" if "@" in self.setup.db or "password" in self.setup.db else self.setup.db)
        options = {"url": self.url and base_url(self.url), **vars(self.setup), "db": db}
        given = [
            part for name, value in options.items() if value for part in (f"--{name.replace('_', '-')}", str(value))
        ]
        return shlex.join(["consigne", *words, *given])

    @asynccontextmanager
    async def _remote(self, url: str) -> AsyncIterator[Session]:
        gc.freeze()  # Otherwise Python searches every imported module for garbage as it exits, which takes 25 ms.
        servers = {server.url: server for server in local_servers()}
        local = servers.get(url.replace("//localhost:", "//127.0.0.1:"))
        token = (self.token or os.environ.get("CONSIGNE_TOKEN") or (local.token() if local else "")).strip()
        if not token:
            raise CommandError(f"The server at {url} needs a token. Give it with --token or CONSIGNE_TOKEN.")
        terminal = Terminal()
        try:
            client = Client(url, token, retry_for=0, on_outage=terminal.warn, trust_env=not local)
        except ValueError as error:
            raise CommandError(str(error)) from error
        async with client:
            await client.viewer()  # Retries start only after this, so that a wrong address fails at once.
            client.retry_for = _RETRY_SECONDS
            yield Session(client, terminal, url)

    @asynccontextmanager
    async def _in_this_process(self, work: bool, create: bool) -> AsyncIterator[Session]:
        from consigne import logs
        from consigne.app import App
        from consigne.cli.embedded import private_server
        from consigne.models.db.database import DatabaseError
        from consigne.models.db.opening import sqlite_path

        settings = load_settings(db=self.setup.db)
        try:
            path = sqlite_path(settings.db)
        except DatabaseError as error:
            raise CommandError(str(error)) from error
        if path and not create and not path.exists():
            raise CommandError(f"No server runs in this folder, and there is no database at {path}. Try --url or --db.")
        logs.configure(settings, quiet=True)
        app = self.setup.load_app() if work or create else App()
        terminal = Terminal()
        async with private_server(
            app, settings, work=work, retry_for=_RETRY_SECONDS, on_outage=terminal.warn
        ) as client:
            yield Session(client, terminal, None)


def _base_url(text: str) -> str:
    try:
        return base_url(text)
    except ValueError as error:
        raise CommandError(f"{error} Check --url or CONSIGNE_URL.") from error
