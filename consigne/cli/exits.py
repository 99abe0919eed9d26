"""How a command ends."""

from enum import IntEnum


class Exit(IntEnum):
    COMPLETED = 0
    FAILED = 1
    ERROR = 2
    IMPOSSIBLE = 3
    STOPPED = 4
    WAITING = 5
    INTERRUPTED = 130


class CommandError(Exception):
    """The command cannot go on. The message names the cause, and is shown as one line with no traceback."""
