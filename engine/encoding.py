"""Values to and from stored text, by their annotations. Nothing is pickled.

A stored value is one line of JSON: what people and the API see. Where that JSON alone would not give the value back,
a second line holds a JSON object of details, which only a `Codec` reads:

| Key | The details |
|---|---|
| `unset` | The fields that models left at their defaults. See `values/comparison.py`. |
| `exact` | A snapshot, which replaces the first line and may hold secrets. See `values/snapshot.py`. |
| `sent` | A snapshot from a sender that did not know the receiver's annotation. See `dumps_typed`. |
| `unmasked` | The JSON that a person gave, whose secrets the first line masks. See `input/secrets.py`. |

A snapshot comes with `classes`, which tells a process that lacks the receiver's code what models it holds.

Compact JSON has no line break, so nothing that a person or a tool gives can pass for details.
"""

import dataclasses
import json
import operator
from collections import deque
from collections.abc import Hashable, Iterable, Iterator, Mapping, Set
from contextlib import suppress
from enum import Flag
from functools import cache, cached_property, lru_cache
from typing import Any, cast, get_args, get_origin

from pydantic import BaseModel, ConfigDict, PydanticUserError, Secret, TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import SchemaValidator, from_json, to_jsonable_python

from consigne.engine.values import conversion
from consigne.engine.values.comparison import SECRETS, compare, mark_unset
from consigne.engine.values.errors import FieldError
from consigne.engine.values.rewriting import TOO_DEEP, rewritten
from consigne.engine.values.snapshot import SCALARS, Restorer, Snapshot
from consigne.models import ids
from consigne.models.columns import well_formed as text

__all__ = ["Codec", "codec", "dumps", "dumps_typed", "fingerprint", "loads", "shown", "split", "text"]

Details = dict[str, Any]
MASK = "**********"
"""What Pydantic writes in place of a secret."""

_CONFIG = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64", ser_json_inf_nan="constants")
_to_json = json.JSONEncoder(check_circular=False).encode
_SEQUENCES = (list, tuple)
_FIRST = operator.itemgetter(0)
_LONG_INTEGER = 4000
"""Digits. The JSON parser refuses integers not much longer than this."""


class _SchemaGenerator(GenerateJsonSchema):
    def decimal_schema(self, schema: Any) -> dict[str, Any]:
        """Pydantic's own schema for a `Decimal` allows any text, and gives its bounds only for numbers."""
        generated = super().decimal_schema(schema)
        if members := generated.get("anyOf"):
            members[1] = members[0] | members[1] | {"format": "decimal"}
        return generated

    def enum_schema(self, schema: Any) -> dict[str, Any]:
        """Pydantic's own schema for a `Flag` allows no combination of its members."""
        return {"type": "integer"} if issubclass(schema["cls"], Flag) else super().enum_schema(schema)

    def json_or_python_schema(self, schema: Any) -> dict[str, Any]:
        """Pydantic marks a `SecretStr` as `writeOnly`, but not a `Secret[T]`, which only its serializer gives away."""
        generated = super().json_or_python_schema(schema)
        is_secret = schema.get("serialization", {}).get("function") is _serializer_of_secrets()
        return generated | {"writeOnly": True} if is_secret else generated


@cache
def _serializer_of_secrets() -> Any:
    schema: Any = TypeAdapter(Secret[str]).core_schema
    return schema["serialization"]["function"]


