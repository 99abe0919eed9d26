"""A value with its types, as JSON: how a value is stored when its annotation's plain JSON would not give it back.

Text, numbers, booleans and None stand for themselves. Anything else is `[the name of its class, its content]`.
Restoring a model sets its fields and runs none of its validators. Only classes that are already loaded can be named,
and only of the kinds that this module knows, so a stored value never causes an import.
"""

import base64
import dataclasses
import json
import sys
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from functools import lru_cache
from ipaddress import IPv4Address, IPv4Interface, IPv4Network, IPv6Address, IPv6Interface, IPv6Network
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Annotated, Any
from uuid import UUID
from zoneinfo import ZoneInfo

from pydantic import BaseModel, ConfigDict, ImportString, PydanticUserError, TypeAdapter
from pydantic_core import PydanticUndefined

from consigne.engine.values.comparison import SECRETS, zone_of
from consigne.engine.values.errors import FieldError

SCALARS = frozenset((str, int, float, bool, type(None)))


def _write_moment(moment: datetime | time) -> list[Any]:
    return [moment.isoformat(), moment.fold, zone_of(moment)]


def _read_moment(cls: Any, content: list[Any]) -> Any:
    text, fold, zone = content
    moment = cls.fromisoformat(text).replace(fold=fold)
    return moment.replace(tzinfo=ZoneInfo(zone)) if zone else moment


_BUILT_FROM_TEXT = (
    *(Decimal, Fraction, complex, UUID, ZoneInfo, type(Path()), PurePosixPath, PureWindowsPath),
    *(IPv4Address, IPv4Interface, IPv4Network, IPv6Address, IPv6Interface, IPv6Network),
)
_LEAVES: dict[type, tuple[Callable[[Any], Any], Callable[[Any, Any], Any]]] = {
    **dict.fromkeys(_BUILT_FROM_TEXT, (str, lambda cls, text: cls(text))),
    **dict.fromkeys(
        (bytes, bytearray), (lambda data: base64.b64encode(data).decode(), lambda cls, t: cls(base64.b64decode(t)))
    ),
    **dict.fromkeys((datetime, time), (_write_moment, _read_moment)),
    date: (date.isoformat, lambda cls, text: cls.fromisoformat(text)),
    timedelta: (lambda span: [span.days, span.seconds, span.microseconds], lambda cls, parts: cls(*parts)),
    range: (lambda steps: [steps.start, steps.stop, steps.step], lambda cls, parts: cls(*parts)),
}
"""For each class, how to write its content and how to read it."""
_COLLECTIONS = (list, tuple, set, frozenset)
_MAPPINGS = (dict, OrderedDict, Counter)
_STANDARD = {cls.__name__: cls for cls in (*_LEAVES, *_COLLECTIONS, *_MAPPINGS, deque, defaultdict, int, float, str)}
_BY_ITS_FIELD = "field"
"""In place of a class's name: the content is the JSON that the annotation of the model's field gives."""


def _name_of(cls: type) -> str:
    return cls.__name__ if _STANDARD.get(cls.__name__) is cls else f"{cls.__module__}:{cls.__qualname__}"


def _is_named_tuple(cls: type) -> bool:
    return issubclass(cls, tuple) and hasattr(cls, "_fields")


def _has_own_json(cls: type) -> bool:
    """Whether the class tells Pydantic how to read and write it, as `HttpUrl` does."""
    return hasattr(cls, "__get_pydantic_core_schema__") and ImportString not in cls.__mro__


@lru_cache(maxsize=256)
def _adapter(cls: type, field: str | None = None) -> TypeAdapter[Any]:
    if field is None:
        return TypeAdapter(cls)
    info = cls.__pydantic_fields__[field]  # type: ignore[attr-defined]
    annotation = Annotated[info.annotation, None, *info.metadata]  # type: ignore[name-defined]
    return TypeAdapter(annotation, config=ConfigDict(arbitrary_types_allowed=True))


