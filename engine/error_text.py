"""Keeps secrets out of the text of errors.

Credentials and query strings are removed from URLs for everybody. The rest of a tool's unexpected exception is for
admins and reviewers, so a row that quotes one also stores, in `redacted`, what other viewers read in its place.
"""

import logging
import traceback
from collections.abc import Mapping
from typing import Any, Self

from consigne.models import Entry
from consigne.models.error_cleaning import cut_after as cut_after
from consigne.models.error_cleaning import without_url_secrets as without_url_secrets


class Quoting(str):
    """A text that quotes a tool's unexpected exception."""

    redacted: str
    """The same text without the exception's message, for viewers who may not read that."""

    def __new__(cls, text: str, redacted: str = "") -> Self:
        quoting = super().__new__(cls, text)
        quoting.redacted = redacted
        return quoting


def error_of(entry: Entry) -> str | None:
    return Quoting(entry.error, entry.redacted["error"]) if entry.error and entry.redacted else entry.error


def quote(before: str, text: str | None, after: str = "", *, length: int | None = None) -> str:
    """Returns `before + text + after`, as a `Quoting` if `text` is one. `text` is cut to `length` characters."""
    sentence = before + (text or "")[:length].rstrip(after) + after
    return Quoting(sentence, before + text.redacted + after) if isinstance(text, Quoting) else sentence


def redactions(columns: Mapping[str, Any], earlier: Mapping[str, str] | None = None) -> dict[str, str] | None:
    """The value for a row's `redacted` after these columns are assigned. `earlier` is its value until then."""
    kept = {column: text for column, text in (earlier or {}).items() if column not in columns}
    return kept | {column: text.redacted for column, text in columns.items() if isinstance(text, Quoting)} or None


def traceback_of(error: BaseException) -> str:
    return without_url_secrets("".join(traceback.format_exception(error)))


def clean_record(record: logging.LogRecord) -> bool:
    """A filter for our loggers. A record whose exception shows a secret keeps only that exception's cleaned text."""
    if record.exc_info and (error := record.exc_info[1]):
        whole = "".join(traceback.format_exception(error))
        if (cleaned := without_url_secrets(whole)) != whole:
            record.exc_info, record.exc_text = None, cleaned.rstrip()
    return True


logging.getLogger("consigne").addFilter(clean_record)
logging.getLogger("consigne.agent").addFilter(clean_record)
