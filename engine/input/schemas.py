"""Checks values against JSON Schemas. Patterns match in linear time, and no `$ref` is ever fetched.

This check comes early, in a process that may not have the agent's code. The agent's own type has the last word, so
whatever cannot be checked here, such as a pattern with look-ahead, is let through.
"""

import importlib
import json
import operator
import sys
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import cache, lru_cache, partial
from ipaddress import IPv4Address, IPv6Address
from typing import Any
from uuid import UUID

from pydantic import AnyUrl, TypeAdapter, ValidationError
from pydantic_core import SchemaError, SchemaValidator, core_schema

from consigne.engine import encoding
from consigne.engine.errors import invalid
from consigne.engine.input.schema_messages import describe, describe_limit, narrow_union
from consigne.engine.values.errors import FieldError

_FORMATS: dict[str, Any] = {
    "date": date,
    "time": time,
    "date-time": datetime,
    "duration": timedelta,
    "uuid": UUID,
    "uri": AnyUrl,
    "ipv4": IPv4Address,
    "ipv6": IPv6Address,
    "decimal": Decimal,
    "integer": int,
    "number": float,
    "boolean": bool,
}
"""The formats that are checked, each by the type that Pydantic reads it as."""
_ALSO_AS_TEXT = ("integer", "number", "boolean")
_ALSO_AS_NUMBER = ("date-time", "duration")
_BOUNDS = {
    "minimum": operator.ge,
    "maximum": operator.le,
    "exclusiveMinimum": operator.gt,
    "exclusiveMaximum": operator.lt,
}
_NAMED_SCHEMAS = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")
_DATA = ("const", "enum", "default", "examples")
_FINITE = {"Infinity": sys.float_info.max, "-Infinity": -sys.float_info.max, "NaN": 0.0}
"""Stand-ins for the numbers that JSON Schema does not have."""


def check(schema: str | None, encoded: str | None, field: str, refusal: str) -> None:
    """Raises a `Refusal` unless the value fits. Its message starts with `refusal`; its field is like `input.nights`."""
    if error := misfit(schema, encoded):
        raise invalid(".".join([field, *error.path]), f"{refusal}: {error}.")


def misfit(schema: str | None, encoded: str | None) -> FieldError | None:
    """Why a stored value does not fit a schema that Pydantic wrote, judged as Pydantic would. None if it fits."""
    if schema is None:
        return None
    json_text, details = encoding.split(encoded or "null")
    details = details or {}
    error = _first_error(schema, details.get("unmasked", json_text), for_pydantic=True)
    # The JSON of the receiver's own model need not fit: it has serialization aliases, and masks for secrets.
    titles = details.get("classes", {}).values()
    if error and any(f'"title":{encoding.dumps(title)}' in schema for title in titles):
        return None
    return error


def foreign_misfit(schema: dict[str, Any], value: Any) -> FieldError | None:
    """Like `misfit`, for a schema that another program will apply, such as an MCP server. Types are taken strictly."""
    return _first_error(encoding.dumps(schema), encoding.dumps(value), for_pydantic=False)


def _first_error(schema: str, json_text: str, *, for_pydantic: bool) -> FieldError | None:
    validator, value = _validator(schema, for_pydantic), _parse(json_text)
    if validator is None or validator.is_valid(value):
        return None
    try:
        (_validator(schema, for_pydantic, to_explain=True) or validator).validate(value)
    except _library().ValidationError as error:
        return describe(error)
    return None


def _parse(json_text: str) -> Any:
    return json.loads(json_text, parse_constant=_FINITE.__getitem__)


@cache
def _library() -> Any:
    return importlib.import_module("jsonschema_rs")  # Many servers never need it, and start sooner without it.


