"""The admin token that a first start creates, in a file that its owner alone can read.

The terminal client reads it at every command, so this imports nothing heavy.
"""

import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

from consigne.database_url import sqlite_file


def token_file(db: str) -> Path:
    """Beside a SQLite database; for PostgreSQL, in `./.consigne/`."""
    if (path := sqlite_file(db)) is None:
        return Path(".consigne", "admin.token").resolve()
    return path.with_name(f"{path.name}.token")


def read_token(db: str) -> str | None:
    """None if no server has created one."""
    try:
        return token_file(db).read_text("utf-8-sig").strip() or None
    except FileNotFoundError:
        return None


def ensure_token(db: str) -> str:
    """Reads the token, creating it if need be. Servers that start at once get the same one."""
    path = token_file(db)
    if not path.exists():
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft, suppress(FileExistsError):
            print(f"consigne_{secrets.token_hex(24)}", file=draft, flush=True)
            os.fsync(draft.fileno())
            os.link(draft.name, path)  # Unlike a rename, it fails if another server was first.
    if (token := read_token(db)) is None:
        raise OSError(f"The token file {path} is empty. Delete it to get a new admin token.")
    return token
