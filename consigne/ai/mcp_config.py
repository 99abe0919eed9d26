"""The usual `mcpServers` JSON file, with two keys of our own for each server."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fastmcp.client.transports import SSETransport, StdioTransport, StreamableHttpTransport
from pydantic import BaseModel, Field, ValidationError
from pydantic_ai.mcp import MCPToolset, _expand_env_vars
from pydantic_ai.toolsets import AbstractToolset
from pydantic_core import from_json

from consigne import Effect

START_SECONDS = 60
"""`npx` and `uvx` download a server the first time that they start it."""


class _Server(BaseModel, coerce_numbers_to_str=True):
    command: str | None = None
    args: list[str] | None = None
    env: dict[str, str] | None = None
    cwd: str | None = None
    url: str | None = None
    type: str | None = None
    headers: dict[str, str] | None = None
    disabled: bool = False
    trust_hints: bool = Field(False, alias="trustHints")
    effects: dict[str, Effect] = {}


class _File(BaseModel):
    servers: dict[str, _Server] = Field(alias="mcpServers")


@dataclass
class McpServers:
    """Each tool is named `SERVER_TOOL`."""

    toolsets: list[AbstractToolset[Any]] = field(default_factory=list)
    trusted: list[str] = field(default_factory=list)
    effects: dict[str, Effect] = field(default_factory=dict)


def load(path: str | os.PathLike[str]) -> McpServers:
    """Raises `ValueError` with the cause. It starts no server."""
    try:
        file = _File.model_validate(_expand_env_vars(from_json(Path(path).read_text("utf-8-sig"))))
    except ValidationError as invalid:
        error = invalid.errors()[0]
        raise ValueError(f"{path}: {'.'.join(map(str, error['loc'])) or 'the file'}: {error['msg']}.") from None
    except (OSError, ValueError) as error:
        raise ValueError(f"Cannot read the MCP configuration {path}: {error}") from None

    servers = McpServers()
    for name, server in file.servers.items():
        if server.disabled:
            continue
        toolset = MCPToolset[Any](
            _transport(name, server), id=name, init_timeout=START_SECONDS, include_instructions=True
        )
        prefix = "".join(c if c.isascii() and (c.isalnum() or c == "-") else "_" for c in name)  # As providers demand.
        servers.toolsets.append(toolset.prefixed(prefix))
        servers.effects |= {f"{prefix}_{tool}": effect for tool, effect in server.effects.items()}
        if server.trust_hints:
            servers.trusted.append(name)
    return servers


def _transport(name: str, server: _Server) -> StdioTransport | SSETransport | StreamableHttpTransport:
    if server.command:
        return StdioTransport(server.command, server.args or [], server.env, server.cwd)
    if not server.url:
        raise ValueError(f"The MCP server {name!r} needs a command or a url.")
    sse = server.type == "sse" or (server.type is None and server.url.rstrip("/").endswith("/sse"))
    return (SSETransport if sse else StreamableHttpTransport)(server.url, headers=server.headers)
