"""An agent's card, and its requests through the SDK's JSON-RPC binding."""

import logging
from collections.abc import AsyncIterable, AsyncIterator
from typing import Any
from urllib.parse import quote

from a2a import types
from a2a.server.jsonrpc_models import JSONParseError
from a2a.server.request_handlers.response_helpers import agent_card_to_dict, build_error_response
from a2a.server.routes.jsonrpc_dispatcher import JsonRpcDispatcher
from a2a.utils.errors import InvalidParamsError
from sse_starlette import EventSourceResponse
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from consigne.engine import encoding
from consigne.engine.errors import Refusal, not_found
from consigne.server import large_requests, parsing
from consigne.server.protocols import descriptions
from consigne.server.protocols.a2a.data_parts import DataParts
from consigne.server.protocols.a2a.file_parts import standardise_base64
from consigne.server.protocols.a2a.handler import Handler
from consigne.server.protocols.caller import ProtocolCaller, base_url

_VERSIONS = ("1.0", "0.3")
_MEDIA_TYPES = ["text/plain", "application/json", "*/*"]
_CLIENT_MISTAKES = ("Failed to validate base JSON-RPC request", "Failed to parse request params")


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """The SDK logs a malformed request as an error, with a traceback. The reply tells the client, which is enough."""
    return not str(record.msg).startswith(_CLIENT_MISTAKES)


for _logger in ("a2a.server.routes.jsonrpc_dispatcher", "a2a.compat.v0_3.jsonrpc_adapter"):
    logging.getLogger(_logger).addFilter(_is_worth_logging)


async def card(caller: ProtocolCaller, name: str) -> Response:
    agent = next((agent for agent in await caller.reads.agents() if agent.name == name), None)
    if agent is None:
        raise not_found("agent that this token may start")
    url, description = f"{base_url(caller.request)}/a2a/{quote(name)}", descriptions.of_agent(agent)
    usage = description
    if agent.input_schema:
        usage += f"\n\nSend its input as a data part that fits this JSON Schema: {encoding.shown(agent.input_schema)}"
    bearer = types.SecurityScheme(http_auth_security_scheme=types.HTTPAuthSecurityScheme(scheme="bearer"))
    agent_card = types.AgentCard(
        name=name,
        description=description,
        version=agent.version or "unversioned",
        supported_interfaces=[
            types.AgentInterface(url=url, protocol_binding="JSONRPC", protocol_version=version) for version in _VERSIONS
        ],
        capabilities=types.AgentCapabilities(streaming=True, push_notifications=False),
        security_schemes={"bearer": bearer},
        security_requirements=[types.SecurityRequirement(schemes={"bearer": types.StringList()})],
        default_input_modes=_MEDIA_TYPES,
        default_output_modes=_MEDIA_TYPES,
        skills=[types.AgentSkill(id=name, name=name, description=usage, tags=[name])],
    )
    return JSONResponse(agent_card_to_dict(agent_card), headers={"cache-control": "private, no-cache"})


class _ParsedRequest(Request):
    """Hands the SDK a body that was read within the server's limits."""

    def __init__(self, request: Request, parsed: Any) -> None:
        super().__init__(request.scope, request.receive)
        self._parsed = parsed

    async def json(self) -> Any:
        return self._parsed


async def respond(caller: ProtocolCaller, agent: str) -> Response:
    settings, data_parts = caller.settings, DataParts()
    body = await parsing.whole_body(caller.request, settings.max_body_bytes)
    try:
        parsed = await parsing.parse_json_body(body, settings.max_json_depth)
    except Refusal as refusal:
        return JSONResponse(build_error_response(None, JSONParseError(message=refusal.message)))
    try:
        await large_requests.parsed(len(body), lambda: standardise_base64(parsed))
    except Refusal as refusal:
        return JSONResponse(build_error_response(_id_of(parsed), InvalidParamsError(refusal.message)))
    data_parts.take_from(parsed)
    dispatcher = JsonRpcDispatcher(Handler(caller, agent, data_parts), enable_v0_3_compat=True)
    response = await dispatcher.handle_requests(_ParsedRequest(caller.request, parsed))
    if isinstance(response, EventSourceResponse):
        response.body_iterator = _with_data(response.body_iterator, data_parts)
        return response
    return Response(
        data_parts.put_into(bytes(response.body).decode()), response.status_code, media_type="application/json"
    )


def _id_of(body: dict[str, Any]) -> str | int | None:
    return body["id"] if type(body.get("id")) in (str, int) else None


async def _with_data(events: AsyncIterable[Any], data_parts: DataParts) -> AsyncIterator[dict[str, str]]:
    async for event in events:
        yield event | {"data": data_parts.put_into(event["data"])}
