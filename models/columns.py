"""Column types that store the same values on SQLite and PostgreSQL.

Times are microseconds since the epoch and money is billionths, both as integers. JSON is text, which keeps key
order, big integers and NUL.
"""

from collections.abc import Callable
from enum import StrEnum
from functools import cached_property
from typing import Any

from pydantic import TypeAdapter
from tortoise import fields
from tortoise.indexes import Index

from consigne.models.slots import Slot


def well_formed(text: str) -> str:
    """The text with U+FFFD in place of each half of a surrogate pair."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def escape(text: str) -> str:
    """PostgreSQL cannot store NUL, so it is written as U+0001 U+0003, and U+0001 itself as U+0001 U+0002."""
    if not text.isascii():
        text = well_formed(text)
    return text.replace("\x01", "\x01\x02").replace("\x00", "\x01\x03") if "\x00" in text or "\x01" in text else text


def unescape(text: str) -> str:
    return text.replace("\x01\x03", "\x00").replace("\x01\x02", "\x01") if "\x01" in text else text


class Key(fields.Field[Any], str):  # type: ignore[misc]
    """A column for text that Consigne makes, such as an id. It is compared byte by byte."""

    SQL_TYPE = "TEXT"
    encode_value: Callable[[Any], Any] | None = None
    decode_value: Callable[[Any], Any] | None = None
    linked = False
    """Whether `Transaction.find` can look rows up by this column. See `link`."""
    unbounded = False
    """It holds what users and agents wrote, so one value can take megabytes."""

    class _db_postgres:
        SQL_TYPE = 'TEXT COLLATE "C"'

    def to_db_value(self, value: Any, instance: Any) -> Any:
        return self.encode_value(value) if self.encode_value and value is not None else value

    def to_python_value(self, value: Any) -> Any:
        return self.decode_value(value) if self.decode_value and value is not None else value

    def describe(self, serializable: bool) -> dict[str, Any]:
        # Otherwise `makemigrations` takes each subclass for a change of type, and SQLite rebuilds the table.
        return {**super().describe(serializable), "field_type": Key.__name__}

    def deconstruct(self) -> tuple[str, list[Any], dict[str, Any]]:
        # A migration needs the stored type alone, and must not change when a Python type does.
        return f"{__name__}.Key", [], {"primary_key": True} if self.pk else {"null": self.null}


class Text(Key):
    unbounded = True
    encode_value = staticmethod(escape)
    decode_value = staticmethod(unescape)


class Document(Key):
    unbounded = True
    shape: Any

    @cached_property
    def _adapter(self) -> TypeAdapter[Any]:
        return TypeAdapter(self.shape)

    def encode_value(self, value: Any) -> str:
        return self._adapter.serializer.to_json(value).decode()

    def decode_value(self, stored: str) -> Any:
        return self._adapter.validator.validate_json(stored)


def primary_key() -> Any:
    return Key(primary_key=True)


def key(*, null: bool = False, default: str | None = None) -> Any:
    return Key(null=null, default=default)


def slot() -> Any:
    column = Key(null=False)
    column.decode_value = Slot
    return column


def link() -> Any:
    """A key by which `Transaction.find` looks rows up. It is null while the row should not be found that way."""
    column = Key(null=True)
    column.linked = True
    return column


def prose(*, null: bool = False) -> Any:
    """Text from users or agents, of any length and with any character."""
    return Text(null=null)


def json_text(*, null: bool = True) -> Any:
    """JSON from users or agents. Rows hold it as text, and do not decode it."""
    column = Key(null=null)
    column.unbounded = True
    return column


def choice(enum: type[StrEnum], *, null: bool = False, default: StrEnum | None = None) -> Any:
    column = Key(null=null, default=default)
    column.decode_value = {member.value: member for member in enum}.__getitem__
    return column


def document(shape: Any, *, null: bool = False, default: Any = None) -> Any:
    """A typed, immutable value."""
    column = Document(null=null, default=default)
    column.shape = shape
    return column


def small_document(shape: Any) -> Any:
    """A document that access checks use, so it is read even when a row's large values are left out."""
    column = document(shape, null=True)
    column.unbounded = False
    return column


def integer(*, null: bool = False) -> Any:
    return fields.BigIntField(null=True) if null else fields.BigIntField(default=0)


def real() -> Any:
    return fields.FloatField(null=True)


def flag(*, null: bool = False) -> Any:
    return fields.BooleanField(null=True) if null else fields.BooleanField(default=False)


def binary() -> Any:
    return fields.BinaryField()


class Sparse(Index):
    """An index of the rows whose first field is set, so the others cost nothing."""

    def __init__(self, *, fields: tuple[str, ...] | list[str], name: str | None = None) -> None:
        super().__init__(fields=fields, name=name)
        self.extra = f' WHERE "{fields[0]}" IS NOT NULL'
