"""Chooses what a terminal command talks to."""

import os
import shlex
from contextlib import AbstractAsyncContextManager, aclosing
from dataclasses import dataclass
from urllib.parse import urlsplit

from consigne.cli.api import Api
from consigne.cli.discovery import local_server, local_servers
from consigne.cli.exits import CommandError
from consigne.cli.loading import Setup, load_settings


@dataclass(frozen=True)
class Target:
    url: str | None
    token: str | None
    setup: Setup

    def connect(self, *, work: bool, create: bool) -> AbstractAsyncContextManager[Api]:
        """The server at `url`; else the one started in this folder; else an engine in this process.

        Options that say what to run, or on which database, always mean an engine in this process. That one runs
        tasks only if it is to `work`, and makes a SQLite file only if it is to `create`.
        """
        if self.setup != Setup():
            if self.url:
                raise CommandError("--url and CONSIGNE_URL name a server; --app, --db and --model use none. Drop one.")
        elif self.url:
            return self._remote(_base_url(self.url))
        elif server := local_server():
            return self._remote(server.url)
        return self._embedded(work, create)

    def watch_command(self, task_id: str) -> str:
        """It leaves out the token, and a database URL that may hold a password."""
        db = self.setup.db and ("URL" if "@" in self.setup.db or "password" in self.setup.db else self.setup.db)
        options = {"url": self.url, **vars(self.setup), "db": db}
        given = [
            part for name, value in options.items() if value for part in (f"--{name.replace('_', '-')}", str(value))
        ]
        return shlex.join(["consigne", "watch", task_id, *given])

    def _remote(self, url: str) -> AbstractAsyncContextManager[Api]:
        from consigne.cli.remote import Remote

        servers = {server.url: server for server in local_servers()}
        local = servers.get(url.replace("//localhost:", "//127.0.0.1:"))
        token = (self.token or os.environ.get("CONSIGNE_TOKEN") or (local.token() if local else "")).strip()
        if not token:
            raise CommandError(f"The server at {url} needs a token. Give it with --token or CONSIGNE_TOKEN.")
        if not (token.isascii() and token.isprintable()):
            raise CommandError("That is not a token: it holds characters other than printable ASCII.")
        direct = bool(local) or urlsplit(url).hostname in ("localhost", "127.0.0.1", "::1")
        return aclosing(Remote(url, token, direct=direct))

    def _embedded(self, work: bool, create: bool) -> AbstractAsyncContextManager[Api]:
        from consigne import logs
        from consigne.app import App
        from consigne.cli.embedded import Embedded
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
        return Embedded.start(self.setup.load_app() if work or create else App(), settings, work=work)


def _base_url(text: str) -> str:
    """Takes an address as people paste it: with no scheme, with /graphql, or as the link that `serve` prints."""
    try:
        parts = urlsplit(text.strip() if "://" in text else f"http://{text.strip()}")
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise CommandError("--url is not an address such as http://127.0.0.1:8000.")
    return f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/').removesuffix('/graphql')}"
