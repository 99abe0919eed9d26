"""The scalars. Resolvers return them in their stored form: microseconds for a time, billionths for a cost."""

import json
import re
from datetime import UTC, datetime
from decimal import Decimal, InvalidOperation
from typing import Any, NewType

import strawberry
from graphql import FloatValueNode, ListValueNode, ObjectValueNode, Undefined, ValueNode, value_from_ast_untyped
from strawberry.scalars import JSON
from strawberry.types.scalar import ScalarDefinition

from consigne.engine.clock import to_datetime
from consigne.engine.encoding import shown
from consigne.schema.errors import request_error

__all__ = ["JSON", "SCALARS", "BigInt", "Cost", "JsonText", "Moment", "decoded"]

Moment = NewType("Moment", int)
Cost = NewType("Cost", int)
BigInt = NewType("BigInt", int)

_RFC_3339 = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:?\d\d)", re.ASCII)
_LITERALS = {"null": None, "true": True, "false": False}
_DECODER = json.JSONDecoder(parse_constant=lambda name: None)


class JsonText:
    """JSON that goes into a reply as it is. Parsed, it could take thirty times the memory."""

    __slots__ = ("_text",)

    def __init__(self, text: str) -> None:
        self._text = text

    def __len__(self) -> int:
        return len(self._text)

    def strict(self) -> str:
        """With null in place of NaN and the infinities, which JSON cannot carry."""
        if "NaN" in self._text or "Infinity" in self._text:
            return json.dumps(_DECODER.decode(self._text), ensure_ascii=False, separators=(",", ":"))
        return self._text


def decoded(stored: str | None) -> JsonText | bool | None:
    """Stored JSON as a field's value. Only null, true and false are parsed, since a field may be a Boolean."""
    if stored is None:
        return None
    stored = shown(stored)
    return _LITERALS[stored] if len(stored) <= len("false") and stored in _LITERALS else JsonText(stored)


def _write_time(at: int) -> str:
    return to_datetime(at).isoformat(timespec="microseconds").replace("+00:00", "Z")


def _read_time(value: Any) -> datetime:
    if not isinstance(value, str) or not _RFC_3339.fullmatch(text := value.strip().upper()):
        raise request_error(f"Expected a date and time with an offset, as in 2030-01-31T09:00:00Z; got {value!r:.100}.")
    try:
        return datetime.fromisoformat(text).astimezone(UTC)
    except (ValueError, OverflowError) as error:
        raise request_error(f"There is no such date and time as {value!r:.100}: {error}.") from None


def _write_cost(nanos: int) -> str:
    whole, fraction = divmod(nanos, 10**9)
    return f"{whole}.{fraction:09}".rstrip("0").rstrip(".")


def _read_decimal(value: Any) -> Decimal:
    try:
        if type(value) in (str, int, float) and (amount := Decimal(str(value))).is_finite():
            return amount
    except InvalidOperation:
        pass
    raise request_error(f'Expected a decimal amount, as in "12.50"; got {value!r:.100}.')


def _read_decimal_literal(node: ValueNode, variables: Any = None) -> Decimal:
    # Going through a float would lose digits.
    return _read_decimal(node.value if isinstance(node, FloatValueNode) else value_from_ast_untyped(node))


def _read_json_literal(node: ValueNode, variables: Any = None) -> Any:
    """Reads JSON written in the query. A missing variable is left out of an object, and becomes null in a list."""
    if isinstance(node, ObjectValueNode):
        fields = {field.name.value: _read_json_literal(field.value, variables) for field in node.fields}
        return {name: value for name, value in fields.items() if value is not Undefined}
    if isinstance(node, ListValueNode):
        items = (_read_json_literal(item, variables) for item in node.values)
        return [None if item is Undefined else item for item in items]
    return value_from_ast_untyped(node, variables)


def _read_big_int(value: Any) -> int:
    if type(value) not in (int, float) or not abs(value) <= 2**53 or value != int(value):
        raise request_error(f"Expected a whole number of at most 2^53; got {value!r:.100}.")
    return int(value)


_DATE_TIME = strawberry.scalar(
    name="DateTime",
    description="RFC 3339. Input needs an offset; output is UTC.",
    serialize=_write_time,
    parse_value=_read_time,
)
_DECIMAL = strawberry.scalar(
    name="Decimal",
    description="An exact amount. Output is a string; input is a string or a number.",
    serialize=_write_cost,
    parse_value=_read_decimal,
    parse_literal=_read_decimal_literal,
)

SCALARS: dict[object, ScalarDefinition] = {
    Moment: _DATE_TIME,
    datetime: _DATE_TIME,
    Cost: _DECIMAL,
    Decimal: _DECIMAL,
    BigInt: strawberry.scalar(name="BigInt", description="A JSON integer up to 2^53.", parse_value=_read_big_int),
    JSON: strawberry.scalar(
        name="JSON",
        description="Any JSON value. NaN and the infinities read as null.",
        parse_value=lambda value: value,
        parse_literal=_read_json_literal,
    ),
}
