"""The results of bulk actions and of reports on usage."""

from datetime import date
from decimal import Decimal
from typing import TypedDict

from consigne.client.selections import Result


class BulkRefusal(Result):
    code: str
    message: str
    count: int
    task_ids: list[str]


class BulkResult(Result):
    matched: int = 0
    applied: int = 0
    refusals: list[BulkRefusal] = []  # noqa: RUF012
    next_cursor: str | None = None

    def followed_by(self, later: "BulkResult") -> "BulkResult":
        """The sum of two parts of one bulk action."""
        reasons = {(reason.code, reason.message): reason for reason in self.refusals}
        for reason in later.refusals:
            if earlier := reasons.get(key := (reason.code, reason.message)):
                examples = [*earlier.task_ids, *reason.task_ids][:10]
                reason = reason.model_copy(update={"count": earlier.count + reason.count, "task_ids": examples})
            reasons[key] = reason
        refusals = sorted(reasons.values(), key=lambda reason: -reason.count)
        sums = {"matched": self.matched + later.matched, "applied": self.applied + later.applied}
        return later.model_copy(update={**sums, "refusals": refusals})


class UsageFilter(TypedDict, total=False):
    """Days are in UTC, and both ends are included."""

    since: date | None
    until: date | None
    agent: str | None
    model: str | None
    owner: str | None
    label: str | None


class UsageGroup(Result):
    day: date | None
    agent: str | None
    model: str | None
    owner: str | None
    label: str | None
    tokens: int
    estimated_tokens: int
    cost: Decimal
    seconds: float
    failures: int


class UsageReport(Result):
    total: UsageGroup
    groups: list[UsageGroup]
    has_more: bool
