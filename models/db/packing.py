"""Turns rows into the values that a statement takes.

Most columns of a row are null, and Python's `sqlite3` takes ten times as long to bind None, a bool or an enum as a
plain value. So a table's rows are grouped by the types of their values, and each group's statement has no nulls.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import lru_cache
from itertools import compress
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


def pack(table: Table, rows: Iterable[Row], columns: tuple[str, ...], *, plain: bool) -> dict[Shape, list[list[Any]]]:
    """The stored values of two or more columns, grouped by shape. With `plain`, a bool is stored as an integer."""
    take, by_types = itemgetter(*columns), defaultdict(list)
    for row in rows:
        held = row.__dict__
        if UNREADABLE in held:
            held = {column: Stored(text) for column, text in held[UNREADABLE].items()} | held
        values = take(held)
        by_types[tuple(map(type, values))].append(values)
    packed = {}
    for types, group in by_types.items():
        shape = _shape(table, columns, types, plain)
        packed[shape] = records = [list(compress(values, shape.present)) for values in group]
        for position, convert in shape.conversions:
            for record in records:
                record[position] = convert(record[position])
    return packed


def by_name(table: Table, rows: Iterable[Row], columns: tuple[str, ...]) -> list[dict[str, Any]]:
    """Each row's stored values by column, without its nulls, in no particular order."""
    packed = pack(table, rows, columns, plain=False)
    return [dict(zip(shape.columns, record, strict=True)) for shape, records in packed.items() for record in records]