class Codec:
    """Encodes values of one type. Both directions raise `ValueError`, with the name of the field at fault."""

    def __init__(self, annotation: Any, *, is_argument: bool = False) -> None:
        """An argument may hold no secret, and a dict that stands for a model may have no key that it would drop."""
        self._annotation = annotation
        self._is_argument = is_argument
        # Inside a tuple, since Pydantic refuses a configuration for a model or a dataclass itself.
        self._adapter = TypeAdapter(tuple[annotation], config=_CONFIG)
        self._dump, self._load = self._adapter.serializer.to_json, self._adapter.validator.validate_json
        if get_origin(annotation) is Iterable:  # Pydantic would give an iterator, which can be read only once.
            self._load = Codec(list[get_args(annotation)])._load  # type: ignore[misc]
        # `encode` has to decode what it wrote, and a result is decoded right afterwards. That copy is handed out once.
        self._last_copy: tuple[str, Any] | None = None
        self._unchecked = {kind for kind in SCALARS if annotation is Any or annotation is kind}

    def encode(self, value: Any) -> str:
        """Text from which `decode` gives an equal value of the same types.

        A value that is not of the annotated type is first converted to it, if only its form changes: 5 for a `float`.
        """
        json_text, details, copy = self.prepare(value)
        encoded = join(json_text, details) if details else json_text
        self._last_copy = encoded, copy
        return encoded

    def decode(self, encoded: str | None) -> Any:
        """Plain JSON, such as a person's answer, is validated by the annotation."""
        if (last := self._last_copy) and last[0] is encoded:
            self._last_copy = None
            return last[1]
        return self.read(*split(encoded)) if encoded and "\n" in encoded else self._validate(encoded or "null")

    def prepare(self, value: Any) -> tuple[str, Details | None, Any]:
        """The two lines of the stored form, and the copy that was decoded from them to prove them right."""
        if is_iterator(value):
            value = list(value)
        try:
            return self._as_plain_json(value)
        except Exception:  # Whatever a validator raises when it meets its own output.
            pass
        try:
            return self._with_care(value)
        except RecursionError:
            raise ValueError(TOO_DEEP) from None

    def _as_plain_json(self, value: Any) -> tuple[str, Details | None, Any]:
        in_brackets = self._dump((value,), warnings=False, by_alias=True, round_trip=True)
        json_text = _without_brackets(in_brackets)
        if type(value) in self._unchecked and (type(value) is not int or len(json_text) < _LONG_INTEGER):
            return json_text, None, value
        copy = self._load(in_brackets)[0]
        if unset := compare(value, copy):
            mark_unset(copy, unset)
            return json_text, {"unset": unset}, copy
        return json_text, None, copy

    def _with_care(self, given: Any) -> tuple[str, Details | None, Any]:
        given = mended(given)
        extra: Any = "forbid" if self._is_argument else None
        try:
            value = self._convert(given, extra)
        except FieldError as error:  # Its JSON may still fit, as that of a UUID does a `str`.
            try:
                taken = Snapshot(given)
                if taken.classes or taken.has_secrets:  # JSON would change those.
                    raise error
                value = self._load(f"[{dumps(given)}]", extra=extra)[0]
            except ValueError:
                raise error from None
        conversion.check_meaning_kept(given, value)
        with suppress(Exception):
            return self._as_plain_json(value)
        taken = Snapshot(value, allow_secrets=not self._is_argument)
        details = {"exact": taken.tree, "classes": taken.classes}
        copy = self.read("", loads(dumps(details)))
        compare(value, copy)
        return dumps(self.for_people(value)), details, copy

    def for_people(self, value: Any) -> Any:
        """The value as JSON values, with secrets masked. They may not be enough to give the value back."""
        options: Any = {"mode": "json", "warnings": False, "by_alias": True, "round_trip": True}
        # Whoever approves a call sees a subclass's own fields too. A result shows only those of its annotation.
        options["polymorphic_serialization"] = self._is_argument or None
        try:
            return self._adapter.serializer.to_python((value,), **options)[0]
        except ValueError:  # A model writes only bytes that are UTF-8. Taken out of it, they are written in base64.
            show = codec(Any).for_people
            if isinstance(value, BaseModel):
                fields: dict[str, Any] = {}
                for name, item in BaseModel.__iter__(value):
                    try:
                        fields |= value.model_dump(include={name}, **options)
                    except ValueError:
                        fields[name] = show(item)
                return fields["root"] if value.__pydantic_root_model__ else fields
            if dataclasses.is_dataclass(value):
                return {field.name: show(getattr(value, field.name)) for field in dataclasses.fields(value)}
            if isinstance(value, Mapping):
                return {str(show(key)): show(item) for key, item in value.items()}
            if isinstance(value, list | tuple | Set | deque):
                return [show(item) for item in value]
            raise

    def read(self, json_text: str, details: Details | None) -> Any:
        """Like `decode`, for the two lines apart."""
        details = details or {}
        json_text = details.get("unmasked", json_text)
        if "exact" in details:
            return self._convert(self._own_classes.restore(details["exact"]))
        if "sent" in details:
            return self._receive(json_text, details)
        value = self._validate(json_text)
        if "unset" in details:
            mark_unset(value, details["unset"])
        return value

    def _receive(self, json_text: str, details: Details) -> Any:
        """The sender's own value if it is of the annotated type. Otherwise its JSON, as if a client had sent that."""
        if self._annotation is not Any:
            if details["problem"]:
                raise ValueError(details["problem"])
            try:
                return self._convert(self._senders_classes.restore(details["sent"]))
            except ValueError:
                if self._senders_classes.declares_any(details["classes"]):
                    raise  # Their validators have run once, and would run again on the JSON.
        if details["has_secrets"]:
            raise ValueError("it holds a secret, which arrives only if the receiver declares the sender's type")
        return self._validate(json_text)

    def _validate(self, json_text: str) -> Any:
        try:
            return self._load(f"[{json_text}]")[0]
        except ValidationError as error:
            raise _explained(error) from None

    def _convert(self, value: Any, extra: Any = None) -> Any:
        try:
            return self._converter.validate_python((value,), extra=extra)[0]
        except ValidationError as error:
            raise _explained(error) from None

    @cached_property
    def _converter(self) -> SchemaValidator:
        return conversion.converter(self._adapter.core_schema)

    @cached_property
    def _own_classes(self) -> Restorer:
        return Restorer(conversion.classes_in(self._adapter.core_schema), follow_moves=True)

    @cached_property
    def _senders_classes(self) -> Restorer:
        return Restorer(conversion.classes_in(self._adapter.core_schema), follow_moves=False)

    @cached_property
    def schema(self) -> str | None:
        try:
            schema = TypeAdapter(self._annotation).json_schema(schema_generator=_SchemaGenerator)
        except PydanticUserError:
            return None
        return dumps(schema) if schema else None


