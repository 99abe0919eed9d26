"""GraphQL over HTTP: reads a POST or a GET, and chooses the form of the reply."""

import re
from functools import lru_cache
from typing import Any, NamedTuple

from graphql import OperationType
from starlette.requests import Request
from starlette.responses import Response

from consigne.resolvers.api import AnyOperation
from consigne.resolvers.replies import Failed
from consigne.server import error_responses, large_requests, pages, parsing
from consigne.server.event_streams import EventStream, one_event
from consigne.server.service import Service

_JSON = "application/json"
_GRAPHQL_RESPONSE = "application/graphql-response+json"
_BODY_TYPES = (_JSON, "application/x-www-form-urlencoded")
"""The body is JSON either way: `curl -d` labels it with the second."""
_ZERO_QUALITY = re.compile(r"\bq=0(\.0*)?\s*(;|$)")


async def graphql(service: Service, request: Request) -> Response:
    accept = _accepted(request.headers.get("accept", ""))
    if request.method != "POST" and not (accept.names_json or request.query_params.keys() & {"query", "extensions"}):
        return pages.graphiql()
    caller = await service.authenticate(request)
    if request.method == "POST" and not request.headers.get("content-type", "").lower().startswith(_BODY_TYPES):
        return error_responses.failure(
            415, "INVALID_INPUT", f"Send the request with the header `Content-Type: {_JSON}`."
        )
    body = await parsing.whole_body(request, service.settings.max_body_bytes) if request.method == "POST" else b""

    def prepare() -> AnyOperation:
        asked = parsing.graphql_request(_payload(service, request, body), service.persisted_queries)
        return service.api.prepare(asked, caller)

    try:
        operation = await large_requests.parsed(len(body), prepare)
        if request.method != "POST" and operation.writes:
            message = "A mutation, or a subscription that creates a task, has to be sent by POST."
            return error_responses.failure(405, "INVALID_INPUT", message, {"allow": "POST"})
        if operation.kind is OperationType.SUBSCRIPTION:
            if not accept.names_stream:
                raise parsing.malformed("A subscription needs a WebSocket, or the header `Accept: text/event-stream`.")
            return EventStream(service, caller, operation)
        result, status = await operation.execute(), 200
    except Failed as failed:
        result, status = failed.result, 400 if accept.media_type == _GRAPHQL_RESPONSE else 200
    if accept.names_stream and not accept.names_json:
        return one_event(result)
    return Response(result, status, {"cache-control": "no-store"}, accept.media_type)


class _Accepted(NamedTuple):
    """What an Accept header asks for."""

    media_type: str
    """The content type of a JSON reply. It is `application/json`, unless the client names only GraphQL's own type.

    A request that fails validation gets HTTP 200 with the first, and HTTP 400 with the second.
    """
    names_json: bool
    names_stream: bool


@lru_cache(maxsize=64)
def _accepted(header: str) -> _Accepted:
    ranges = (part.partition(";") for part in header.lower().split(","))
    names = {name.strip() for name, _, parameters in ranges if not _ZERO_QUALITY.search(parameters)}
    media_type = _GRAPHQL_RESPONSE if _GRAPHQL_RESPONSE in names and _JSON not in names else _JSON
    return _Accepted(media_type, media_type in names, "text/event-stream" in names)


def _payload(service: Service, request: Request, body: bytes) -> Any:
    depth = service.settings.max_json_depth
    if request.method == "POST":
        return parsing.parse_json(body, "The body", depth)
    payload: dict[str, Any] = dict(request.query_params)
    for name in ("variables", "extensions"):
        payload[name] = parsing.parse_json(payload.get(name) or "null", f"`{name}`", depth)
    return payload
