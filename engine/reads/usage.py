"""Reports on the daily totals of usage."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from enum import StrEnum
from typing import Any

from tortoise.functions import Sum

from consigne.engine.auth.permissions import Permission
from consigne.engine.auth.viewer import Viewer
from consigne.engine.errors import ErrorCode, Refusal, invalid
from consigne.engine.input import labels
from consigne.models import Usage
from consigne.models.db.database import Database
from consigne.models.usage import Detail
from consigne.models.values import Role

MOST_GROUPS = 10_000
_EPOCH = date(1970, 1, 1)


class UsageDimension(StrEnum):
    DAY = "DAY"
    AGENT = "AGENT"
    MODEL = "MODEL"
    OWNER = "OWNER"
    LABEL = "LABEL"


@dataclass(frozen=True, kw_only=True)
class UsageFilter:
    """Days are in UTC, and both ends are included."""

    since: date | None = None
    until: date | None = None
    agent: str | None = None
    model: str | None = None
    owner: str | None = None
    label: str | None = None


@dataclass(frozen=True, kw_only=True)
class UsageGroup:
    """A dimension is None if the report is not grouped by it. `model` is also None for usage recorded without one."""

    tokens: int = 0
    estimated_tokens: int = 0
    cost: Decimal = Decimal(0)
    seconds: float = 0
    failures: int = 0
    day: date | None = None
    agent: str | None = None
    model: str | None = None
    owner: str | None = None
    label: str | None = None


@dataclass(frozen=True)
class UsageReport:
    total: UsageGroup
    groups: list[UsageGroup]
    """By day, and then with the costliest first."""
    has_more: bool


async def report(db: Database, viewer: Viewer, group_by: Sequence[str], filter: UsageFilter, limit: int) -> UsageReport:
    """Refuses a request for usage that the viewer may not see, because a report of zeros would be a wrong answer."""
    if not 1 <= limit <= MOST_GROUPS:
        raise invalid("limit", f"Ask for between 1 and {MOST_GROUPS:,} groups.")
    if filter.since and filter.until and filter.since > filter.until:
        raise invalid("filter.since", f"The period ends on {filter.until}, before it starts on {filter.since}.")

    viewer.must(Permission.READ_USAGE)
    if viewer.task_id:
        raise Refusal(ErrorCode.FORBIDDEN, "A token confined to a task may not see usage. See that task's budget.")
    if viewer.role is not Role.ADMIN and filter.owner not in (None, viewer.subject):
        raise Refusal(ErrorCode.FORBIDDEN, "Only an ADMIN sees another owner's usage.")

    conditions = {
        "day__gte": filter.since and filter.since.toordinal() - _EPOCH.toordinal(),
        "day__lte": filter.until and filter.until.toordinal() - _EPOCH.toordinal(),
        "agent": filter.agent,
        "model": filter.model,
        "owner": filter.owner if viewer.role is Role.ADMIN else viewer.subject,
        "label": None if filter.label is None else labels.checked([filter.label], "filter.label")[0],
    }
    where = {name: value for name, value in conditions.items() if value is not None}
    columns = list(dict.fromkeys(UsageDimension(dimension.upper()).lower() for dimension in group_by))
    groups = await _sums(db, where, columns, limit + 1) if columns else []
    # The total is not the sum of the groups, in which a task with two labels counts twice.
    (total,) = await _sums(db, where, [], 1)
    return UsageReport(total, groups[:limit], len(groups) > limit)


async def _sums(db: Database, where: dict[str, Any], columns: list[str], limit: int) -> list[UsageGroup]:
    named = {*where, *columns}
    detail = Detail.LABEL if "label" in named else Detail.OWNER if "owner" in named else Detail.AGENT
    sums = {f"sum_{column}": Sum(column) for column in Usage.SUMMED}
    # These conditions steer SQLite to the index of the label or of the owner, away from the one on `detail` and `day`.
    # Only rows of Detail.LABEL have a label, so a label needs no `detail`. The range of days excludes no row.
    level: dict[str, Any] = {} if "label" in where else {"detail": int(detail)}
    if "owner" in where:
        level |= {"day__gte": 0, "day__lte": date.max.toordinal()}

    def rows() -> Any:
        found = Usage.filter(**level | where).annotate(**sums)
        if columns:
            by_day = ["day"] if "day" in columns else []
            order = [*by_day, "-sum_nanos", "-sum_tokens", "-sum_micros", *columns]
            found = found.group_by(*columns).order_by(*order).limit(limit)
        return found.values(*columns, *sums)

    return [_group(row) for row in await db.query(rows)]


def _group(row: dict[str, Any]) -> UsageGroup:
    tokens, estimated, nanos, micros, failures = (int(row.pop(f"sum_{column}") or 0) for column in Usage.SUMMED)
    if "day" in row:
        row["day"] = _EPOCH + timedelta(row["day"])
    cost = Decimal(nanos) / 10**9
    return UsageGroup(
        tokens=tokens, estimated_tokens=estimated, cost=cost, seconds=micros / 1e6, failures=failures, **row
    )
