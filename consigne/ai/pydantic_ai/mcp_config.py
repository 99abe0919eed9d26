"""MCP configuration files as VS Code, Cursor and Claude write them, with two keys of our own for each server."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import json5
from fastmcp.client.transports import SSETransport, StdioTransport, StreamableHttpTransport
from pydantic import AliasChoices, AliasPath, BaseModel, Field, ValidationError
from pydantic_ai.mcp import MCPToolset
from pydantic_ai.toolsets import AbstractToolset

from consigne import Effect, env_files

START_SECONDS = 60
"""`npx` and `uvx` download a server the first time that they start it."""

_EDITOR_FOLDERS = (".vscode", ".cursor")
_VARIABLE = re.compile(r"\$\{(?:(?P<kind>env|input|config|command):(?!-))?(?P<name>[^}:]+)(?::-(?P<default>[^}]*))?\}")


class _Switch(BaseModel):
    disabled: bool = False
    enabled: bool = True


class _Server(BaseModel, coerce_numbers_to_str=True):
    command: str | None = None
    args: list[str] | None = None
    env: dict[str, str | None] | None = None
    env_file: str | None = Field(None, alias="envFile")
    cwd: str | None = None
    url: str | None = None
    type: str | None = None
    headers: dict[str, str] | None = None
    trust_hints: bool = Field(False, alias="trustHints")
    effects: dict[str, Effect] = {}


class _File(BaseModel):
    servers: dict[str, dict[str, Any]] = Field(
        validation_alias=AliasChoices("mcpServers", "servers", AliasPath("mcp", "servers"))
    )


@dataclass
class McpServers:
    """Each tool is named `SERVER_TOOL`."""

    toolsets: list[AbstractToolset[Any]] = field(default_factory=list)
    trusted: list[str] = field(default_factory=list)
    effects: dict[str, Effect] = field(default_factory=dict)


def load(path: str | os.PathLike[str]) -> McpServers:
    """Raises `ValueError` with the cause. It starts no server."""
    try:
        file = _File.model_validate(json5.loads(Path(path).read_text("utf-8-sig")))
    except ValidationError as invalid:
        raise ValueError(f"{path}: {_first_fault(invalid)}.") from None
    except (OSError, ValueError) as error:
        cause = str(error).replace("<string>:", "line ")
        raise ValueError(f"Cannot read the MCP configuration {path}: {cause}") from None

    servers, workspace = McpServers(), _workspace_of(Path(path))
    for name, written in file.servers.items():
        try:
            switch = _Switch.model_validate(
                _expanded({key: written[key] for key in written if key in _Switch.model_fields}, workspace)
            )
            if switch.disabled or not switch.enabled:
                continue
            server = _Server.model_validate(_expanded(written, workspace))
            transport = _transport(server, workspace)
        except ValidationError as invalid:
            raise ValueError(f"{path}: {_first_fault(invalid, name)}.") from None
        except ValueError as error:
            raise ValueError(f"{path}: the server {name!r} {error}") from None
        toolset = MCPToolset[Any](transport, id=name, init_timeout=START_SECONDS, include_instructions=True)
        prefix = "".join(c if c.isascii() and (c.isalnum() or c == "-") else "_" for c in name)  # As providers demand.
        servers.toolsets.append(toolset.prefixed(prefix))
        servers.effects |= {f"{prefix}_{tool}": effect for tool, effect in server.effects.items()}
        if server.trust_hints:
            servers.trusted.append(name)
    return servers


def _first_fault(invalid: ValidationError, *within: str) -> str:
    error = invalid.errors()[0]
    return f"{'.'.join(map(str, (*within, *error['loc']))) or 'the file'}: {error['msg']}"


def _workspace_of(path: Path) -> Path:
    """The project that an editor's file belongs to. A file elsewhere, or the user's own, serves the current folder."""
    folder = Path(os.path.abspath(path)).parent
    return folder.parent if folder.name in _EDITOR_FOLDERS and folder.parent != Path.home() else Path.cwd()


def _expanded(value: Any, workspace: Path) -> Any:
    if isinstance(value, str):
        return _VARIABLE.sub(lambda variable: _value_of(variable, workspace), value)
    if isinstance(value, dict):
        return {key: _expanded(item, workspace) for key, item in value.items()}
    return [_expanded(item, workspace) for item in value] if isinstance(value, list) else value


def _value_of(variable: re.Match[str], workspace: Path) -> str:
    kind, name = variable["kind"], variable["name"]
    if kind not in (None, "env"):
        raise ValueError(f"uses {variable[0]}, which only the editor can fill in. Use ${{env:NAME}} in its place.")
    predefined = {
        "workspaceFolder": str(workspace),
        "workspaceFolderBasename": workspace.name,
        "userHome": os.path.expanduser("~"),
        "pathSeparator": os.sep,
        "/": os.sep,
    }
    if kind is None and name in predefined:
        return predefined[name]
    if (value := os.environ.get(name, variable["default"])) is None:
        raise ValueError(f"needs the environment variable {name}, which is not set.")
    return value


def _transport(server: _Server, workspace: Path) -> StdioTransport | SSETransport | StreamableHttpTransport:
    if server.command:
        folder = workspace / os.path.expanduser(server.cwd or "")
        command = os.path.expanduser(server.command)
        return StdioTransport(command, server.args or [], _environment(server, workspace), str(folder))
    if not server.url:
        raise ValueError("needs a command or a url.")
    sse = server.type == "sse" or (server.type is None and server.url.rstrip("/").endswith("/sse"))
    return (SSETransport if sse else StreamableHttpTransport)(server.url, headers=server.headers)


def _environment(server: _Server, workspace: Path) -> dict[str, str]:
    """`env` wins over `envFile`, and a null in it takes a variable out."""
    try:
        from_file = env_files.read(workspace / os.path.expanduser(server.env_file)) if server.env_file else {}
    except env_files.EnvFileError as error:
        raise ValueError(f"has an envFile that cannot be used. {error}") from None
    return {name: value for name, value in (from_file | (server.env or {})).items() if value is not None}
