"""Turns rows into the values that a statement takes.

Most columns of a row are null, and Python's `sqlite3` takes ten times as long to bind None, a bool or an enum as a
plain value. So a table's rows are grouped by the types of their values, and each group's statement has no nulls.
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

    def __init__(self, table: Table, columns: tuple[str, ...], types: tuple[type, ...], plain: bool) -> None:
        self.table = table
        self.present = [kind is not _NULL for kind in types]
        self.columns = tuple(compress(columns, self.present))
        self.null_columns = tuple(column for column in columns if column not in self.columns)
        self.conversions: list[tuple[int, Callable[[Any], Any]]] = []
        for position, (column, kind) in enumerate(zip(self.columns, compress(types, self.present), strict=True)):
            if column in table.encoders and kind is not Stored:
                self.conversions.append((position, table.encoders[column]))
            elif kind is bool and plain:
                self.conversions.append((position, int))
            elif kind is not str and issubclass(kind, str):
                self.conversions.append((position, str.__str__))


_shape = lru_cache(maxsize=4096)(Shape)


def pack(table: Table, rows: Iterable[Row], columns: tuple[str, ...], *, plain: bool) -> dict[Shape, list[Any]]:
    """The stored values of two or more columns. Each shape has one list, with one row's values after another's.

    With `plain`, a bool is stored as an integer.
    """
    take = itemgetter(*columns)
    by_types: defaultdict[tuple[type, ...], list[Any]] = defaultdict(list)
    for row in rows:
        held = row.__dict__
        if UNREADABLE in held:
            held = {column: Stored(text) for column, text in held[UNREADABLE].items()} | held
        values = take(held)
        by_types[tuple(map(type, values))] += values
    packed = {}
    for types, with_nulls in by_types.items():
        shape = _shape(table, columns, types, plain)
        packed[shape] = stored = list(compress(with_nulls, cycle(shape.present)))
        width = len(shape.columns)
        for position, convert in shape.conversions:
            stored[position::width] = map(convert, stored[position::width])
    return packed


def in_records(values: Iterable[Any], width: int) -> Iterator[tuple[Any, ...]]:
    """Cuts the values into records of that many."""
    return zip(*[iter(values)] * width, strict=True)


def by_name(table: Table, rows: Iterable[Row], columns: tuple[str, ...]) -> list[dict[str, Any]]:
    """Each row's stored values by column, without its nulls, in no particular order."""
    return [
        dict(zip(shape.columns, record, strict=True))
        for shape, values in pack(table, rows, columns, plain=False).items()
        for record in in_records(values, len(shape.columns))
    ]
