"""Checks on the ids and cursors that clients send."""

import re

from consigne.engine.input.id_checks import problem_with
from consigne.models import Conversation, ids
from consigne.schema.errors import request_error

_PLACE = re.compile(rf"[0-9a-f]{{{ids.TREE_KEY + 14},128}}")


def checked_id(id: str, kind: str | None = None) -> str:
    """Checks the id's kind, and returns the id without any spaces that were pasted with it."""
    if problem := problem_with(id := id.strip(), kind):
        raise request_error(problem)
    return id


def id_cursor(cursor: str, kind: str, near: str | None = None) -> str:
    """Checks a cursor that is a row's id. If the id `near` is given, both must be in the same tree."""
    if ids.kind_of(cursor) != kind:
        raise _malformed(cursor)
    if near and ids.tree_of(cursor) != ids.tree_of(near):
        raise request_error("The cursor belongs to another tree.")
    return cursor


def event_number(cursor: str, near: str) -> int:
    """The number of the event that the cursor names. The event must be in the same tree as `near`."""
    return _number(id_cursor(cursor, "event", near), digits=12)


def file_number(cursor: str, near: str) -> int:
    return _number(id_cursor(cursor, "file", near), digits=6)


def place_cursor(cursor: str) -> str:
    """Checks a cursor that is a row's `place`, by which lists of rows from several trees are sorted."""
    if not _PLACE.fullmatch(cursor):
        raise _malformed(cursor)
    return cursor


def conversation_cursor(row_id: str, version: int) -> str:
    return f"{Conversation.KIND}_{ids.digest(row_id)}{version:014x}"


def conversation_version(cursor: str, row_id: str) -> int:
    """The version of that conversation which the cursor stands for."""
    if ids.kind_of(cursor) != Conversation.KIND or len(cursor) != len(start := conversation_cursor(row_id, 0)):
        raise _malformed(cursor)
    if cursor[:-14] != start[:-14]:
        raise request_error("The cursor belongs to another conversation.")
    return int(cursor[-14:], 16)


def _number(cursor: str, digits: int) -> int:
    number = ids.key_of(cursor)[ids.TREE_KEY :]
    if len(number) != digits:
        raise _malformed(cursor)
    return int(number, 16)


def _malformed(cursor: str) -> Exception:
    return request_error(f"The cursor {cursor[:100]!r} is malformed, or comes from another kind of list.")
