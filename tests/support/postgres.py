"""A private PostgreSQL server, made from the installed binaries and thrown away afterwards."""

import asyncio
import functools
import itertools
import os
import pwd
import shutil
import signal
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import asyncpg

from consigne.models.db.opening import open_database
from tests.support.ports import free_port

MISSING = "PostgreSQL's server binaries (initdb, postgres) are not installed"
_TEMPLATE = "migrated"


@functools.cache
def binaries():
    """The folder that holds `initdb` and `postgres`, or None. Debian keeps them off the PATH."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
    initdb = shutil.which("initdb") or (debian and debian[-1])
    return Path(initdb).resolve().parent if initdb else None


def unprivileged():
    """Arguments for `subprocess` that drop root, which PostgreSQL and PgBouncer refuse to run as."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def _wait_for(coroutine):
    # On a thread of its own, so that it works with or without a running loop.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, coroutine).result()


def migrate(url):
    async def open_and_close():
        await (await open_database(url)).close()

    _wait_for(open_and_close())


class Postgres:
    """`with Postgres() as server:` runs one on a free loopback port. Keyword arguments are server settings.

    It skips fsync, which loses nothing unless the machine itself goes down; pass `fsync="on"` to measure speed.
    With `standby_of`, it is a hot standby that streams from that server until `promote`.
    Every method blocks, so from a busy event loop call it through `asyncio.to_thread`.
    """

    def __init__(self, *, standby_of=None, **settings):
        self._primary = standby_of
        self.port = free_port()
        self.settings = {"fsync": "off", "max_connections": 200, "shared_buffers": "32MB", **settings}
        self._process = None
        self._numbers = itertools.count(1)
        self._has_template = False

    def __enter__(self):
        # Not under pytest's own folder, which only its owner may enter.
        self.folder = Path(tempfile.mkdtemp(prefix="consigne-postgres-"))
        try:
            if owner := unprivileged():
                os.chown(self.folder, owner["user"], owner["group"])
            if self._primary:
                options = ["-d", self._primary.url(), "--write-recovery-conf", "--checkpoint=fast", "--no-sync"]
            else:
                options = ["--auth=trust", "--username=postgres", "--encoding=UTF8", "--no-locale", "--no-sync"]
            if self._spawn("pg_basebackup" if self._primary else "initdb", *options).wait():
                raise RuntimeError(f"The data folder could not be made:\n{self.log}")
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop(crash=True)
        shutil.rmtree(self.folder)

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def url(self, database="postgres"):
        return f"postgresql://postgres@127.0.0.1:{self.port}/{database}"

    def start(self):
        """Returns once the server accepts connections."""
        settings = {"port": self.port, "listen_addresses": "127.0.0.1", "unix_socket_directories": "", **self.settings}
        self._process = self._spawn("postgres", *(f"--{name}={value}" for name, value in settings.items()))
        deadline = time.monotonic() + 60
        while self._process.poll() is None and time.monotonic() < deadline:
            try:
                return self.execute("SELECT 1")
            except (OSError, asyncpg.PostgresError):
                time.sleep(0.03)
        raise RuntimeError(f"PostgreSQL did not start:\n{self.log}")

    def stop(self, *, crash=False):
        """Cuts every connection. With `crash`, there is no checkpoint, so the next start recovers from the log."""
        if self._process:
            self._process.send_signal(signal.SIGQUIT if crash else signal.SIGINT)
            self._process.wait(60)

    def restart(self, *, crash=False):
        self.stop(crash=crash)
        self.start()

    def promote(self):
        self.execute("SELECT pg_promote()")

    def execute(self, statement, database="postgres"):
        """Runs one statement and returns its rows."""

        async def execute():
            connection = await asyncpg.connect(self.url(database), ssl=False)
            try:
                return await connection.fetch(statement)
            finally:
                await connection.close()

        return _wait_for(execute())

    def create_database(self, *, migrated=True):
        """The URL of a new database. A migrated one is copied from a template, which is quicker than migrating."""
        if migrated and not self._has_template:
            self.execute(f"CREATE DATABASE {_TEMPLATE}")
            migrate(self.url(_TEMPLATE))
            self._has_template = True
        name = f"test_{next(self._numbers)}"
        # Since version 15, PostgreSQL copies through its log unless told otherwise, which takes twice as long.
        strategy = "STRATEGY FILE_COPY" if float((self.folder / "data/PG_VERSION").read_text()) >= 15 else ""
        self.execute(f"CREATE DATABASE {name} TEMPLATE {_TEMPLATE if migrated else 'template0'} {strategy}")
        return self.url(name)

    def drop_database(self, url):
        self.execute(f"DROP DATABASE IF EXISTS {url.rpartition('/')[2]} WITH (FORCE)")

    def _spawn(self, program, *arguments):
        with (self.folder / "log").open("ab") as log:
            return subprocess.Popen(
                [binaries() / program, "-D", self.folder / "data", *arguments],
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                **unprivileged(),
            )
