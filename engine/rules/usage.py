"""Adds usage to the daily totals, which outlive the tasks."""

import os
from typing import NamedTuple

from consigne.engine.storage.transaction import Transaction
from consigne.models import Task, Usage, ids
from consigne.models.usage import DAY, Detail
from consigne.models.values import Amounts

_THIS_PROCESS = ids.new("process")


class Spender(NamedTuple):
    """What usage is counted under."""

    day: int
    agent: str
    owner: str
    labels: tuple[str, ...]

    @classmethod
    def of(cls, task: Task, at: int) -> "Spender":
        return cls(at // DAY, task.agent, task.owner, task.labels or ())


def count(
    tx: Transaction,
    spender: Spender,
    amounts: Amounts,
    model: str | None = None,
    *,
    estimated: bool = False,
    failures: int = 0,
) -> None:
    """Reads nothing: the database adds a new row's amounts to those of the stored row that has its id."""
    day, agent, owner, labels = spender
    rows: list[tuple[Detail, str | None, str | None]] = [(Detail.AGENT, None, None), (Detail.OWNER, owner, None)]
    rows += [(Detail.LABEL, owner, label) for label in labels]
    process = _THIS_PROCESS, os.getpid()  # A forked process inherits the first.
    for detail, whose, label in rows:
        id = f"{Usage.KIND}_{day:06x}{ids.digest(repr((process, agent, model, whose, label)))}"
        row = tx.loose.rows.get(id) or tx.add(
            Usage(id=id, detail=int(detail), day=day, agent=agent, model=model, owner=whose, label=label)
        )
        row.tokens += amounts.tokens
        row.estimated_tokens += amounts.tokens * estimated
        row.nanos += amounts.nanos
        row.micros += amounts.micros
        row.failures += failures


def count_running_time(tx: Transaction, micros: dict[Spender, int]) -> None:
    for spender, elapsed in micros.items():
        count(tx, spender, Amounts(micros=elapsed))
