"""Checks that an id from a caller is well formed, and names the expected kind of thing."""

from consigne.engine.errors import ErrorCode, Refusal
from consigne.models import ids


def problem_with(id: str, kind: str | None = None) -> str | None:
    """A sentence that says what is wrong with the id, or None. Without `kind`, any kind will do."""
    if (actual := ids.kind_of(id)) is None:
        return f"The id {id[:100]!r} is malformed."
    if kind not in (None, actual):
        return f"Expected the id of a {kind}, but that is the id of a {actual[:100]}."
    return None


def expect_id(id: str, kind: str) -> str:
    """Returns the id. A malformed id, or one of another kind, is refused as NOT_FOUND."""
    if problem := problem_with(id, kind):
        raise Refusal(ErrorCode.NOT_FOUND, f"There is no such {kind}. {problem}")
    return id
