"""Rows as the embedded engine hands them to Python code: with values in place of the stored JSON text."""

from collections.abc import Callable, Coroutine
from dataclasses import replace
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from consigne.engine import encoding
from consigne.models import Entry, Goal, Row, Task, Wait
from consigne.models.values import Approval, StoredOutcome

P = ParamSpec("P")
R = TypeVar("R", bound=Row)

_STORED = "_stored"
_COLUMNS_WITH_JSON: dict[type[Row], tuple[str, ...]] = {
    Task: ("outcome",),
    Entry: ("arguments", "proposed_arguments", "result", "result_schema"),
    Wait: ("answer", "answer_schema", "changed_arguments", "approval"),
    Goal: ("input", "previous_outcome"),
}


def with_values(row: R) -> R:
    """The row, or a copy of it whose JSON is decoded. The copy is for reading only."""
    stored = {column: getattr(row, column) for column in _COLUMNS_WITH_JSON.get(type(row), ())}
    values = {column: value for column, raw in stored.items() if (value := _decoded(raw)) is not raw}
    if not values:
        return row
    copy = row.copy()
    vars(copy).update(values, **{_STORED: row})
    return copy


def as_stored(row: R) -> R:
    """Undoes `with_values`: returns the original row, whose JSON is still text."""
    stored: R = vars(row).get(_STORED, row)
    return stored


def returns_values(operation: Callable[P, Coroutine[Any, Any, R]]) -> Callable[P, Coroutine[Any, Any, R]]:
    """Applies `with_values` to the row that an operation returns."""

    @wraps(operation)
    async def decoding(*args: P.args, **kwargs: P.kwargs) -> R:
        return with_values(await operation(*args, **kwargs))

    return decoding


def _decoded(stored: Any) -> Any:
    if isinstance(stored, StoredOutcome):
        return stored if stored.data is None else replace(stored, data=_decoded(stored.data))
    if isinstance(stored, Approval):
        parts = {name: _decoded(getattr(stored, name)) for name in ("arguments", "outcome", "result_schema")}
        return replace(stored, **parts)
    return None if stored is None else encoding.loads(stored)
