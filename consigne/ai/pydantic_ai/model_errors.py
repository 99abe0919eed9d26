"""Stores and rebuilds Pydantic AI's model errors, so that its fallbacks and hooks see the types they expect."""

from typing import Any

from pydantic_ai.capabilities import TRANSIENT_MODEL_ERRORS
from pydantic_ai.exceptions import FallbackExceptionGroup, ModelAPIError, ModelRequestTimeout

from consigne.ai.model_errors import ModelFailed, failure
from consigne.ai.pydantic_ai import private


def for_journal(error: Exception, model: str) -> ModelFailed:
    if isinstance(error, FallbackExceptionGroup):
        each = [for_journal(member, model) for member in error.exceptions]
        cause = " ".join(map(str, each))
        return failure(model, cause, transient=_is_transient(error), detail=_encoded(error))
    status, retry_after = getattr(error, "status_code", None), getattr(error, "retry_after", None)
    transient = _is_transient(error)
    return failure(model, error, status=status, transient=transient, retry_after=retry_after, detail=_encoded(error))


def from_journal(failed: ModelFailed, model: str) -> Exception:
    """Pydantic AI's own error for a failed request. Raise it `from failed`, so that `recorded_cause` can find that."""
    return _decoded(failed.detail) or ModelAPIError(model, str(failed))


def recorded_cause(error: BaseException) -> ModelFailed | None:
    """The failed request that ended a run, if one did."""
    if isinstance(error, ModelAPIError | FallbackExceptionGroup) and isinstance(error.__cause__, ModelFailed):
        return error.__cause__
    return recorded_cause(error.exceptions[-1]) if isinstance(error, FallbackExceptionGroup) else None


def _is_transient(error: BaseException) -> bool:
    if isinstance(error, FallbackExceptionGroup):
        return any(map(_is_transient, error.exceptions))
    return isinstance(error, (*TRANSIENT_MODEL_ERRORS, ModelRequestTimeout))


def _encoded(error: BaseException) -> Any:
    if isinstance(error, FallbackExceptionGroup):
        return {"message": error.message, "errors": [_encoded(member) for member in error.exceptions]}
    if not isinstance(error, ModelAPIError):
        return None
    return private.encode_model_error(error) or {"own": type(error).__qualname__, "args": _own_arguments(error)}


def _own_arguments(error: ModelAPIError) -> dict[str, Any]:
    return {name: value for name, value in vars(error).items() if isinstance(value, str | int | float | None)}


def _decoded(detail: Any) -> Exception | None:
    match detail:
        case {"message": message, "errors": errors}:
            members = [error for error in map(_decoded, errors) if error]
            return FallbackExceptionGroup(message, members) if members else None
        case {"own": name, "args": attributes}:
            return _own_error(name, attributes)
    return private.decode_model_error(detail) if detail else None


def _own_error(name: str, attributes: dict[str, Any]) -> Exception | None:
    """An error of a class that the user's own model raises. Its `__init__` may take any arguments."""
    classes = [ModelAPIError]
    for kind in classes:
        if kind.__qualname__ == name:
            error = kind.__new__(kind)
            ModelAPIError.__init__(error, attributes["model_name"], attributes["message"])
            vars(error).update(attributes)
            return error
        classes += kind.__subclasses__()
    return None
