"""Reads and parses what clients send, within the limits on its size and nesting."""

import json
from collections.abc import AsyncIterator
from typing import Any, NoReturn

from starlette.requests import Request

from consigne.engine.errors import ErrorCode, Refusal, too_large
from consigne.resolvers.api import GraphQLRequest
from consigne.server import large_requests
from consigne.server.persisted_queries import PersistedQueries

_SHORT_TEXT = 4096


def malformed(message: str) -> Refusal:
    return Refusal(ErrorCode.INVALID_INPUT, message)


async def body_of(request: Request, what: str, setting: str, limit: int) -> AsyncIterator[bytes]:
    """Yields the body, and raises TOO_LARGE once it passes `limit`. If Content-Length is over it, nothing is read."""
    declared, size = int(request.headers.get("content-length", 0)), 0
    if declared <= limit:
        async for chunk in request.stream():
            if (size := size + len(chunk)) > limit:
                break
            yield chunk
    if max(declared, size) > limit:
        raise too_large(f"The size of {what} in bytes is over", setting, limit)


async def whole_body(request: Request, max_body_bytes: int) -> bytes:
    return b"".join([chunk async for chunk in body_of(request, "the request", "max_body_bytes", max_body_bytes)])


def _no_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON value")


_decode = json.JSONDecoder(parse_constant=_no_constant).decode


def parse_json(text: str | bytes, what: str, max_depth: int) -> Any:
    try:
        text = text if isinstance(text, str) else text.decode("utf-8-sig")
        value = _decode(text)
        # In a short text, counting brackets is the quicker way to show that the value cannot be too deep.
        has_few_brackets = len(text) < _SHORT_TEXT and text.count("{") + text.count("[") <= max_depth
        if has_few_brackets or not _is_deeper(value, max_depth):
            return value
    except ValueError as error:
        raise malformed(f"{what} is not valid JSON: {error}.") from None
    except RecursionError:
        pass
    raise too_large(f"{what} is nested deeper than", "max_json_depth", max_depth)


async def parse_json_body(body: bytes, max_depth: int) -> Any:
    """As `parse_json`, but a large body is parsed off the event loop."""
    return await large_requests.parsed(len(body), lambda: parse_json(body, "The body", max_depth))


def _is_deeper(value: Any, depth: int) -> bool:
    level = [value] if isinstance(value, dict | list) else []
    while level and depth:
        inner = (item for outer in level for item in (outer.values() if type(outer) is dict else outer))
        level = [item for item in inner if type(item) is dict or type(item) is list]
        depth -= 1
    return bool(level)


def graphql_request(payload: Any, persisted: PersistedQueries) -> GraphQLRequest:
    """Raises a `Refusal` if the payload is malformed, and `Failed` if it names an unknown persisted query."""
    if not isinstance(payload, dict):
        raise malformed('A GraphQL request is a JSON object, such as {"query": "{ viewer { subject } }"}.')
    query, variables, name = payload.get("query"), payload.get("variables"), payload.get("operationName")
    if (extensions := payload.get("extensions")) is not None and not isinstance(extensions, dict):
        raise malformed("The request's `extensions` must be an object.")
    if extensions and "persistedQuery" in extensions and (query is None or isinstance(query, str)):
        query = persisted.resolve(extensions["persistedQuery"], query)
    if not isinstance(query, str):
        raise malformed("The request needs a `query`, as a string.")
    if variables is not None and not isinstance(variables, dict):
        raise malformed("The request's `variables` must be an object.")
    if name is not None and not isinstance(name, str):
        raise malformed("The request's `operationName` must be a string.")
    return GraphQLRequest(query, variables or {}, name or None, extensions)
