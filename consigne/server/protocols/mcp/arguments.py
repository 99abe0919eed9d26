"""The arguments of the MCP tools, and their validation."""

from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from consigne.engine.errors import invalid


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


def parsed(model: type[A], arguments: dict[str, Any] | None) -> A:
    """Validates a tool's arguments. A null for an optional one counts as left out, as models often mean it."""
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
