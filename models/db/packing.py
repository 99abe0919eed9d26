"""Turns rows into the values that a statement takes.

Most columns of a row are null, and Python's `sqlite3` takes ten times as long to bind None, a bool or an enum as a
plain value. So for SQLite a table's rows are grouped by the types of their values, and each group's statement
has no nulls.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import compress, cycle
from operator import itemgetter
from typing import Any

from consigne.models.db.row import UNREADABLE, Row, Table

_NULL = type(None)


class Stored(str):
    """Text as it is in the database, because it could not be decoded. It is written back unchanged."""


class Shape:
    """Which of some columns have a value, and how to store those values."""

    def __init__(self, table: Table, columns: tuple[str, ...], types: tuple[type, ...]) -> None:
        self.table = table
        self.present = [kind is not _NULL for kind in types]
        self.columns = tuple(compress(columns, self.present))
        self.null_columns = tuple(column for column in columns if column not in self.columns)
        self.conversions: list[tuple[int, Callable[[Any], Any]]] = []
        for position, (column, kind) in enumerate(zip(self.columns, compress(types, self.present), strict=True)):
            if column in table.encoders and kind is not Stored:
                self.conversions.append((position, table.encoders[column]))
            elif kind is bool:
                self.conversions.append((position, int))
            elif kind is not str and issubclass(kind, str):
                self.conversions.append((position, str.__str__))


_shape = lru_cache(maxsize=4096)(Shape)


def pack(table: Table, rows: Iterable[Row], columns: tuple[str, ...]) -> dict[Shape, list[Any]]:
    """For SQLite: the stored values of two or more columns. Each shape has one list of its rows' values in turn."""
    take = itemgetter(*columns)
    by_types: defaultdict[tuple[type, ...], list[Any]] = defaultdict(list)
    for row in rows:
        values = take(_with_unreadable(row) if UNREADABLE in row.__dict__ else row.__dict__)
        by_types[tuple(map(type, values))] += values
    packed = {}
    for types, with_nulls in by_types.items():
        shape = _shape(table, columns, types)
        packed[shape] = stored = list(compress(with_nulls, cycle(shape.present)))
        width = len(shape.columns)
        for position, convert in shape.conversions:
            stored[position::width] = map(convert, stored[position::width])
    return packed


def in_records(values: Iterable[Any], width: int) -> Iterator[tuple[Any, ...]]:
    """Cuts the values into records of that many."""
    return zip(*[iter(values)] * width, strict=True)


def by_name(table: Table, rows: Iterable[Row], columns: tuple[str, ...]) -> list[dict[str, Any]]:
    """For PostgreSQL: each row's stored values by column, without its nulls."""
    records = []
    for row in rows:
        held = _with_unreadable(row) if UNREADABLE in row.__dict__ else row.__dict__
        record = {column: value for column in columns if (value := held[column]) is not None}
        for column, encode in table.encoders.items():
            if column in record and type(record[column]) is not Stored:
                record[column] = encode(record[column])
        records.append(record)
    return records


def _with_unreadable(row: Row) -> dict[str, Any]:
    return {column: Stored(text) for column, text in row.__dict__[UNREADABLE].items()} | row.__dict__
