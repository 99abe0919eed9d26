"""Recognises changes to local files and uses of a SQLite file, for `foreign_io` to refuse in agent code."""

import os
import sqlite3
from collections.abc import Callable, Collection
from functools import wraps
from typing import Any, cast
from urllib.parse import unquote, urlsplit

TEMPORARY_FILE_EVENTS = ("tempfile.mkstemp", "tempfile.mkdtemp")
CHANGE_EVENTS = (
    *("open", "os.remove", "os.rmdir", "os.rename", "os.link", "os.symlink", "os.truncate"),
    *("shutil.rmtree", "sqlite3.connect"),
)
"""Creating a folder and setting a file's mode are left out, because doing either again changes nothing."""

_EVENTS_THAT_FOLLOW_LINKS = ("open", "os.truncate", "sqlite3.connect")
_WRITING_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_TRUNC
_STANDARD_STREAMS = (os.devnull, "/dev/stdout", "/dev/stderr", "/dev/fd/1", "/dev/fd/2")
_STATEMENT_METHODS = ("execute", "executemany", "executescript")
_FACTORY_POSITION = 4
"""Among the arguments of `sqlite3.connect` that follow the database."""


def changed_path(event: str, arguments: tuple[Any, ...], temporary: Collection[str]) -> str | None:
    """The file that an audit event is about to change. None if it changes none, or only what is in `temporary`."""
    match event, arguments:
        case "open", (path, _, flags):
            paths = [path] if flags & _WRITING_FLAGS else []
        case "os.rename", (source, target, *_):
            paths = [source, target]
        case "os.link" | "os.symlink", (_, target, *_):
            paths = [target]
        case "os.remove" | "os.rmdir", (path, folder_descriptor):
            paths = [path] if folder_descriptor == -1 else []  # `shutil.rmtree` passes one, and has its own event.
        case "sqlite3.connect", (database,):
            paths = [_file_of(database)] if _is_writable_file(database) else []
        case _:
            paths = [arguments[0]]
    for path in paths:
        if not isinstance(path, int):  # A descriptor was checked when it was opened.
            path = os.path.abspath(os.fsdecode(path))
            real = os.path.realpath(path) if event in _EVENTS_THAT_FOLLOW_LINKS else in_real_folder(path)
            if path not in _STANDARD_STREAMS and not _is_within(real, temporary):
                return path
    return None


def in_real_folder(path: Any) -> str:
    """The path without links among its folders. On macOS, the folder for temporary files is behind a link."""
    folder, name = os.path.split(os.path.abspath(os.fsdecode(path)))
    return os.path.join(os.path.realpath(folder), name)


def report_sqlite_use(report: Callable[[str, tuple[Any, ...]], None]) -> None:
    """Makes each connection that is opened from now on call `report` when it is used, as if it were opened again.

    A statement on an open connection raises no audit event, and `sqlite3.Connection` itself cannot be patched. So
    `sqlite3.connect` returns a subclass, unless its caller asks for a class with `factory=`.
    """

    class Cursor(sqlite3.Cursor):
        def report_use(self) -> None:
            cast(Connection, self.connection).report_use()

    class Connection(sqlite3.Connection):
        def __init__(self, database: Any, *args: Any, **kwargs: Any) -> None:
            super().__init__(database, *args, **kwargs)
            self._database = database

        def report_use(self) -> None:
            report("sqlite3.connect", (self._database,))

        def cursor(self, factory: Any = Cursor) -> Any:
            self.report_use()
            return super().cursor(factory)

    def reporting(method: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(method)
        def use(user: Connection | Cursor, *args: Any, **kwargs: Any) -> Any:
            user.report_use()
            return method(user, *args, **kwargs)

        return use

    for owner in Connection, Cursor:
        for name in _STATEMENT_METHODS:
            setattr(owner, name, reporting(getattr(owner, name)))
    plain_connect = sqlite3.connect

    @wraps(plain_connect)
    def connect(database: Any, *args: Any, **kwargs: Any) -> Any:
        if len(args) <= _FACTORY_POSITION and _is_writable_file(database):
            kwargs.setdefault("factory", Connection)
        return plain_connect(database, *args, **kwargs)

    sqlite3.connect = sqlite3.dbapi2.connect = connect


def _file_of(database: Any) -> str:
    name = os.fsdecode(database)
    return unquote(urlsplit(name).path) if name.startswith("file:") else name


def _is_writable_file(database: Any) -> bool:
    name, _, options = os.fsdecode(database).partition("?")
    if name.startswith("file:") and {"mode=ro", "mode=memory", "immutable=1"}.intersection(options.split("&")):
        return False
    return name.removeprefix("file:") not in ("", ":memory:")


def _is_within(path: str, files_and_folders: Collection[str]) -> bool:
    while path not in files_and_folders:
        if (parent := os.path.dirname(path)) == path:
            return False
        path = parent
    return True
