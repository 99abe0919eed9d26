"""Keeps other sites' pages out, unless the operator lists them."""

from collections.abc import Collection

from starlette.datastructures import Headers
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from consigne.server import wire


class OriginGuard:
    """Browsers apply no cross-origin rule to sockets, and let simple requests run, so both are refused here."""

    def __init__(self, app: ASGIApp, origins: Collection[str]) -> None:
        self._app = app
        self._origins = origins
        self._with_cors = CORSMiddleware(
            app, list(origins), ["GET", "HEAD", "POST"], ["*"], expose_headers=["content-disposition"]
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        origin = headers.get("origin")
        if origin is None or _is_own(origin, headers):
            await self._app(scope, receive, send)
        elif origin in self._origins or "*" in self._origins:
            await self._with_cors(scope, receive, send)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close"})
        else:
            message = f"The origin {origin} is not listed in CONSIGNE_ORIGINS."
            await wire.failure(403, "FORBIDDEN", message)(scope, receive, send)


def is_foreign(headers: Headers) -> bool:
    """Whether a page of another origin made the request. For a link or an image, browsers send no `Origin`."""
    if headers.get("sec-fetch-site") in ("cross-site", "same-site"):
        return True
    return (origin := headers.get("origin")) is not None and not _is_own(origin, headers)


def _is_own(origin: str, headers: Headers) -> bool:
    """A page cannot set any of these headers for another origin."""
    host = origin.partition("://")[2]
    return headers.get("sec-fetch-site") == "same-origin" or host in (
        headers.get("host"),
        headers.get("x-forwarded-host"),
    )
