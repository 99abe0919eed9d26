"""Checks the labels that a caller gives to a task, a Goal or a filter."""

import unicodedata
from collections.abc import Sequence

from consigne.engine.encoding import text
from consigne.engine.errors import ErrorCode, Refusal, invalid
from consigne.engine.input.lists import as_tuple

_MOST_LABELS = 20
_LABEL_LENGTH = 200


def checked(given: Sequence[str], field: str = "labels") -> tuple[str, ...]:
    """Sorted and distinct. Surrounding spaces, and how an accent is encoded, make no difference to a label."""
    given = as_tuple(given)
    if len(given) > _MOST_LABELS:
        raise Refusal(ErrorCode.TOO_LARGE, f"There are {len(given)} labels; the most is {_MOST_LABELS}.", field=field)
    for position, label in enumerate(given):
        if not isinstance(label, str) or not label.strip():
            raise invalid(f"{field}.{position}", "A label must be text that is not empty, such as 'customer:42'.")
        if len(label) > _LABEL_LENGTH:
            message = f"A label is longer than {_LABEL_LENGTH} characters."
            raise Refusal(ErrorCode.TOO_LARGE, message, field=f"{field}.{position}")
    return tuple(sorted({unicodedata.normalize("NFC", text(label.strip())) for label in given}))
