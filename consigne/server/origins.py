"""Keeps other sites' pages out, unless the operator lists them."""

from collections.abc import Collection

from starlette.datastructures import Headers
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from consigne.server import error_responses


class OriginGuard:
    """Refuses requests from unlisted origins. CORS alone would not: it covers neither sockets nor form posts."""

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
            await error_responses.failure(403, "FORBIDDEN", message)(scope, receive, send)


def is_foreign(scope: Scope) -> bool:
    """Whether a page of another origin may have made the request."""
    headers = Headers(scope=scope)
    if (site := headers.get("sec-fetch-site")) in ("cross-site", "same-site"):
        return True
    if (origin := headers.get("origin")) is not None:
        is_secure = scope.get("scheme") in ("https", "wss") or headers.get("x-forwarded-proto") in ("https", "wss")
        return not _is_own(origin, headers) or (is_secure and origin.startswith("http://"))
    # Over plain HTTP, a browser sends neither of those headers for a link or an image. Only `Referer` is left, and
    # a page can withhold it, so a browser's request without it counts as foreign. Other clients, such as curl, cannot
    # be made to send their cookies by another site's page, so they need no `Referer`.
    if site is None and scope.get("method") in ("GET", "HEAD") and headers.get("user-agent", "").startswith("Mozilla/"):
        return not _is_own("/".join(headers.get("referer", "").split("/")[:3]), headers)
    return False


def _is_own(origin: str, headers: Headers) -> bool:
    """Whether the origin is this server's. A page cannot forge the headers that this compares it with."""
    own_hosts = headers.get("host"), headers.get("x-forwarded-host")
    return headers.get("sec-fetch-site") == "same-origin" or origin.partition("://")[2] in own_hosts
