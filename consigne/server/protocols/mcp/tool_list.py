"""The tools that a caller is offered. None of them gives an approval or a verdict: those are for people."""

import re
from typing import Any, TypeVar

import mcp_types as types
from mcp.server import ServerRequestContext
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from consigne.engine import encoding
from consigne.engine.errors import invalid
from consigne.engine.input import schemas
from consigne.models import Agent, ids
from consigne.server.protocols import wording
from consigne.server.protocols.caller import ProtocolCaller
from consigne.server.protocols.mcp.results import ANSWER, CANCEL, CHECK

_NAME_LENGTH = 64
_NOT_IN_A_NAME = re.compile(r"[^A-Za-z0-9_-]")
"""The specification also allows dots, but the APIs of several models refuse a whole list of tools for one."""


class Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Start(Arguments):
    request: str = Field("", description="What the agent is to do, with all that it needs to know.")
    input: Any = None


class Check(Arguments):
    task_id: str = Field("", description="Leave it out to list your latest tasks.")


class Answer(Arguments):
    task_id: str
    question_id: str
    answer: Any = Field(description="Text, one of the question's choices, or a value that fits its answer_schema.")


class Cancel(Arguments):
    task_id: str
    reason: str = ""


A = TypeVar("A", bound=Arguments)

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
    """The agent's own name, unless that cannot be a tool's."""
    name = _NOT_IN_A_NAME.sub("_", agent.name)[:_NAME_LENGTH]
    if name == agent.name and name not in (CHECK, ANSWER, CANCEL):
        return name
    suffix = f"_{ids.digest(agent.name)[:8]}"
    return name[: _NAME_LENGTH - len(suffix)] + suffix


def parsed(model: type[A], arguments: dict[str, Any] | None) -> A:
    """Models often send null for an argument that they mean to leave out."""
    fields = model.model_fields
    given = {
        name: value
        for name, value in (arguments or {}).items()
        if value is not None or name not in fields or fields[name].is_required()
    }
    try:
        return model.model_validate(given)
    except ValidationError as error:
        first = error.errors()[0]
        name = str(first["loc"][0])[:100]
        raise invalid(name, f"`{name}`: {first['msg']}. The tool's arguments are: {', '.join(fields)}.") from None


def _tool_of(agent: Agent) -> types.Tool:
    properties: dict[str, Any] = {
        "request": {"type": "string", "description": Start.model_fields["request"].description}
    }
    schema = {"type": "object", "properties": properties, "required": ["request"], "additionalProperties": False}
    if agent.input_schema:
        properties["input"] = encoding.loads(agent.input_schema)
        if definitions := properties["input"].pop("$defs", None):
            schema["$defs"] = definitions  # A reference starts from the root of the whole schema.
        if schemas.misfit(agent.input_schema, "{}"):
            schema["required"] = ["request", "input"]
    return types.Tool(name=name_of(agent), title=agent.name, description=wording.of_agent(agent), input_schema=schema)
