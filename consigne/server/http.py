"""GraphQL over HTTP, and over SSE in its "distinct connections" mode."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from graphql import OperationType
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from consigne.engine.auth.tokens import Access
from consigne.resolvers.replies import Failed, encode_error
from consigne.resolvers.streaming import Operation
from consigne.server import large_requests, pages, wire
from consigne.server.service import Service

_KEEP_ALIVE_SECONDS = 12
_LAST_WORDS_SECONDS = 1
_COMPLETE = "event: complete\ndata:\n\n"


async def graphql(service: Service, request: Request) -> Response:
    if request.method != "POST" and "query" not in request.query_params:
        return pages.graphiql()
    access = await service.access(request)
    chunks = wire.body_of(request, "the request", "max_body_bytes", service.settings.max_body_bytes)
    body = b"".join([chunk async for chunk in chunks]) if request.method == "POST" else b""

    def prepare() -> Operation:
        asked = wire.graphql_request(_payload(service, request, body))
        return service.api.prepare(asked, access, cached=len(body) < large_requests.LARGE)

    accept = request.headers.get("accept", "")
    may_stream = "text/event-stream" in accept
    must_stream = may_stream and "json" not in accept
    try:
        operation = await large_requests.parsed(len(body), prepare)
    except Failed as failed:
        return _one_event(failed.result) if must_stream else _json(failed.result)
    if operation.kind is OperationType.SUBSCRIPTION:
        if not may_stream:
            raise wire.malformed("A subscription needs a WebSocket, or the header `Accept: text/event-stream`.")
        return _EventStream(service, access, operation)
    if operation.kind is OperationType.MUTATION and request.method != "POST":
        return wire.failure(405, "INVALID_INPUT", "A mutation has to be sent by POST.", {"allow": "POST"})
    result = await operation.execute()
    return _one_event(result) if must_stream else _json(result)


def _payload(service: Service, request: Request, body: bytes) -> Any:
    settings = service.settings
    if request.method == "POST":
        return wire.parse_json(body, "The body", settings.max_json_depth)
    variables = wire.parse_json(request.query_params.get("variables") or "{}", "`variables`", settings.max_json_depth)
    return {**request.query_params, "variables": variables}


def _json(result: str) -> Response:
    return Response(result, headers={"cache-control": "no-store"}, media_type="application/json")


def _next(result: str) -> str:
    return f"event: next\ndata: {result}\n\n"


def _one_event(result: str) -> Response:
    return Response(_next(result) + _COMPLETE, headers={"cache-control": "no-store"}, media_type="text/event-stream")


class _EventStream(Response):
    """When the server stops it ends without `complete`, which tells the client to connect again."""

    media_type = "text/event-stream"

    def __init__(self, service: Service, access: Access, operation: Operation) -> None:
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
        with self._service.stream(end), self._service.tokens.watching(self._access.grant, lapse):
            async with asyncio.TaskGroup() as group:
                tasks = [group.create_task(part()) for part in (relay, keep_alive, listen)]
                await last_words
                for task in tasks:
                    task.cancel()
        with suppress(TimeoutError):
            async with asyncio.timeout(_LAST_WORDS_SECONDS):
                await write(last_words.result(), more=False)