codec = lru_cache(maxsize=1024)(Codec)


def is_iterator(value: Any) -> bool:
    return type(value) not in SCALARS and isinstance(value, Iterator)


def _without_brackets(dumped: bytes) -> str:
    return str(memoryview(dumped)[1:-1], "utf-8")


def _explained(error: ValidationError) -> FieldError:
    """Up to five problems in one error, whose path is that of the first."""
    problems = [
        # The first step is the tuple around the value. A step with brackets is Pydantic's label for a union's member.
        (
            [step for step in map(str, problem["loc"][1:]) if "[" not in step],
            problem["msg"].removeprefix("Value error, "),
        )
        for problem in error.errors(include_url=False, include_input=False)[:5]
    ]
    others = [f"{'.'.join(path)}: {message}" if path else message for path, message in problems[1:]]
    explained = FieldError("; ".join([problems[0][1], *others]))
    explained.path = problems[0][0]
    return explained


def dumps(value: Any) -> str:
    """Plain JSON, whatever that loses: a tuple becomes a list, and a date becomes text."""
    dump = codec(Any)._dump
    try:
        return _without_brackets(dump((value,), warnings=False, by_alias=True, round_trip=True))
    except ValueError:
        return _without_brackets(dump((mended(value),), warnings=False, by_alias=True, round_trip=True))


def dumps_typed(value: Any) -> str:
    """For an input, an answer, a payload or an outcome's data, whose receiver may be in another process.

    A receiver that declares the value's type gets an equal value. One that declares no type gets plain JSON.
    """
    if is_iterator(value):
        value = list(value)
    plain = None
    with suppress(ValueError, RecursionError):
        plain = dumps(value)
        compare(value, from_json(plain))
        return plain
    value = mended(value)
    try:
        taken = Snapshot(value)
    except FieldError as error:  # Perhaps for an iterator, which `plain` has used up.
        plain = plain or dumps(codec(Any).for_people(value))
        return join(plain, {"sent": None, "problem": str(error), "has_secrets": MASK in plain, "classes": {}})
    details = {"sent": taken.tree, "problem": None, "has_secrets": taken.has_secrets, "classes": taken.classes}
    encoded = join(dumps(codec(Any).for_people(value)), details)
    split(encoded)  # A snapshot is nested more deeply than its value, and has to be readable too.
    return encoded


def loads(encoded: str | None) -> Any:
    """The plain JSON values that people may see: secrets are masked."""
    return None if encoded is None else from_json(shown(encoded))


def shown(encoded: str) -> str:
    """The JSON text that people may see: secrets are masked."""
    return encoded.partition("\n")[0]


def split(encoded: str) -> tuple[str, Details | None]:
    json_text, _, details = encoded.partition("\n")
    return json_text, from_json(details) if details else None


def join(json_text: str, details: Details) -> str:
    return f"{json_text}\n{dumps(details)}"


def mended(value: Any) -> Any:
    """The value with U+FFFD in place of each half of a surrogate pair, which JSON in UTF-8 cannot hold."""
    return rewritten(value, _mended_part)


def _mended_part(part: Any) -> Any:
    return whole if type(part) is str and (whole := text(part)) != part else part


def kept_only_as_json(encoded: str) -> bool:
    """Whether `dumps_typed` could not keep the value's types, for example because it held an iterator."""
    return bool((split(encoded)[1] or {}).get("problem"))


def fingerprint(*parts: Any, with_secrets: bool = False) -> str:
    """The same for equal values in every process, whatever the order of their keys and sets.

    All secrets count as equal, unless `with_secrets` is set. Such a fingerprint must never be shown.
    """
    return ids.digest(_to_json(_canonical(parts, with_secrets)))


def _canonical(value: Any, with_secrets: bool) -> Any:
    """Journals hold digests of this form, so it can never change."""
    if (kind := type(value)) in SCALARS:
        return value
    if isinstance(value, _SEQUENCES):
        return [item if type(item) in SCALARS else _canonical(item, with_secrets) for item in value]
    if kind is dict or isinstance(value, Mapping):
        pairs = [
            [str(key), item if type(item) in SCALARS else _canonical(item, with_secrets)] for key, item in value.items()
        ]
        pairs.sort(key=_FIRST)
        return {"": pairs}
    if isinstance(value, Set):
        return sorted(json.dumps(_canonical(item, with_secrets)) for item in value)
    if isinstance(value, BaseModel):
        try:
            fields = dict(value)
        except (TypeError, ValueError):  # It iterates over something else, or has a field named `keys`.
            fields = dict(BaseModel.__iter__(value))
        return _canonical(fields, with_secrets)
    if dataclasses.is_dataclass(value):
        return _canonical({name: getattr(value, name) for name in _field_names(cast(Hashable, kind))}, with_secrets)
    if with_secrets and isinstance(value, SECRETS):
        return _canonical(value.get_secret_value(), with_secrets)
    return to_jsonable_python(value, bytes_mode="base64", serialize_unknown=True)


@lru_cache(maxsize=1024)
def _field_names(dataclass: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(dataclass)]
