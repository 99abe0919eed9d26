"""Sends GraphQL results as server-sent events, in the "distinct connections" mode of the graphql-sse protocol."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from consigne.engine.auth.caller import Caller
from consigne.resolvers.api import AnyOperation
from consigne.resolvers.replies import Failed, encode_error
from consigne.server.service import Service

_KEEP_ALIVE_SECONDS = 12
_CLOSE_SECONDS = 1
_COMPLETE = "event: complete\ndata:\n\n"


def _next_event(result: str) -> str:
    return f"event: next\ndata: {result}\n\n"


def one_event(result: str) -> Response:
    """The result of a query or a mutation, for a client that accepts only an event stream."""
    return Response(
        _next_event(result) + _COMPLETE, headers={"cache-control": "no-store"}, media_type="text/event-stream"
    )


class EventStream(Response):
    """A subscription's response. When the server stops, it ends without `complete`, so the client connects again."""

    media_type = "text/event-stream"

    def __init__(self, service: Service, caller: Caller, operation: AnyOperation) -> None:
        self.init_headers({"cache-control": "no-store", "x-accel-buffering": "no"})
        self._service, self._caller, self._operation = service, caller, operation

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        closing_text: asyncio.Future[str] = asyncio.get_running_loop().create_future()

        def end(text: str = "") -> None:
            if not closing_text.done():
                closing_text.set_result(text)

        def sign_out(reason: str) -> None:
            end(_next_event(Failed(encode_error("UNAUTHENTICATED", reason)).result) + _COMPLETE)

        async def write(text: str, more: bool = True) -> None:
            try:
                await send({"type": "http.response.body", "body": text.encode(), "more_body": more})
            except OSError:
                end()

        async def send_results(results: Sequence[str]) -> None:
            await write("".join(map(_next_event, results)))

        async def relay() -> None:
            try:
                await self._operation.stream(send_results)
            except Failed as failed:
                await send_results([failed.result])
            await write(_COMPLETE)
            end()

        async def keep_alive() -> None:
            while True:
                await asyncio.sleep(_KEEP_ALIVE_SECONDS)
                await write(":\n\n")

        async def await_disconnect() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass
            end()

        await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
        with self._service.stream(end), self._service.sign_in.watching(self._caller, sign_out):
            async with asyncio.TaskGroup() as group:
                tasks = [group.create_task(part()) for part in (relay, keep_alive, await_disconnect)]
                await closing_text
                for task in tasks:
                    task.cancel()
        with suppress(TimeoutError):
            async with asyncio.timeout(_CLOSE_SECONDS):
                await write(closing_text.result(), more=False)
