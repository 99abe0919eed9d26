"""The `idempotencyKey` argument of the mutations that have no key of their own."""

import dataclasses
import inspect
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Annotated, Any

import strawberry
from strawberry import Some

from consigne.engine.auth.viewer import Viewer
from consigne.engine.encoding import fingerprint
from consigne.engine.input import validation
from consigne.engine.storage.receipts import KeyedRequest, at_most_once

KEY = "idempotency_key"
_DESCRIPTION = "Makes it safe to send again: a repeat with the same key and arguments succeeds, and changes nothing."


def has_own_key(annotated: Any) -> bool:
    """Whether a resolver takes a key, directly or anywhere in an input."""
    annotations = annotated.__annotations__
    return KEY in annotations or any(
        has_own_key(kind) for kind in annotations.values() if dataclasses.is_dataclass(kind)
    )


def add_key_argument(resolver: Callable[..., Any]) -> None:
    annotation = Annotated[str | None, strawberry.argument(description=_DESCRIPTION)]
    signature = inspect.signature(resolver)
    key = inspect.Parameter(KEY, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
    vars(resolver)["__signature__"] = signature.replace(parameters=[*signature.parameters.values(), key])


def once_for(viewer: Viewer, mutation: str, key: str | None, arguments: dict[str, Any]) -> AbstractContextManager[None]:
    """Within this context, a write raises `AlreadyDone` if the viewer has already made it with this key."""
    if key is None:
        return nullcontext()
    digest = fingerprint(_plain(arguments))
    return at_most_once(KeyedRequest(viewer.subject, mutation, validation.short_text(key, "idempotencyKey"), digest))


def _plain(value: Any) -> Any:
    """Inputs as plain values that can be fingerprinted."""
    if isinstance(value, Some):
        return [_plain(value.value)]
    if dataclasses.is_dataclass(value):
        value = vars(value)
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, list) else value
