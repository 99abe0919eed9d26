"""The console and GraphiQL. Both keep a token in the browser, so each may run only the scripts that it names."""

import re
from pathlib import Path

from starlette.responses import Response
from starlette.staticfiles import StaticFiles
from starlette.types import Receive, Scope, Send
from starlette.websockets import WebSocketClose

CONSOLE = Path(__file__).parent.with_name("console")
GRAPHIQL = Path(__file__).with_name("graphiql")

_BASE_POLICY = "default-src 'none'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; connect-src 'self'"
_HEADERS = {
    "content-security-policy": f"{_BASE_POLICY}; script-src 'self'; style-src 'self'; img-src 'self'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "cache-control": "no-cache",
}


class Assets(StaticFiles):
    """Serves a folder with the security headers. It refuses a WebSocket, on which `StaticFiles` would raise."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await (super().__call__ if scope["type"] == "http" else WebSocketClose())(scope, receive, send)

    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers.update(_HEADERS)
        return response


def console(*, own_sign_in: bool) -> Response:
    """With `own_sign_in`, the console tries the browser's cookies before it asks for a token."""
    page = (CONSOLE / "index.html").read_text("utf-8")
    if own_sign_in:
        page = page.replace("<title>", '<meta name="own-sign-in"><title>')
    return Response(page, headers=_HEADERS, media_type="text/html")


def graphiql() -> Response:
    page = (GRAPHIQL / "index.html").read_text("utf-8")
    pinned = " ".join(re.findall(r'"(https://[^"]+)"', page))
    policy = (
        f"{_BASE_POLICY}; script-src 'self' {pinned}; style-src 'self' 'unsafe-inline' {pinned}; "
        "img-src 'self' data:; font-src data:"
    )
    return Response(page, headers=_HEADERS | {"content-security-policy": policy}, media_type="text/html")
