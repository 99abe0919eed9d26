"""The request handlers for MCP and A2A.

Each protocol's SDK takes about as long to import as the rest of the server, so it is imported at its first request.
"""

import asyncio
import importlib
from types import ModuleType

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from consigne.engine.auth.tokens import Unauthenticated
from consigne.engine.errors import ErrorCode, Refusal
from consigne.server import error_responses
from consigne.server.protocols.caller import ProtocolCaller, base_url
from consigne.server.service import Service

MCP_SIGN_IN_PATH = "/.well-known/oauth-protected-resource/mcp"

_endpoints: dict[str, ModuleType] = {}


async def mcp(service: Service, request: Request) -> Response:
    endpoint = await _endpoint("mcp")
    try:
        caller = await ProtocolCaller.of(service, request)
    except Unauthenticated as error:
        if not service.settings.jwt_issuer:
            raise
        challenge = f'Bearer resource_metadata="{base_url(request)}{MCP_SIGN_IN_PATH}"'
        return error_responses.failure(401, "UNAUTHENTICATED", str(error), {"www-authenticate": challenge})
    return await endpoint.respond(caller)  # type: ignore[no-any-return]


async def mcp_sign_in(service: Service, request: Request) -> Response:
    """Tells an MCP client which identity provider's JWTs the server accepts (RFC 9728)."""
    if not (issuer := service.settings.jwt_issuer):
        raise Refusal(ErrorCode.NOT_FOUND, "This server has no identity provider. Use a token that it minted.")
    return JSONResponse({"resource": f"{base_url(request)}/mcp", "authorization_servers": [issuer]})


async def a2a(service: Service, request: Request) -> Response:
    endpoint = await _endpoint("a2a")
    return await endpoint.respond(await ProtocolCaller.of(service, request), request.path_params["agent"].rstrip("/"))  # type: ignore[no-any-return]


async def a2a_card(service: Service, request: Request) -> Response:
    endpoint = await _endpoint("a2a")
    return await endpoint.card(await ProtocolCaller.of(service, request), request.path_params["agent"])  # type: ignore[no-any-return]


async def _endpoint(extra: str) -> ModuleType:
    if extra not in _endpoints:
        try:
            _endpoints[extra] = await asyncio.to_thread(importlib.import_module, f"{__package__}.{extra}.endpoint")
        except ImportError as error:
            message = f"This endpoint needs `pip install 'consigne[{extra}]'`: {error.name} cannot be imported."
            raise Refusal(ErrorCode.NOT_FOUND, message) from None
    return _endpoints[extra]
