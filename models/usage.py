"""Daily totals of usage. They belong to no tree, so they outlive the tasks that they count."""

from enum import IntEnum

from consigne.models.columns import integer, prose
from consigne.models.db.row import Row

DAY = 86_400_000_000


class Detail(IntEnum):
    """Usage is stored at three levels of detail, so that a report reads the coarsest rows that can answer it."""

    AGENT = 0
    """A row for each day, agent and model."""
    OWNER = 1
    """A row for each owner too."""
    LABEL = 2
    """A row for each owner and label too. A task with two labels counts in both rows."""


class Usage(Row):
    """What one process recorded on one day. Each process has rows of its own, so none waits for another's lock.

    Its indexes are in the migration `0004_search_and_usage`.
    """

    KIND = "total"
    SUMMED = ("tokens", "estimated_tokens", "nanos", "micros", "failures")

    detail: int = integer()
    day: int = integer()
    """Days since 1970, in UTC."""
    agent: str = prose()
    model: str | None = prose(null=True)
    owner: str | None = prose(null=True)
    label: str | None = prose(null=True)

    tokens: int = integer()
    estimated_tokens: int = integer()
    """The part of `tokens` that the provider did not report."""
    nanos: int = integer()
    micros: int = integer()
    failures: int = integer()

    class Meta:
        table = "consigne_usage"
