"""The base of every model: a Tortoise model that is cheap to build and reports its changes."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, ClassVar, NoReturn, Protocol, Self

from tortoise import Model, fields
from tortoise.models import ModelMeta

from consigne.models import columns
from consigne.models.db.querysets import ReadingMeta, ReadOnlyManager, refuse_write

UNREADABLE = "_unreadable"
"""The key under which a row keeps, by column, the stored values that could not be decoded."""


class Watcher(Protocol):
    """Is told of each change to a row before it is made. A transaction's `Scope` is one."""

    def changing(self, row: "Row", column: str, old: Any, new: Any) -> None: ...


class Table:
    """What statements and rules need from a model's metadata, worked out once."""

    def __init__(self, model: type["Row"]) -> None:
        declared = model._meta.fields_map
        keys = {name: field for name, field in declared.items() if isinstance(field, columns.Key)}
        self.model = model
        self.name = model._meta.db_table
        self.columns = tuple(declared)
        self.defaults = {name: field.default for name, field in declared.items()}
        sums = ", ".join(f"{column} = {self.name}.{column} + excluded.{column}" for column in model.SUMMED)
        self.on_conflict = f" ON CONFLICT (id) DO UPDATE SET {sums}" if sums else ""
        self.links = frozenset(name for name, field in keys.items() if field.linked)
        self.unbounded = tuple(name for name, field in keys.items() if field.unbounded)
        self.encoders = {name: field.encode_value for name, field in keys.items() if field.encode_value}
        self.decoders: dict[str, Callable[[Any], Any]] = {
            **{name: field.decode_value for name, field in keys.items() if field.decode_value},
            **{name: bool for name, field in declared.items() if isinstance(field, fields.BooleanField)},
        }

    def decode(self, record: Iterable[Any]) -> Any:
        """A value that is not valid is left out of the row, so using it raises. See `unreadable_columns`."""
        values = dict(zip(self.columns, record, strict=False))
        for name, decode in self.decoders.items():
            if (value := values[name]) is not None:
                try:
                    values[name] = decode(value)
                except (ValueError, KeyError, TypeError):
                    values.setdefault(UNREADABLE, {})[name] = values.pop(name)
        row = _new(self.model)
        _set_values(row, values)
        _set_watcher(row, None)
        return row


table_of: Callable[[type["Row"]], Table] = cache(Table)


def unreadable_columns(row: "Row") -> list[str]:
    return list(row.__dict__.get(UNREADABLE, ()))


class _RowType(ModelMeta):
    @classmethod
    def __prepare__(cls, name: str, bases: tuple[type, ...], /, **options: Any) -> dict[str, Any]:
        # Otherwise Tortoise parses a model's source file, once for each model, to look for comments on its columns.
        return {"_no_comments": True}


class Row(Model, metaclass=_RowType):
    __slots__ = ("_watcher",)
    _watcher: Watcher | None

    KIND: ClassVar[str]
    """How this table's ids start."""
    SUMMED: ClassVar[tuple[str, ...]] = ()
    """If there are any, inserting a row whose id is taken adds to these columns of the stored row."""

    id: str = columns.primary_key()

    class Meta:
        abstract = True

    def __init_subclass__(cls) -> None:
        cls._meta.__class__ = ReadingMeta
        cls._meta.manager = ReadOnlyManager()  # Tortoise does not inherit a manager from an abstract model.

    def __init__(self, **values: Any) -> None:
        defaults = table_of(type(self)).defaults
        _set_values(self, held := defaults | values)
        if len(held) != len(defaults):
            raise TypeError(f"{type(self).__name__} has no column named {(held.keys() - defaults).pop()!r}.")
        _set_watcher(self, None)

    def __setattr__(self, column: str, value: Any) -> None:
        values = self.__dict__
        try:
            old, watcher = values[column], self._watcher
        except (KeyError, AttributeError):
            # Tortoise builds the rows of a queryset by assignment, and libraries add private attributes.
            if column not in table_of(type(self)).defaults and column[0] != "_" and hasattr(self, "_watcher"):
                raise AttributeError(f"{type(self).__name__} has no column named {column!r}.") from None
        else:
            if watcher is not None:
                if old is value or old == value:
                    return
                watcher.changing(self, column, old, value)
        values[column] = value

    def assign(self, **new: Any) -> None:
        """Sets several columns. It does the same as assigning each, in about a third of the time."""
        values, watcher = self.__dict__, self._watcher
        for column, value in new.items():
            if (old := values[column]) is value:
                continue
            if watcher is not None:
                if old == value:
                    continue
                watcher.changing(self, column, old, value)
            values[column] = value

    @classmethod
    async def _refuse_write(cls, *arguments: Any, **options: Any) -> NoReturn:
        refuse_write(cls)

    save = delete = create = get_or_create = update_or_create = _refuse_write

    def watch(self, watcher: Watcher) -> None:
        _set_watcher(self, watcher)

    def copy(self) -> Self:
        """A snapshot that no transaction watches or changes."""
        copy = _new(type(self))
        _set_values(copy, self.__dict__.copy())
        _set_watcher(copy, None)
        return copy


# These go around `Row.__setattr__`, and are the quickest way to build a row.
_new = object.__new__
_set_values = vars(Model)["__dict__"].__set__
_set_watcher = vars(Row)["_watcher"].__set__


class TreeRow(Row):
    """A row that is read and written under the lock of the tree that its id names."""

    class Meta:
        abstract = True


class LockRow(Row):
    """A row that is locked before it is read or written."""

    class Meta:
        abstract = True
