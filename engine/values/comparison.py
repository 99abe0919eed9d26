"""Checks that a decoded copy equals its original, with the same types all the way down."""

import dataclasses
import marshal
from collections import deque
from collections.abc import Iterable
from datetime import datetime, time
from decimal import Decimal
from operator import attrgetter
from typing import Any
from zoneinfo import ZoneInfo

from pydantic import BaseModel, Secret, SecretBytes, SecretStr

from consigne.engine.values.errors import FieldError

SECRETS = (SecretStr, SecretBytes, Secret)

Unset = dict[str, Any]
"""The fields that models left at their defaults. JSON loses this, and `model_dump(exclude_unset=True)` depends on it.

The key "" lists one model's own unset fields. Any other key is a field's name or an item's position, and leads to
another `Unset`: `{"lines": {"0": {"": ["discount"]}}}`.
"""

_SIMPLE = frozenset((str, int, bool, bytes, type(None)))
_MODEL_CLASS = type(BaseModel)
_CLASS_AND_FIELDS_SET = attrgetter("__class__", "__pydantic_fields_set__")
_CONTENT = attrgetter("__dict__", "__pydantic_extra__", "__pydantic_private__")
_CHANGED = "it would not arrive unchanged"


def compare(original: Any, copy: Any) -> Unset | None:
    """Raises `FieldError` if the two differ. Otherwise returns what `mark_unset` still has to apply to the copy."""
    kind = type(original)
    if kind is not type(copy):
        raise FieldError(f"a {kind.__name__} would arrive as a {type(copy).__name__}")
    if kind in _SIMPLE:
        equal = original == copy
    elif (kind is dict or kind is list) and _same_builtins(original, copy):
        return None
    elif type(kind) is _MODEL_CLASS or isinstance(original, BaseModel):  # The first test is the quicker.
        return _compare_models(original, copy)
    elif isinstance(original, (list, tuple, deque)):
        if len(original) != len(copy):
            raise FieldError(_CHANGED)
        if original and type(type(original[0])) is _MODEL_CLASS and _same_flat_models(original, copy):
            return None
        return _compare_parts(zip(range(len(copy)), original, copy, strict=True))
    elif isinstance(original, dict):
        _compare_exactly(list(original), list(copy))
        return _compare_parts(zip(range(len(copy)), original.values(), copy.values(), strict=True))
    elif dataclasses.is_dataclass(kind):
        names = [field.name for field in dataclasses.fields(kind)]
        return _compare_parts((name, getattr(original, name, None), getattr(copy, name, None)) for name in names)
    else:
        equal = _equal_leaves(original, copy)
    if not equal:
        raise FieldError(_CHANGED)
    return None


def _same_builtins(original: Any, copy: Any) -> bool:
    """Compares built-in values quickly: `marshal` writes their types too, and refuses subclasses. Nothing is loaded."""
    try:
        return marshal.dumps(original, 2) == marshal.dumps(copy, 2)
    except ValueError:
        return False


def _same_flat_models(originals: Any, copies: Any) -> bool:
    """The same shortcut, for a list of models whose fields are all built-in values."""
    try:
        return list(map(_CLASS_AND_FIELDS_SET, originals)) == list(
            map(_CLASS_AND_FIELDS_SET, copies)
        ) and _same_builtins(list(map(_CONTENT, originals)), list(map(_CONTENT, copies)))
    except AttributeError:
        return False


def _compare_parts(parts: Iterable[tuple[object, Any, Any]]) -> Unset | None:
    unset = {}
    for step, original, copy in parts:
        if type(original) in _SIMPLE and type(original) is type(copy) and original == copy:
            continue
        try:
            if found := compare(original, copy):
                unset[str(step)] = found
        except FieldError as error:
            raise error.inside(step) from None
    return unset or None


def _compare_exactly(original: Any, copy: Any) -> None:
    """Like `compare`, but unset fields must match too. An `Unset` cannot point into keys or private attributes."""
    if compare(original, copy):
        raise FieldError(_CHANGED)


def _compare_models(original: BaseModel, copy: BaseModel) -> Unset | None:
    unset = None
    if not _same_builtins(_CONTENT(original), _CONTENT(copy)):
        ours, theirs = original.__dict__, copy.__dict__
        unset = _compare_parts((name, ours.get(name), theirs.get(name)) for name in original.__pydantic_fields__)
        _compare_exactly(original.__pydantic_extra__ or {}, copy.__pydantic_extra__ or {})
        _compare_exactly(original.__pydantic_private__, copy.__pydantic_private__)
    given, arrived = original.__pydantic_fields_set__, copy.__pydantic_fields_set__
    if given == arrived:
        return unset
    if not given < arrived:
        raise FieldError(_CHANGED)
    return {"": sorted(arrived - given), **(unset or {})}


def _equal_leaves(original: Any, copy: Any) -> bool:
    if isinstance(original, float | Decimal | complex):
        return repr(original) == repr(copy)  # NaN is not equal to itself, and 1.0 is equal to 1.00.
    if isinstance(original, datetime | time):
        return (original.isoformat(), original.fold, zone_of(original)) == (copy.isoformat(), copy.fold, zone_of(copy))
    if isinstance(original, SECRETS):
        _compare_exactly(original.get_secret_value(), copy.get_secret_value())
    elif isinstance(original, set | frozenset):
        if original != copy:
            return False
        twins = {item: item for item in copy}
        _compare_exactly(list(original), [twins[item] for item in original])
    elif (original == copy) is not True:  # An array, or a class with no `==` of its own: compare what it is made of.
        try:
            _compare_exactly(original.__reduce_ex__(2), copy.__reduce_ex__(2))
        except (TypeError, FieldError):
            return False
    return True


def zone_of(moment: datetime | time) -> str | None:
    """The name of its time zone, such as Europe/Paris, of which JSON keeps only the offset."""
    return moment.tzinfo.key if isinstance(moment.tzinfo, ZoneInfo) else None


def mark_unset(value: Any, unset: Unset) -> None:
    """Passes over whatever the value no longer has, since its class may have changed in a deployment."""
    if isinstance(value, BaseModel):
        value.__pydantic_fields_set__.difference_update(unset.get("", ()))
    if isinstance(value, (list, tuple, deque, dict)):
        for position, item in enumerate(value.values() if isinstance(value, dict) else value):
            if inner := unset.get(str(position)):
                mark_unset(item, inner)
    else:
        for name, inner in unset.items():
            if name:
                mark_unset(getattr(value, name, None), inner)
