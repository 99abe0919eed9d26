"""The API of a server, by HTTP and WebSocket."""

import json
from collections.abc import AsyncIterator, Callable
from typing import Any

import httpx
import websockets

from consigne.cli.api import Api, Json, Unreachable, data_of
from consigne.cli.exits import CommandError


class Remote(Api):
    url: str

    def __init__(self, url: str, token: str, *, direct: bool) -> None:
        """With `direct`, no proxy that the environment names gets to see the token."""
        self.url = url
        self._direct = direct
        self._bearer = f"Bearer {token}"
        self._http = httpx.AsyncClient(headers={"Authorization": self._bearer}, timeout=60, trust_env=not direct)

    async def aclose(self) -> None:
        await self._http.aclose()

    async def query(self, document: str, **variables: Any) -> Json:
        body = json.dumps({"query": document, "variables": variables})
        return data_of(await self._post("graphql", body, {"Content-Type": "application/json"}))

    async def subscribe(self, document: str, receive: Callable[[Json], None], **variables: Any) -> None:
        try:
            async with websockets.connect(
                f"ws{self.url.removeprefix('http')}/graphql",
                subprotocols=[websockets.Subprotocol("graphql-transport-ws")],
                max_size=None,
                close_timeout=1,
                proxy=None if self._direct else True,
            ) as socket:
                await socket.send(json.dumps({"type": "connection_init", "payload": {"authorization": self._bearer}}))
                while (message := json.loads(await socket.recv()))["type"] != "complete":
                    match message["type"]:
                        case "connection_ack":
                            payload = {"query": document, "variables": variables}
                            await socket.send(json.dumps({"id": "1", "type": "subscribe", "payload": payload}))
                        case "ping":
                            await socket.send(json.dumps({"type": "pong"}))
                        case "next":
                            receive(data_of(message["payload"]))
                        case "error":
                            data_of({"errors": message["payload"]})
        except (OSError, websockets.WebSocketException) as error:
            await self.query("{ viewer { role } }")  # Tells a token that has ended from a server that is away.
            raise self._unreachable(
                "it closed the connection" if isinstance(error, websockets.ConnectionClosed) else error
            ) from error

    async def upload(self, chunks: AsyncIterator[bytes]) -> str:
        reply = await self._post("files", chunks, {})
        return str(reply.get("uploadId") or data_of(reply))

    async def download(self, file: Json) -> AsyncIterator[bytes]:
        try:
            async with self._http.stream("GET", str(self.link(file))) as response:
                async for chunk in response.raise_for_status().aiter_bytes():
                    yield chunk
        except httpx.HTTPError as error:
            raise self._unreachable(error) from error

    async def _post(self, path: str, content: str | AsyncIterator[bytes], headers: dict[str, str]) -> Json:
        try:
            response = await self._http.post(f"{self.url}/{path}", content=content, headers=headers)
        except httpx.TransportError as error:
            raise self._unreachable(error) from error
        if response.status_code == 401:
            raise CommandError(f"The server at {self.url} refused the token. Give a valid one with --token.")
        if response.status_code in (502, 503, 504):
            raise self._unreachable(response.reason_phrase)
        reply = response.json() if "json" in response.headers.get("Content-Type", "") else None
        if not isinstance(reply, dict) or not reply.keys() & {"data", "errors", "uploadId"}:
            raise CommandError(f"{response.url} is not Consigne's API: it answered HTTP {response.status_code}.")
        return reply

    def _unreachable(self, reason: object) -> Unreachable:
        return Unreachable(f"Cannot reach the server at {self.url}: {str(reason).rstrip('.') or 'no reply'}.")
