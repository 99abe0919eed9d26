"""How a command finds the server that was started in its folder, and that server's token.

A server holds a lock on its record for as long as it lives. So a record left by a killed server is ignored, and
the token is never sent to whatever has taken the port since.
"""

import contextlib
import fcntl
import hashlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from consigne.cli.exits import CommandError
from consigne.credentials import read_token, token_file
from consigne.database_url import sqlite_file

if TYPE_CHECKING:
    from consigne.settings import Settings

_RECORDS = Path(".consigne", "servers")


class LocalServer(NamedTuple):
    url: str
    database: str
    """The fingerprint of its database's URL."""
    token_file: str | None
    """None if CONSIGNE_TOKEN gave the server its token, which is then written nowhere."""

    def token(self) -> str:
        if self.token_file is None:
            raise CommandError(f"The server at {self.url} was given its token: set the same CONSIGNE_TOKEN here.")
        return Path(self.token_file).read_text("utf-8-sig").strip()


@contextlib.contextmanager
def announced(url: str, settings: "Settings") -> Iterator[None]:
    """Within the block, commands that run in this folder can find the server."""
    record = _RECORDS.resolve() / f"{os.getpid()}.json"
    server = LocalServer(url, _fingerprint(settings.db), None if settings.token else str(token_file(settings.db)))
    with contextlib.ExitStack() as stack:
        # A server in a read-only folder still serves; its clients then need --url.
        with contextlib.suppress(OSError):
            record.parent.parent.mkdir(mode=0o700, exist_ok=True)
            record.parent.mkdir(mode=0o700, exist_ok=True)
            for stale in _records(live=False):
                stale.unlink(missing_ok=True)
            file = stack.enter_context(record.with_suffix(".new").open("w"))
            fcntl.flock(file, fcntl.LOCK_EX)
            print(json.dumps(server._asdict()), file=file, flush=True)
            os.replace(file.name, record)
            stack.callback(record.unlink, missing_ok=True)
        yield


def local_servers() -> list[LocalServer]:
    return [LocalServer(**json.loads(record.read_text())) for record in _records(live=True)]


def local_server() -> LocalServer | None:
    """The one to use when none is named. If CONSIGNE_DB is set, only a server on that database counts."""
    db = os.environ.get("CONSIGNE_DB")
    servers = [server for server in local_servers() if not db or server.database == _fingerprint(db)]
    if len({server.database for server in servers}) > 1:
        urls = ", ".join(server.url for server in servers)
        raise CommandError(f"Servers on different databases run in this folder: {urls}. Choose with --url or --db.")
    return servers[0] if servers else None


def admin_token(settings: "Settings", *, db_given: bool) -> str:
    if settings.token:
        return settings.token.get_secret_value()
    if not db_given and (server := local_server()):
        return server.token()
    if token := read_token(settings.db):
        return token
    raise CommandError(f"There is no admin token in {token_file(settings.db)}. `consigne serve` makes one.")


def _fingerprint(db: str) -> str:
    """A hash, because the URL may hold a password. Every spelling of one SQLite file's path has the same hash."""
    return hashlib.sha256(os.fsencode(sqlite_file(db) or db.strip())).hexdigest()


def _records(*, live: bool) -> list[Path]:
    found = []
    for record in sorted(_RECORDS.glob("*.json")):
        with contextlib.suppress(FileNotFoundError), record.open() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                locked = False
            except BlockingIOError:
                locked = True
            if locked == live:
                found.append(record)
    return found
