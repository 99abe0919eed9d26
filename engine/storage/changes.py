"""Turns a transaction's log into the rows to write, and the copies that commit listeners get."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any, TypeVar

from consigne.engine.storage.transaction import ADDED, ERASED, Transaction
from consigne.models import Chunk, Entry, Event, Origin, Process, Row
from consigne.models.db.database import Changes
from consigne.models.db.row import table_of

R = TypeVar("R", bound=Row)

_UNPUBLISHED = (Entry, Chunk, Origin, Process)


@dataclass(slots=True)
class Commit:
    """What this process has just made durable."""

    rows: dict[type[Row], list[Any]]
    """Copies of the new and changed rows, except those in `_UNPUBLISHED`. Events are in order."""
    seconds: float

    def of(self, model: type[R]) -> list[R]:
        return self.rows.get(model, [])


def gather(tx: Transaction) -> tuple[Changes, Commit]:
    changes = Changes()
    columns: defaultdict[type[Row], set[str]] = defaultdict(set)
    added: defaultdict[type[Row], dict[str, Row]] = defaultdict(dict)
    changed: defaultdict[type[Row], dict[str, Row]] = defaultdict(dict)
    for _, row, column, _ in tx.log:
        if column is ADDED:
            added[type(row)][row.id] = row
        elif column is ERASED:
            changes.erasures.append((table_of(row[0]), row[1]))
        elif row.id not in added[model := type(row)]:
            changed[model][row.id] = row
            columns[model].add(column)
    published: defaultdict[type[Row], list[Row]] = defaultdict(list)
    for group in (added, changed):
        for model, by_id in group.items():
            if not (rows := list(by_id.values())):
                continue
            table = table_of(model)
            if group is added:
                changes.inserts[table] = rows
            else:
                changes.updates[table] = tuple(sorted(columns[model])), rows
            if model not in _UNPUBLISHED:
                published[model] += rows if model is Event else [row.copy() for row in rows]
    return changes, Commit(published, 0)
