"""Brings a Python value to its annotation, without validating again the models that are already built."""

import dataclasses
from collections import deque
from collections.abc import Collection, Iterator, Mapping, Set, ValuesView
from decimal import Decimal
from enum import Enum
from typing import Any

from pydantic import BaseModel
from pydantic_core import SchemaValidator, core_schema, to_jsonable_python

from consigne.engine.values.comparison import SECRETS
from consigne.engine.values.errors import FieldError

_NOT_SCHEMAS = ("default", "metadata", "serialization", "expected", "members", "custom_error_context")
_COLLECTIONS = (list, tuple, deque, Set, range, ValuesView)


def converter(schema: Any) -> SchemaValidator:
    """Like the annotation's own validator, but an instance of a model or a dataclass passes through untouched.

    Pydantic would run the model's `after` validators on it again, and those may change it.
    """
    return SchemaValidator(_with_instances_passed_through(schema))


def _is_schema(node: object) -> bool:
    return isinstance(node, dict) and isinstance(node.get("type"), str)


def _with_instances_passed_through(node: Any) -> Any:
    if type(node) in (list, tuple):
        return type(node)(map(_with_instances_passed_through, node))
    if not _is_schema(node):
        return (
            {key: _with_instances_passed_through(item) for key, item in node.items()}
            if isinstance(node, dict)
            else node
        )
    inner = node
    while "ref" in node and inner["type"].startswith("function-") and "schema" in inner:
        inner = inner["schema"]  # A model's own validators wrap it, and the outermost one carries its `ref`.
    if inner["type"] in ("model", "dataclass"):
        cls = inner["cls"]
        return core_schema.no_info_wrap_validator_function(
            lambda value, validate: value if isinstance(value, cls) else validate(value),
            {key: item for key, item in node.items() if key != "ref"},
            ref=node.get("ref"),
        )
    rewritten = {
        key: item if key in _NOT_SCHEMAS else _with_instances_passed_through(item) for key, item in node.items()
    }
    if node["type"] == "generator":  # An `Iterable` has to be read more than once.
        rewritten["type"] = "list"
    return rewritten


def classes_in(node: Any) -> Iterator[type]:
    """The classes that a Pydantic core schema names."""
    if isinstance(node, list | tuple):
        for item in node:
            yield from classes_in(item)
    elif isinstance(node, dict):
        for key, item in node.items():
            if key in ("cls", "generic_origin") and isinstance(item, type):
                yield item
            elif key == "expected":
                yield from (type(each) for each in item if isinstance(each, Enum)) if isinstance(item, list) else ()
            elif not (_is_schema(node) and key in _NOT_SCHEMAS):
                yield from classes_in(item)


def check_meaning_kept(given: Any, converted: Any) -> None:
    """Raises `FieldError` unless the conversion only changed the form: 5 to 5.0, a tuple to a list, text to a date."""
    if given is converted:
        return
    if isinstance(given, Iterator):
        raise FieldError("an iterator can be read only once; give a list")
    if isinstance(converted, SECRETS):
        check_meaning_kept(
            given.get_secret_value() if isinstance(given, SECRETS) else given, converted.get_secret_value()
        )
    elif isinstance(converted, BaseModel) or dataclasses.is_dataclass(converted):
        if isinstance(given, BaseModel) and isinstance(converted, BaseModel):  # As from `Page` to `Page[Order]`.
            check_meaning_kept(vars(given), vars(converted))
    elif isinstance(given, Mapping) and isinstance(converted, Mapping):
        if given.keys() >= converted.keys():
            _check_parts((key, given[key], item) for key, item in converted.items())
        elif list(given) == list(map(str, converted)):  # Keys that came from JSON are text.
            _check_parts(zip(given, given.values(), converted.values(), strict=True))
        else:
            _check_items(list(given.items()), list(converted.items()))
    elif isinstance(given, _COLLECTIONS) and isinstance(converted, _COLLECTIONS):
        if isinstance(converted, set | frozenset):
            _check_members(given, converted)
        else:
            _check_items(given, converted)
    elif not _same_meaning(given, converted):
        raise _changed(given, converted)


def _check_items(given: Collection[Any], converted: Collection[Any]) -> None:
    if len(given) != len(converted):
        raise _changed(given, converted)
    _check_parts(zip(range(len(given)), given, converted, strict=True))


def _check_members(given: Collection[Any], converted: Collection[Any]) -> None:
    """A set has no order to compare by, so this looks for a member that kept its type but changed, as "A" to "a"."""
    kinds = set(map(type, converted))
    if any(type(member) in kinds and member not in converted for member in given):
        raise _changed(given, converted)


def _check_parts(parts: Iterator[tuple[object, Any, Any]]) -> None:
    for step, given, converted in parts:
        try:
            check_meaning_kept(given, converted)
        except FieldError as error:
            raise error.inside(step) from None


def _same_meaning(given: Any, converted: Any) -> bool:
    if given == converted or repr(given) == repr(converted):
        return True
    if isinstance(converted, Enum):
        return bool(converted.value == given)
    if isinstance(given, Enum):
        return bool(given.value == converted)
    if isinstance(given, float):
        return isinstance(converted, Decimal) and converted == Decimal(str(given))
    if isinstance(converted, float):
        return isinstance(given, Decimal) and given == Decimal(str(converted))
    if isinstance(converted, str):
        return not isinstance(given, bytes | bytearray) and to_jsonable_python(given, fallback=repr) == converted
    return isinstance(given, str) and not isinstance(converted, int | None)


def _changed(given: Any, converted: Any) -> FieldError:
    if type(given) is type(converted):
        return FieldError("a validator in its annotation would change it; give the value that the validator returns")
    return FieldError(f"it is of the type {type(given).__name__}, where {type(converted).__name__} is declared")
