"""Turns a failed request into an error of the provider's client.

The client would take an error of any other class for a lost connection, and send the request again.
"""

import sys
from contextlib import suppress
from functools import cache
from typing import Any

import httpx2

from consigne.ai.model_errors import ModelFailed

_BASE_CLASSES = {"openai": "OpenAIError", "anthropic": "AnthropicError"}


def for_client(package: str, request: httpx2.Request, failed: ModelFailed) -> Exception:
    """The error to raise. Raise it `from failed`, which tells `taskRetry` which request to send again."""
    if (sdk := sys.modules.get(package)) is None:
        return ModelFailed(str(failed), status=failed.status)
    if failed.status is None:
        own_class: Any = type(failed)
        error = _subclass_of_both(own_class, getattr(sdk, _BASE_CLASSES[package]))(str(failed))
        error.step_id = failed.step_id
        return error
    headers = {"x-should-retry": "false"}
    response = httpx2.Response(failed.status, headers=headers, text=failed.detail or "", request=request)
    body: Any = response.text
    with suppress(ValueError, KeyError, TypeError):
        body = response.json()["error"] if package == "openai" else response.json()
    kinds = (kind for kind in sdk.APIStatusError.__subclasses__() if vars(kind).get("status_code") == failed.status)
    kind = next(kinds, sdk.InternalServerError if failed.status >= 500 else sdk.APIStatusError)
    return kind(str(failed), response=response, body=body)  # type: ignore[no-any-return]


@cache
def _subclass_of_both(ours: type[ModelFailed], theirs: type[Exception]) -> type[ModelFailed]:
    return type(ours.__name__, (ours, theirs), {})