class Snapshot:
    """Writes a value into `tree`. Raises `FieldError` if a part of the value cannot be stored."""

    def __init__(self, value: Any, *, allow_secrets: bool = True) -> None:
        self._allow_secrets = allow_secrets
        self.has_secrets = False
        self.classes: dict[str, str] = {}
        """The models and dataclasses in the value, by name, each with the title that a JSON Schema gives it."""
        self.tree = self._take(value)

    def _take(self, value: Any) -> Any:
        cls = type(value)
        return value if cls in SCALARS else [_name_of(cls), self._content(value, cls)]

    def _content(self, value: Any, cls: type) -> Any:
        if cls in _LEAVES:
            return _LEAVES[cls][0](value)
        if cls in (set, frozenset):
            return sorted(self._items(value), key=json.dumps)
        if cls in _COLLECTIONS or _is_named_tuple(cls):
            return self._items(value)
        if cls in _MAPPINGS:
            return self._pairs(value)
        if cls is deque:
            return [self._items(value), value.maxlen]
        if cls is defaultdict and value.default_factory in _STANDARD.values():
            return [self._pairs(value), value.default_factory.__name__]
        if isinstance(value, Enum):
            return self._take(value.value)
        if isinstance(value, SECRETS):
            if not self._allow_secrets:
                raise FieldError("a secret cannot pass through the journal; let the tool fetch it")
            self.has_secrets = True
            return self._take(value.get_secret_value())
        if isinstance(value, BaseModel):
            self.classes[_name_of(cls)] = value.model_config.get("title") or cls.__name__
            return self._model(value)
        if dataclasses.is_dataclass(cls):
            self.classes[_name_of(cls)] = cls.__name__
            fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(cls)}
            own = {name: item for name, item in getattr(value, "__dict__", {}).items() if not hasattr(cls, name)}
            return self._attributes(own | fields)
        if _has_own_json(cls):
            return _adapter(cls).dump_python(value, mode="json", round_trip=True)
        raise FieldError(f"a value of the type {cls.__name__} cannot be stored")

    def _part(self, step: object, value: Any) -> Any:
        try:
            return self._take(value)
        except FieldError as error:
            raise error.inside(step) from None

    def _items(self, items: Iterable[Any]) -> list[Any]:
        return [self._part(position, item) for position, item in enumerate(items)]

    def _pairs(self, mapping: dict[Any, Any]) -> list[Any]:
        return [[self._take(key), self._part(key, item)] for key, item in mapping.items()]

    def _attributes(self, attributes: dict[str, Any] | None) -> dict[str, Any]:
        return {name: self._part(name, item) for name, item in (attributes or {}).items()}

    def _model(self, model: BaseModel) -> list[Any]:
        fields = {name: self._field(model, name) for name in model.__pydantic_fields__ if name in model.__dict__}
        extra, private = self._attributes(model.__pydantic_extra__), self._attributes(model.__pydantic_private__)
        return [fields, sorted(model.__pydantic_fields_set__), extra, private]

    def _field(self, model: BaseModel, name: str) -> Any:
        value = model.__dict__[name]
        try:
            return self._part(name, value)
        except FieldError as error:  # A foreign class can still travel by the serializer that its field declares.
            try:
                adapter = _adapter(type(model), name)
                content = adapter.dump_json(value, round_trip=True, warnings=False).decode()
                if (adapter.validate_json(content) == value) is True:
                    return [_BY_ITS_FIELD, content]
            except (ValueError, PydanticUserError):
                pass
            raise error from None


