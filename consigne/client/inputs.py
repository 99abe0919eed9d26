"""Turns what callers give into the API's inputs."""

import base64
import dataclasses
import json
from collections import deque
from collections.abc import Callable, Mapping, Sequence, Set
from contextlib import suppress
from datetime import datetime
from typing import TYPE_CHECKING, Any, NoReturn, TypedDict

from pydantic import BaseModel, Secret, SecretBytes, SecretStr, ValidationError
from pydantic.alias_generators import to_camel
from pydantic_core import to_jsonable_python

if TYPE_CHECKING:
    from consigne.client.files import FileSource
    from consigne.engine.input.types import Limits, Message, NewStep
    from consigne.models.values import Contract

Json = dict[str, Any]
Fields = Mapping[str, Any]
"""Stands in for one of Consigne's dataclasses, such as `{"tokens": 1000}` for `Limits(tokens=1000)`."""

_OPAQUE_FIELDS = ("input", "payload", "answer", "result", "arguments")
"""These hold the caller's own JSON, whose keys must stay as they are."""


class TaskOptions(TypedDict, total=False):
    """The fields of a new task, beside its agent and its request."""

    title: str | None
    context: str | None
    input: Any
    conversation_id: str | None
    channel: str | None
    messages: "Sequence[Message | Fields]"
    files: "Sequence[FileSource]"
    contract: "Contract | Fields | None"
    plan: "Sequence[NewStep | Fields | str]"
    limits: "Limits | Fields | None"
    priority: int
    labels: Sequence[str]
    idempotency_key: str | None


class TaskFilter(TypedDict, total=False):
    states: Sequence[str] | None
    wait_kinds: Sequence[str] | None
    agent: str | None
    conversation_id: str | None
    root_id: str | None
    goal_id: str | None
    roots_only: bool | None
    text: str | None
    labels: Sequence[str] | None
    owner: str | None
    created_after: datetime | None
    created_before: datetime | None
    version: str | None
    failure_code: str | None


class GoalOptions(TypedDict, total=False):
    input: Any
    contract: "Contract | Fields | None"
    cron: str | None
    timezone: str
    every_seconds: float | None
    max_cycles: int | None


class NewGoalOptions(GoalOptions, total=False):
    limits: "Limits | Fields | None"
    share_budget: bool
    labels: Sequence[str]
    idempotency_key: str | None


class GoalChanges(GoalOptions, total=False):
    """A key that is left out stays as it is, and None clears it."""

    expected_revision: int | None
    objective: str


def api_input(value: Any) -> Any:
    """Gives dataclasses and mappings the API's names, at any depth: `deliver_to` becomes `deliverTo`."""
    if dataclasses.is_dataclass(value):
        value = _fields_of(value)
    if isinstance(value, Mapping):
        return {to_camel(name): item if name in _OPAQUE_FIELDS else api_input(item) for name, item in value.items()}
    return [api_input(item) for item in value] if isinstance(value, list | tuple) else value


def plan_steps(steps: "Sequence[NewStep | Fields | str]") -> list[Any]:
    if isinstance(steps, str):
        raise TypeError("A plan is a list of steps, even if it has only one.")
    return [{"title": step} if isinstance(step, str) else step for step in steps]


def encode(value: Any) -> str:
    """JSON text. A value that JSON would alter, such as NaN or bytes, raises `ValueError`."""
    return _dumps(value, _refuse_bytes)


def _dumps(value: Any, write_bytes: Callable[[bytes], str]) -> str:
    def simpler(value: Any) -> Any:
        if isinstance(value, bytes | bytearray):
            return write_bytes(bytes(value))
        if isinstance(value, Secret | SecretStr | SecretBytes):
            return value.get_secret_value()
        if isinstance(value, BaseModel):
            return _checked_dump(value)
        if dataclasses.is_dataclass(value):
            return _fields_of(value)
        return list(value) if isinstance(value, Set | deque) else to_jsonable_python(value)

    return json.dumps(value, default=simpler, allow_nan=False, separators=(",", ":"))


def _refuse_bytes(data: bytes) -> NoReturn:
    # The receiver's type decides whether a text is read as UTF-8 or as base64, so either guess could alter them.
    raise ValueError("JSON has no bytes. Send them as a file, as text, or in the model that the receiver declares")


def _checked_dump(model: BaseModel) -> Any:
    """The model as JSON data. Raises `ValueError` unless validating that data gives an equal model.

    The server validates it again, so a validator that converts euros to cents would otherwise convert twice.
    """
    dumped = model.model_dump(by_alias=True, round_trip=True)
    for write_bytes in (bytes.decode, lambda data: base64.urlsafe_b64encode(data).decode(), bytes.hex):
        with suppress(ValidationError, UnicodeDecodeError):
            if type(model).model_validate_json(text := _dumps(dumped, write_bytes)) == model:
                return json.loads(text)
    name = type(model).__name__
    raise ValueError(
        f"This {name} would not arrive as it is, because it differs when read back from JSON. Send a dict."
    )


def _fields_of(instance: Any) -> Json:
    return {field.name: getattr(instance, field.name) for field in dataclasses.fields(instance)}
