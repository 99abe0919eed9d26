"""Tells whether a SQLite file is the one that was last written at its path, with all of its commits."""

import ctypes
import logging
import os
import sqlite3
import struct
from contextlib import closing, suppress
from pathlib import Path

from consigne.models.db.database import DatabaseError

log = logging.getLogger("consigne")

_AT_FDCWD = -100
_STATX_BTIME = 0x800
_STATX_BYTES = 256
_BTIME_OFFSET = 80


def identity_of(path: Path) -> str:
    """Differs for a copy of the file, and stays the same through writes, renames, `chown` and reboots.

    On Linux it is the file's time of birth, because a copy often gets the inode number of the file that it replaces.
    Python's `os.stat` does not give that time.
    """
    result = ctypes.create_string_buffer(_STATX_BYTES)
    statx = getattr(ctypes.CDLL(None), "statx", None)
    if statx and statx(_AT_FDCWD, bytes(path), 0, _STATX_BTIME, result) == 0:
        (known,) = struct.unpack_from("I", result)
        if known & _STATX_BTIME:
            return "born {}.{:09}".format(*struct.unpack_from("qI", result, _BTIME_OFFSET))
    return f"inode {path.stat().st_ino}"


def refuse_foreign_log(path: Path) -> None:
    """Refuses a backup that was copied over a crashed database whose write-ahead log is still there.

    SQLite would apply that log to the backup. The check reads the whole file, so it runs only if the file changed
    after its log did. It is read-only, which leaves both as they are.
    """
    try:
        wal = os.stat(f"{path}-wal")
    except FileNotFoundError:
        return
    if not wal.st_size or path.stat().st_ctime_ns <= wal.st_mtime_ns:
        return
    with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as connection:
        try:
            if connection.execute("PRAGMA integrity_check(1)").fetchall() == [("ok",)]:
                return
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_CORRUPT:
                raise
    raise DatabaseError(
        f"it does not match {path.name}-wal. If you copied a backup over it, delete {path.name}-wal and"
        f" {path.name}-shm, which belong to the file that was replaced."
    )


class Mark:
    """The database's count of commits, kept outside it as the name of an empty file in the folder `DATABASE-mark`.

    The count is a name, not content, so that copying an older backup of the whole folder over this one cannot lower
    it. It moves after each commit and is not flushed, so a crash can leave it behind the database, never ahead.
    """

    def __init__(self, database: Path) -> None:
        self._folder = f"{database}-mark"

    def read(self) -> int | None:
        """None if there is no mark, or it cannot be read."""
        for _ in range(2):  # A listing can miss a file that another process is renaming.
            with suppress(OSError):
                if counts := [int(name) for name in os.listdir(self._folder) if name.isdecimal()]:
                    return max(counts)
        return None

    def create(self, count: int) -> None:
        """The new mark is flushed: were it lost in a power cut, the database would look like a copy."""
        folder = Path(self._folder)
        folder.mkdir(exist_ok=True)
        (folder / str(count)).touch()
        for changed in (folder, folder.parent):
            descriptor = os.open(changed, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)

    def advance(self, current: int | None, count: int) -> bool:
        """Returns whether the mark is now `count`.

        It runs outside the write lock, so another process may have moved the mark since it was `current`.
        """
        try:
            while current is not None and current < count:
                try:
                    os.rename(f"{self._folder}/{current}", f"{self._folder}/{count}")
                    return True
                except FileNotFoundError:
                    current = self.read()
        except OSError as error:
            log.warning("Cannot move the database's mark, so a restored backup might go unnoticed: %s", error)
        return False