class Restorer:
    """Rebuilds values from their snapshots. `declared` are the classes that the receiver's annotation names."""

    def __init__(self, declared: Iterable[type], *, follow_moves: bool) -> None:
        """With `follow_moves`, a declared class stands for a stored one of the same name from another module."""
        self._declared = set(declared) - {object}
        self._follow_moves = follow_moves
        self._found: dict[str, Any] = dict(_STANDARD)

    def declares_any(self, names: Iterable[str]) -> bool:
        return not {_name_of(cls) for cls in self._declared}.isdisjoint(names)

    def restore(self, tree: Any) -> Any:
        """Raises `ValueError` if a class is missing, or has changed too much."""
        try:
            return self._build(tree)
        except (TypeError, LookupError, AttributeError) as error:
            raise ValueError(f"its class has changed since it was stored ({error})") from None

    def _build(self, tree: Any) -> Any:
        if type(tree) is not list:
            return tree
        name, content = tree
        cls = self._found.get(name) or self._found.setdefault(name, self._find(name))
        if cls in _LEAVES:
            return _LEAVES[cls][1](cls, content)
        if cls in _COLLECTIONS:
            return cls(self._items(content))
        if cls in _MAPPINGS:
            return cls(self._pairs(content))
        if cls is deque:
            return deque(self._items(content[0]), content[1])
        if cls is defaultdict:
            return defaultdict(_STANDARD[content[1]], self._pairs(content[0]))
        if _is_named_tuple(cls):
            return cls(*self._items(content))
        if issubclass(cls, (Enum, *SECRETS)):
            return cls(self._build(content))
        if issubclass(cls, BaseModel):
            return self._model(cls, *content)
        if dataclasses.is_dataclass(cls):
            return self._dataclass(cls, content)
        if _has_own_json(cls):
            return _adapter(cls).validate_json(json.dumps(content))
        raise FieldError(f"a value of the type {cls.__name__} cannot be restored")

    def _part(self, step: object, tree: Any) -> Any:
        try:
            return self._build(tree)
        except FieldError as error:
            raise error.inside(step) from None

    def _items(self, trees: list[Any]) -> list[Any]:
        return [self._part(position, tree) for position, tree in enumerate(trees)]

    def _pairs(self, pairs: list[Any]) -> dict[Any, Any]:
        return {(key := self._build(name)): self._part(key, tree) for name, tree in pairs}

    def _attributes(self, trees: dict[str, Any]) -> dict[str, Any]:
        return {name: self._part(name, tree) for name, tree in trees.items()}

    def _model(self, cls: type[BaseModel], stored: Any, given: list[str], extra: Any, private: Any) -> BaseModel:
        fields: dict[str, Any] = {}
        for name, info in cls.__pydantic_fields__.items():
            if name not in stored:
                if info.is_required():
                    raise FieldError("Field required").inside(name)
                fields[name] = info.get_default(call_default_factory=True, validated_data=fields)
            elif type(stored[name]) is list and stored[name][0] == _BY_ITS_FIELD:
                fields[name] = _adapter(cls, name).validate_json(stored[name][1])
            else:
                fields[name] = self._part(name, stored[name])
        privates = self._attributes(private)
        for name, attribute in cls.__private_attributes__.items():
            if name not in privates and (attribute.default_factory or attribute.default is not PydanticUndefined):
                privates[name] = attribute.get_default(call_default_factory=True, validated_data=fields | privates)
        model = cls.__new__(cls)
        state = {
            "__dict__": fields,
            "__pydantic_fields_set__": {name for name in given if name in fields or name in extra},
            "__pydantic_extra__": self._attributes(extra)
            if extra or cls.model_config.get("extra") == "allow"
            else None,
            "__pydantic_private__": privates if cls.__private_attributes__ else None,
        }
        model.__setstate__(state)
        return model

    def _dataclass(self, cls: Any, stored: dict[str, Any]) -> Any:
        attributes = self._attributes(stored)
        for field in dataclasses.fields(cls):
            if field.name not in attributes:
                if field.default is dataclasses.MISSING and field.default_factory is dataclasses.MISSING:
                    raise FieldError("Field required").inside(field.name)
                factory = field.default_factory
                attributes[field.name] = field.default if factory is dataclasses.MISSING else factory()
        instance = object.__new__(cls)
        for name, value in attributes.items():
            object.__setattr__(instance, name, value)
        return instance

    def _find(self, name: str) -> type:
        module, _, qualified = name.partition(":")
        namesakes = [cls for cls in self._declared if cls.__qualname__ == qualified]
        for candidates in (namesakes, _loaded(module, qualified), _with_subclasses(self._declared)):
            if found := next((cls for cls in candidates if _name_of(cls) == name), None):
                return found
        if renamed := next(_loaded(module, qualified), None):  # The module keeps the old name: `Old = New`.
            return renamed
        # A script's classes are in `__main__` for one process, and in its module for another that imports it.
        moved = {
            cls
            for cls in _with_subclasses(self._declared)
            if cls.__qualname__ == qualified and (self._follow_moves or "__main__" in (module, cls.__module__))
        }
        if len(moved) == 1:
            return moved.pop()
        raise FieldError(
            f"the class {qualified} cannot be found; name it in the annotation, "
            "or define it at the top of a module that the app imports"
        )


def _loaded(module: str, qualified: str) -> Iterator[type]:
    """The class of that name, if its module is loaded. Not by `getattr`, which can run lazy imports."""
    found: Any = sys.modules.get(module)
    generic, bracket, _ = qualified.partition("[")
    for part in generic.split("."):
        found = getattr(found, "__dict__", {}).get(part)
    if isinstance(found, type):
        yield from (cls for cls in _with_subclasses([found]) if cls.__qualname__ == qualified) if bracket else [found]


def _with_subclasses(classes: Iterable[type]) -> Iterator[type]:
    for cls in classes:
        yield cls
        yield from _with_subclasses(type.__subclasses__(cls))
