"""The ways in which a model request fails. The journal keeps each error's class and attributes."""

import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

from consigne import Rejected
from consigne.engine.calls.retry import Transient
from consigne.engine.error_text import without_url_secrets

_TRANSIENT_STATUSES = (408, 409, 425, 429)
_CONNECTION_ERRORS = frozenset(("APIError", "TransportError", "ConnectionError", "TimeoutError"))
"""Errors that are worth a retry. They are matched by name, since each provider's client has classes of its own.

An `APIError` with no HTTP status is a broken stream.
"""


class ModelFailed(Rejected):
    """A model request failed for good. `taskRetry` sends it again."""

    status: int | None = None
    """The provider's HTTP status, if it answered with an error."""
    detail: Any = None
    """JSON from which the adapter builds its framework's own error again, live and in a replay."""

    def __init__(
        self, message: str, retry_after: float | None = None, *, status: int | None = None, detail: Any = None
    ) -> None:
        super().__init__(message, retry_after)
        self.status, self.detail = status, detail


class ModelUnavailable(ModelFailed, Transient):
    """Waiting may help, so the request is sent again. An agent gets this once the retries are used up."""


class AnswerCutOff(ModelFailed):
    """The provider ended the answer before the model had finished it."""


def failure(
    model: str,
    error: object,
    *,
    status: int | None = None,
    transient: bool | None = None,
    retry_after: float | None = None,
    detail: Any = None,
) -> ModelFailed:
    """The error to raise from `ModelRequest.send`. If `transient` is None, the status decides whether to retry."""
    error = without_url_secrets(str(error))
    if transient is None:
        transient = status is not None and (status in _TRANSIENT_STATUSES or status >= 500)
    if transient:
        return ModelUnavailable(f"The request to {model} failed: {error}", retry_after, status=status, detail=detail)
    if status == 401:
        message = f"The provider of {model} refused the API key. Correct it, then retry the task. ({error})"
    elif status == 404:
        hint = "Check its name, and whether the server has this API: many have only chat completions (openai-chat:)."
        message = f"The provider did not find {model}. {hint} ({error})"
    else:
        message = f"The request to {model} failed: {error}"
    return ModelFailed(message, status=status, detail=detail)


def client_failure(model: str, error: Exception) -> ModelFailed:
    """`failure`, for an exception of a provider's client that a framework has let through."""
    if isinstance(status := getattr(error, "status_code", None), int) and status >= 400:
        headers = getattr(getattr(error, "response", None), "headers", {})
        return failure(model, error, status=status, retry_after=retry_after_in(headers))
    transient = any(kind.__name__ in _CONNECTION_ERRORS for kind in type(error).__mro__)
    return failure(model, f"{type(error).__name__}: {error}", transient=transient)


def retry_after_in(headers: Mapping[str, str]) -> float | None:
    """The seconds that an HTTP response asks its client to wait."""
    with suppress(KeyError, ValueError):
        return float(headers["retry-after-ms"]) / 1000
    with suppress(KeyError, ValueError):
        return float(headers["retry-after"])
    with suppress(KeyError, ValueError):
        return parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
    return None
