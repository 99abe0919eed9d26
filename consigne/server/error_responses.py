"""The HTTP responses for errors."""

from collections.abc import Mapping

from starlette.responses import Response

from consigne.engine.errors import ErrorCode, Refusal
from consigne.resolvers.replies import encode_error

_STATUSES = {ErrorCode.NOT_FOUND: 404, ErrorCode.FORBIDDEN: 403, ErrorCode.TOO_LARGE: 413}


def failure(status: int, code: str, message: str, headers: Mapping[str, str] | None = None) -> Response:
    """Every HTTP error has the shape of a GraphQL one."""
    return Response(f'{{"errors":{encode_error(code, message)}}}', status, headers, "application/json")


def refused(refusal: Refusal) -> Response:
    return failure(_STATUSES.get(refusal.code, 400), refusal.code, refusal.message)
