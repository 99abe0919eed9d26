"""Rows that are read without their large values.

A trimmed row is only for looking at: it never enters a transaction. Using a value that was left out raises `NotRead`,
and `Reader.read_rest` fetches it.
"""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any, NamedTuple

from consigne.models.db.row import Row, Table

LEFT_OUT = "\x01size "
"""Comes back in place of a large value, followed by its size. No stored value starts this way: see `columns.escape`."""
_SIZES = "_unread"


class Trim(NamedTuple):
    """Which values a read leaves out. `Trim(0, ("result",))` reads no result, and `Trim(2048)` nothing over 2 kB."""

    over: int
    """A value is left out if it has more bytes than this."""
    columns: tuple[str, ...] | None = None
    """Default: every column that holds text or JSON from users or agents."""


class NotRead(Exception):
    """Not an `AttributeError`, which `getattr` with a default would hide."""

    def __init__(self, row: Row, column: str) -> None:
        super().__init__(f"{row.id} was read without its large `{column}`.")
        self.row = row
        self.column = column


def unread(row: Row) -> Mapping[str, int]:
    """The columns that the row still lacks, each with the size of its value in bytes."""
    values = row.__dict__
    if _SIZES not in values:
        return {}
    return {column: size for column, size in values[_SIZES].items() if column not in values}


class _LeftOut:
    """A descriptor for a column. Python uses it only when the row has no value of that name, and it then raises."""

    def __init__(self, column: str) -> None:
        self._column = column

    def __get__(self, row: Row | None, model: type[Row]) -> Any:
        if row is None:
            return self
        raise NotRead(row, self._column)


class TrimmedTable:
    """Builds rows from the records of a trimmed read."""

    def __init__(self, table: Table, trim: Trim) -> None:
        self.large = table.unbounded if trim.columns is None else trim.columns
        if others := set(self.large).difference(table.unbounded):
            raise ValueError(f"{table.name} has no column of text or JSON named {others.pop()!r}.")
        self._table = table
        self._positions = [table.columns.index(column) for column in self.large]
        for column in self.large:
            setattr(table.model, column, _LeftOut(column))

    def decode(self, record: Iterable[Any]) -> Any:
        values, sizes = list(record), {}
        for position in self._positions:
            if (value := values[position]) is not None and value.startswith(LEFT_OUT):
                sizes[self._table.columns[position]] = int(value.removeprefix(LEFT_OUT))
                values[position] = None
        row = self._table.decode(values)
        if sizes:
            for column in sizes:
                del row.__dict__[column]
            row.__dict__[_SIZES] = sizes
        return row


trimmed = cache(TrimmedTable)
