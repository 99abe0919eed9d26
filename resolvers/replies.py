"""Results and errors as JSON text. An unexpected exception is logged, and the client gets only INTERNAL."""

import json
import logging
import secrets
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any, Self

from graphql import ExecutionResult, GraphQLError

from consigne.engine.errors import ErrorCode, Refusal
from consigne.models.columns import well_formed
from consigne.models.db.database import DatabaseError
from consigne.schema.scalars import JsonText

log = logging.getLogger("consigne")

_MESSAGE_LENGTH = 2000
_PLACEHOLDER = secrets.token_hex(16)
"""Stands for a `JsonText` while the rest is encoded. It never leaves the process, so no user's text can hold it."""


class Failed(Exception):
    """An operation could not start, or a subscription cannot go on."""

    def __init__(self, errors: str, causes: Sequence[Exception] = ()) -> None:
        self.errors = errors
        """The errors for the client, as the text of a JSON list."""
        self.causes = causes

    @classmethod
    def of(cls, causes: Sequence[Exception]) -> Self:
        return cls(encode_errors(causes), causes)

    @property
    def result(self) -> str:
        return f'{{"errors":{self.errors}}}'


def _dumps(value: Any) -> str:
    texts: list[str] = []

    def set_aside(stored: JsonText) -> str:
        texts.append(stored.strict())
        return _PLACEHOLDER

    text = json.dumps(value, ensure_ascii=False, check_circular=False, separators=(",", ":"), default=set_aside)
    if not texts:
        return text
    return "".join(chain.from_iterable(zip(text.split(f'"{_PLACEHOLDER}"'), [*texts, ""], strict=True)))


def encode(value: Any) -> str:
    """One line of valid UTF-8, even for readers that split lines where Unicode does."""
    text = _dumps(value)
    if text.isascii():
        return text
    return well_formed(text).replace("\x85", r"\u0085").replace("\u2028", r"\u2028").replace("\u2029", r"\u2029")


def encode_result(result: ExecutionResult) -> str:
    if result.errors:
        return f'{{"data":{encode(result.data)},"errors":{encode_errors(result.errors)}}}'
    return encode({"data": result.data})


def encode_error(code: str, message: str) -> str:
    return encode([{"message": message, "extensions": {"code": code}}])


def encode_errors(errors: Iterable[Exception]) -> str:
    logged: set[str] = set()
    return encode([_shown(error, logged) for error in errors])


def reword(errors: Iterable[GraphQLError]) -> None:
    """Gives the errors the messages and codes that a client may see. Each keeps its `original_error`."""
    logged: set[str] = set()
    for error in errors:
        shown = _shown(error, logged)
        error.message, error.extensions = shown["message"], shown["extensions"]


def cause_of(error: Exception) -> Exception:
    while isinstance(error, GraphQLError) and error.original_error:
        error = error.original_error
    return error


def _shown(error: Exception, logged: set[str]) -> dict[str, Any]:
    """The error as the client gets it. `logged` holds the causes already logged, so that each is logged once."""
    shown: dict[str, Any] = dict(error.formatted) if isinstance(error, GraphQLError) else {}
    if shown.get("extensions", {}).get("code") == "INTERNAL":  # It has been reworded and logged already.
        return shown
    cause, message, code = cause_of(error), shown.get("message", ""), str(ErrorCode.INVALID_INPUT)
    if isinstance(cause, Refusal):
        message, code = cause.message, cause.code
    elif isinstance(cause, DatabaseError):
        message, code = str(cause), "UNAVAILABLE"
    elif not isinstance(cause, GraphQLError) and (not shown or "path" in shown):  # Errors about input have no path.
        message, code = "Internal error. The server's log has the details.", "INTERNAL"
        if repr(cause) not in logged:
            logged.add(repr(cause))
            log.error("A GraphQL operation failed at %s.", shown.get("path", "its start"), exc_info=cause)
    if len(message) > _MESSAGE_LENGTH:  # It quotes a long input. Keep its end, which says what is wrong.
        message = f"{message[: _MESSAGE_LENGTH // 2]} … {message[-_MESSAGE_LENGTH // 2 :]}"
    return shown | {"message": message, "extensions": {"code": code, **shown.get("extensions", {})}}
