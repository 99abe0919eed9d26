"""The calls that a model chooses in a hand-written loop."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

from consigne import Tool
from consigne.ai import tool_calls
from consigne.ai.conversation import Conversation, current
from consigne.ai.options import Options
from consigne.engine.replay.agent_main import current_context

_as_tool = lru_cache(maxsize=1024)(Tool)


async def call_tool(tool: Tool[..., Any] | Callable[..., Any], arguments: str | Mapping[str, Any]) -> str:
    """Makes a journalled call with a model's arguments, and returns what to tell the model: the result or the error.

    `tool` is an `@app.tool`, or a function whose handling comes from `effects=`.
    """
    if (conversation := conversation_here()) is None:
        raise RuntimeError("consigne.ai.call_tool works only in an agent.")
    ctx = conversation.ctx
    declared = tool if isinstance(tool, Tool) else _as_tool(tool)
    handling = conversation.handling(declared.name)
    if declared is tool:
        if (handling.approval and handling.approval != declared.approval) or (handling.key and not declared.key_of):
            raise ValueError(f"{declared.name} is an @app.tool, so give approval= and key= there, and not in effects=.")
        options: dict[str, Any] = {"formerly": (*declared.formerly, *handling.formerly)}
    else:
        options = handling.options(declared.name)

    async def calling() -> tool_calls.ToolResult:
        named = tool_calls.parsed_arguments(arguments)
        schema = _schema(declared, tuple(named))
        chosen = declared.bound(declared.function, chosen_by_model=True, parameters_schema=schema, **options)
        return await tool_calls.with_note_of_edits(ctx, chosen.name, named, lambda: ctx.call(chosen, **named))

    return (await tool_calls.with_errors_as_text(conversation, calling())).text


def conversation_here() -> Conversation | None:
    """The conversation that `register` or `run` began, or else one with the default options. None outside a task."""
    if (ctx := current_context.get()) is None:
        return None
    conversation = current.get(None)
    return conversation if conversation and conversation.ctx is ctx else Conversation(ctx, "", Options())


@lru_cache(maxsize=1024)
def _schema(tool: Tool[..., Any], passed: tuple[str, ...]) -> str | None:
    return tool.arguments_schema(passed)
