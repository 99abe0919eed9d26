"""GraphQL over HTTP, and over SSE in its "distinct connections" mode."""

import asyncio
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

from graphql import OperationType
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from consigne.engine.auth.tokens import Access
from consigne.resolvers.replies import Failed, encode_error
from consigne.resolvers.streaming import AnyOperation
from consigne.server import large_requests, pages, wire
from consigne.server.service import Service

_JSON = "application/json"
_GRAPHQL_RESPONSE = "application/graphql-response+json"
_BODY_TYPES = (_JSON, "application/x-www-form-urlencoded")
"""The body is JSON either way: `curl -d` labels it with the second."""
_REFUSED = re.compile(r"\bq=0(\.0*)?\s*(;|$)")
_KEEP_ALIVE_SECONDS = 12
_LAST_WORDS_SECONDS = 1
_COMPLETE = "event: complete\ndata:\n\n"


async def graphql(service: Service, request: Request) -> Response:
    accept = _accepted(request.headers.get("accept", ""))
    if request.method != "POST" and not (accept.names_json or request.query_params.keys() & {"query", "extensions"}):
        return pages.graphiql()
    access = await service.access(request)
    if request.method == "POST" and not request.headers.get("content-type", "").lower().startswith(_BODY_TYPES):
        return wire.failure(415, "INVALID_INPUT", f"Send the request with the header `Content-Type: {_JSON}`.")
    chunks = wire.body_of(request, "the request", "max_body_bytes", service.settings.max_body_bytes)
    body = b"".join([chunk async for chunk in chunks]) if request.method == "POST" else b""

    def prepare() -> AnyOperation:
        asked = wire.graphql_request(_payload(service, request, body), service.persisted_queries)
        return service.api.prepare(asked, access, cached=len(body) < large_requests.LARGE)

    try:
        operation = await large_requests.parsed(len(body), prepare)
        if request.method != "POST" and operation.writes:
            message = "A mutation, or a subscription that creates a task, has to be sent by POST."
            return wire.failure(405, "INVALID_INPUT", message, {"allow": "POST"})
        if operation.kind is OperationType.SUBSCRIPTION:
            if not accept.names_stream:
                raise wire.malformed("A subscription needs a WebSocket, or the header `Accept: text/event-stream`.")
            return _EventStream(service, access, operation)
        result, status = await operation.execute(), 200
    except Failed as failed:
        result, status = failed.result, 400 if accept.media_type == _GRAPHQL_RESPONSE else 200
    if accept.names_stream and not accept.names_json:
        return _one_event(result)
    return Response(result, status, {"cache-control": "no-store"}, accept.media_type)


class _Accepted(NamedTuple):
    """What an Accept header asks for."""

    media_type: str
    """For a result in JSON. A client that names `application/json` gets that, and so HTTP 200 with any result."""
    names_json: bool
    names_stream: bool


@lru_cache(maxsize=64)
def _accepted(header: str) -> _Accepted:
    ranges = (part.partition(";") for part in header.lower().split(","))
    names = {name.strip() for name, _, parameters in ranges if not _REFUSED.search(parameters)}
    media_type = _GRAPHQL_RESPONSE if _GRAPHQL_RESPONSE in names and _JSON not in names else _JSON
    return _Accepted(media_type, media_type in names, "text/event-stream" in names)


def _payload(service: Service, request: Request, body: bytes) -> Any:
    depth = service.settings.max_json_depth
    if request.method == "POST":
        return wire.parse_json(body, "The body", depth)
    payload: dict[str, Any] = dict(request.query_params)
    for name in ("variables", "extensions"):
        payload[name] = wire.parse_json(payload.get(name) or "null", f"`{name}`", depth)
    return payload


def _next(result: str) -> str:
    return f"event: next\ndata: {result}\n\n"


def _one_event(result: str) -> Response:
    return Response(_next(result) + _COMPLETE, headers={"cache-control": "no-store"}, media_type="text/event-stream")


class _EventStream(Response):
    """When the server stops it ends without `complete`, which tells the client to connect again."""

    media_type = "text/event-stream"

    def __init__(self, service: Service, access: Access, operation: AnyOperation) -> None:
        self.init_headers({"cache-control": "no-store", "x-accel-buffering": "no"})
        self._service, self._access, self._operation = service, access, operation

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        last_words: asyncio.Future[str] = asyncio.get_running_loop().create_future()

        def end(words: str = "") -> None:
            if not last_words.done():
                last_words.set_result(words)

        def lapse(reason: str) -> None:
            end(_next(Failed(encode_error("UNAUTHENTICATED", reason)).result) + _COMPLETE)

        async def write(text: str, more: bool = True) -> None:
            try:
                await send({"type": "http.response.body", "body": text.encode(), "more_body": more})
            except OSError:
                end()

        async def tell(results: Sequence[str]) -> None:
            await write("".join(map(_next, results)))

        async def relay() -> None:
            try:
                await self._operation.stream(tell)
            except Failed as failed:
                await tell([failed.result])
            await write(_COMPLETE)
            end()

        async def keep_alive() -> None:
            while True:
                await asyncio.sleep(_KEEP_ALIVE_SECONDS)
                await write(":\n\n")

        async def listen() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass
            end()

        await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
        with self._service.stream(end), self._service.sign_in.watching(self._access, lapse):
            async with asyncio.TaskGroup() as group:
                tasks = [group.create_task(part()) for part in (relay, keep_alive, listen)]
                await last_words
                for task in tasks:
                    task.cancel()
        with suppress(TimeoutError):
            async with asyncio.timeout(_LAST_WORDS_SECONDS):
                await write(last_words.result(), more=False)
