"""Fresh databases, fully durable: SQLite files, or databases in a private PostgreSQL with stock settings."""

import itertools
import os
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

from tests.support.postgres import Postgres

KINDS = ("SQLite", "PostgreSQL")


@contextmanager
def databases(kind):
    """Yields a function that makes an empty database and returns its URL."""
    if kind == "SQLite":
        with tempfile.TemporaryDirectory() as folder:
            numbers = itertools.count()
            yield lambda: f"{folder}/{next(numbers)}.db"
    else:
        with Postgres(fsync="on", shared_buffers="128MB") as server:
            yield lambda: server.create_database(migrated=False)


@contextmanager
def slow_commits():
    """Slows the flushes of every process that starts inside the block. Needs Linux and a C compiler."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        library = f"{folder}/slow_sync.so"
        subprocess.run(
            ["cc", "-shared", "-fPIC", "-o", library, Path(__file__).with_name("slow_sync.c"), "-ldl"], check=True
        )
        with patch.dict(os.environ, LD_PRELOAD=library):
            yield