@lru_cache(maxsize=256)
def _validator(schema: str, for_pydantic: bool, to_explain: bool = False) -> Any:
    """None for a schema that cannot be used: a malformed one, or one that refers to another document."""
    library = _library()
    document = _rewritten(_parse(schema), partial(_adapt, for_pydantic=for_pydantic))
    if to_explain and isinstance(document, dict):
        document = _rewritten(document, partial(narrow_union, root=document))
    try:
        return library.validator_for(
            document,
            offline=True,
            pattern_options=library.RegexOptions(syntax="engine"),  # The engine and the syntax that Pydantic uses.
            validate_formats=for_pydantic,
            formats={name: partial(_reads_as, name) for name in _FORMATS} | {"email": lambda text: "@" in text},
            keywords={"multipleOf": _MultipleOf, "boundsOfText": _BoundsOfText},
        )
    except (ValueError, library.ReferencingError):
        return None


def _rewritten(node: Any, change: Callable[[dict[str, Any]], None]) -> Any:
    """A copy of a schema, in which `change` has been applied to it and to every schema inside it."""
    if isinstance(node, list):
        return [_rewritten(item, change) for item in node]
    if not isinstance(node, dict):
        return node
    schema = {}
    for keyword, content in node.items():
        if keyword in _NAMED_SCHEMAS and isinstance(content, dict):
            schema[keyword] = {name: _rewritten(inner, change) for name, inner in content.items()}
        else:
            schema[keyword] = content if keyword in _DATA else _rewritten(content, change)
    change(schema)
    return schema


def _adapt(schema: dict[str, Any], for_pydantic: bool) -> None:
    if isinstance(pattern := schema.get("pattern"), str) and not _is_linear(pattern):
        del schema["pattern"]
    if isinstance(reference := schema.get("$ref"), str) and "://" in reference:
        del schema["$ref"]
    if for_pydantic:
        _accept_what_pydantic_does(schema)


def _accept_what_pydantic_does(schema: dict[str, Any]) -> None:
    schema.pop("uniqueItems", None)  # A set drops its duplicates.
    if "oneOf" in schema and "anyOf" not in schema:  # A discriminator picks among members that may overlap.
        schema["anyOf"] = schema.pop("oneOf")
    kind, form = schema.get("type"), str(schema.get("format"))
    if form.startswith("uuid"):
        schema["format"] = "uuid"
    elif form not in _FORMATS and form != "email":
        schema.pop("format", None)
    if kind in _ALSO_AS_TEXT and not schema.keys() & {"enum", "const"}:
        schema.update(type=[kind, "string"], format=kind)
    elif kind == "string" and form in _ALSO_AS_NUMBER:
        schema["type"] = ["string", "number"]
    if schema.get("format") in (*_ALSO_AS_TEXT, "decimal") and schema.keys() & _BOUNDS.keys():
        schema["boundsOfText"] = True


def _is_linear(pattern: str) -> bool:
    try:
        SchemaValidator(core_schema.str_schema(pattern=pattern))
    except SchemaError:
        return False
    return True


@cache
def _reader(form: str) -> Callable[[str], Any]:
    return TypeAdapter(_FORMATS[form]).validate_python


def _reads_as(form: str, text: str) -> bool:
    try:
        _reader(form)(text)
    except ValidationError:
        return False
    return True


class _BoundsOfText:
    """Applies a number's bounds when it is spelt as text, which JSON Schema does not."""

    def __init__(self, parent_schema: dict[str, Any], enabled: bool, schema_path: list[str | int]) -> None:
        self._bounds = {keyword: parent_schema[keyword] for keyword in _BOUNDS if keyword in parent_schema}

    def validate(self, text: Any) -> None:
        if isinstance(text, str) and _reads_as("number", text):
            for keyword, limit in self._bounds.items():
                if not _BOUNDS[keyword](_reader("number")(text), limit):
                    raise ValueError(describe_limit(keyword, limit))


class _MultipleOf:
    """Allows for rounding as Pydantic does, so that 19.99 and 0.1 + 0.2 are multiples of 0.01."""

    def __init__(self, parent_schema: dict[str, Any], step: float, schema_path: list[str | int]) -> None:
        self._step = step
        self._floats = SchemaValidator(core_schema.float_schema(multiple_of=step))

    def validate(self, number: Any) -> None:
        if type(number) is int and type(self._step) is int:
            fits = number % self._step == 0
        else:
            fits = type(number) not in (int, float) or self._floats.isinstance_python(number)
        if not fits:
            raise ValueError(f"it must be a multiple of {self._step}")
