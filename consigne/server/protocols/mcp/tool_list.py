"""The tools that a caller is offered. None of them gives an approval or a verdict: those are for people."""

import re
from typing import Any

import mcp_types as types
from mcp.server import ServerRequestContext

from consigne.engine import encoding
from consigne.engine.input import schemas
from consigne.models import Agent, ids
from consigne.server.protocols import descriptions
from consigne.server.protocols.caller import ProtocolCaller
from consigne.server.protocols.mcp.arguments import Answer, Cancel, Check, Start
from consigne.server.protocols.mcp.results import ANSWER, CANCEL, CHECK

_NAME_LENGTH = 64
_NOT_IN_A_NAME = re.compile(r"[^A-Za-z0-9_-]")
"""MCP also allows dots, but several model APIs refuse the whole list of tools if one name has a dot."""


_TASK_TOOLS = [
    types.Tool(
        name=CHECK,
        description="Waits a short while for a task, then gives its result, its questions or what it is waiting for.",
        input_schema=Check.model_json_schema(),
        annotations=types.ToolAnnotations(read_only_hint=True),
    ),
    types.Tool(
        name=ANSWER,
        description="Answers a task's question, then waits for the task. If you do not know the answer, ask the user.",
        input_schema=Answer.model_json_schema(),
        annotations=types.ToolAnnotations(idempotent_hint=True),
    ),
    types.Tool(
        name=CANCEL,
        description="Stops a task for good. What it has already done is not undone.",
        input_schema=Cancel.model_json_schema(),
        annotations=types.ToolAnnotations(idempotent_hint=True),
    ),
]


async def list_tools(
    caller: ProtocolCaller, context: ServerRequestContext[Any], params: types.PaginatedRequestParams
) -> types.ListToolsResult:
    return types.ListToolsResult(tools=[*map(_tool_of, await caller.reads.agents()), *_TASK_TOOLS])


def name_of(agent: Agent) -> str:
    """The name of the agent's tool. An agent's name that is not a valid tool name is cleaned up and gets a hash."""
    name = _NOT_IN_A_NAME.sub("_", agent.name)[:_NAME_LENGTH]
    if name == agent.name and name not in (CHECK, ANSWER, CANCEL):
        return name
    suffix = f"_{ids.digest(agent.name)[:8]}"
    return name[: _NAME_LENGTH - len(suffix)] + suffix


def _tool_of(agent: Agent) -> types.Tool:
    properties: dict[str, Any] = {
        "request": {"type": "string", "description": Start.model_fields["request"].description}
    }
    schema = {"type": "object", "properties": properties, "required": ["request"], "additionalProperties": False}
    if agent.input_schema:
        properties["input"] = encoding.loads(agent.input_schema)
        if definitions := properties["input"].pop("$defs", None):
            schema["$defs"] = definitions  # A reference starts from the root of the whole schema.
        if schemas.misfit(agent.input_schema, "{}"):  # The input is optional only if an empty object would fit.
            schema["required"] = ["request", "input"]
    return types.Tool(
        name=name_of(agent), title=agent.name, description=descriptions.of_agent(agent), input_schema=schema
    )
