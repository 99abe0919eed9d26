"""Values to and from JSON text, by their annotations. Nothing is pickled."""

import dataclasses
import importlib
import json
from collections.abc import Mapping, Set
from functools import cached_property, lru_cache
from typing import Any

from pydantic import BaseModel, ConfigDict, PydanticUserError, TypeAdapter, ValidationError
from pydantic_core import PydanticSerializationError, from_json, to_jsonable_python

from consigne.models import ids
from consigne.models.columns import well_formed as text

__all__ = ["CONFIG", "Codec", "codec", "dumps", "explain", "fingerprint", "loads", "mended", "mismatch", "text"]

CONFIG = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64", ser_json_inf_nan="constants")
_SCALARS = (str, int, float, bool, type(None))


class Codec:
    """Encodes values of one type. Both directions raise `ValueError`."""

    def __init__(self, annotation: Any) -> None:
        self._annotation = annotation
        # Inside a tuple, since Pydantic refuses a configuration for a model or a dataclass itself.
        adapter = TypeAdapter(tuple[annotation], config=CONFIG)
        self._dump, self._load = adapter.serializer.to_json, adapter.validator.validate_json

    def encode(self, value: Any) -> str:
        try:
            return self._dump((value,), warnings=False, by_alias=True, round_trip=True)[1:-1].decode()
        except (PydanticSerializationError, UnicodeError):
            return self._dump((mended(value),), warnings=False, by_alias=True, round_trip=True)[1:-1].decode()

    def decode(self, encoded: str | None) -> Any:
        try:
            return self._load(f"[{encoded or 'null'}]")[0]
        except ValidationError as error:
            raise ValueError(explain(error, skip=1)) from None

    @cached_property
    def schema(self) -> str | None:
        try:
            schema = TypeAdapter(self._annotation).json_schema()
        except PydanticUserError:
            return None
        return dumps(schema) if schema else None


codec = lru_cache(maxsize=1024)(Codec)


def dumps(value: Any) -> str:
    return codec(Any).encode(value)


def loads(encoded: str | None) -> Any:
    return None if encoded is None else from_json(encoded)


def mended(value: Any, depth: int = 0) -> Any:
    """The value with U+FFFD in place of each half of a surrogate pair, which JSON in UTF-8 cannot hold."""
    if depth > 200:
        raise ValueError("it is nested too deeply, or contains itself")
    if type(value) is str:
        return text(value)
    if type(value) in (list, tuple, set, frozenset):
        return type(value)(mended(item, depth + 1) for item in value)
    if isinstance(value, dict):
        return {mended(key): mended(item, depth + 1) for key, item in value.items()}
    if isinstance(value, BaseModel):
        return value.model_copy(update=mended(dict(value), depth + 1))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.init}
        return dataclasses.replace(value, **mended(fields, depth + 1))
    return value


def fingerprint(*parts: Any) -> str:
    """The same for equal values in every process, whatever the order of their keys and sets."""
    return ids.digest(json.dumps(_canonical(parts)))


def _canonical(value: Any) -> Any:
    if type(value) in _SCALARS:
        return value
    if isinstance(value, list | tuple):
        return [_canonical(item) for item in value]
    if isinstance(value, Mapping):
        return {"": sorted(([str(key), _canonical(item)] for key, item in value.items()), key=lambda pair: pair[0])}
    if isinstance(value, Set):
        return sorted(json.dumps(_canonical(item)) for item in value)
    if isinstance(value, BaseModel):
        return _canonical(dict(value))
    if dataclasses.is_dataclass(value):
        return _canonical({field.name: getattr(value, field.name) for field in dataclasses.fields(value)})
    return to_jsonable_python(value, bytes_mode="base64", serialize_unknown=True)


def explain(error: ValidationError, skip: int = 0) -> str:
    problems = []
    for problem in error.errors(include_url=False, include_input=False)[:5]:
        where = ".".join(map(str, problem["loc"][skip:]))
        problems.append(f"{where}: {problem['msg']}" if where else problem["msg"])
    return "; ".join(problems)


def mismatch(schema: str | None, encoded: str | None) -> str | None:
    """Why the value does not fit the JSON Schema, or None if it does."""
    if schema is None:
        return None
    jsonschema = importlib.import_module("jsonschema")  # Slow to import, and many servers never need it.
    validator = jsonschema.Draft202012Validator(loads(schema), format_checker=jsonschema.FormatChecker())
    error = jsonschema.exceptions.best_match(validator.iter_errors(loads(encoded)))
    if error is None:
        return None
    where = ".".join(map(str, error.absolute_path))
    return f"{where + ': ' if where else ''}{error.message[:300]}"
