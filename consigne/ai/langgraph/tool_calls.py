"""Makes each tool call of a `ToolNode` a journalled call."""

from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.errors import ParentCommand
from langgraph.prebuilt.tool_node import ToolCallRequest, ToolInvocationError
from langgraph.types import Command

from consigne.ai import tool_calls
from consigne.ai.langgraph import interrupts, private, values
from consigne.ai.langgraph.model_calls import conversation_of
from consigne.ai.langgraph.observer import Observer
from consigne.ai.langgraph.passes import current_pass
from consigne.ai.tool_calls import CorrectionNeeded, ToolError, ToolResult

_schemas: dict[int, tuple[Any, dict[str, Any]]] = {}
"""A cache, since LangChain builds a schema anew each time. Each entry holds its tool, so the `id()` is not reused."""
_MOST_SCHEMAS = 1024


async def execute(request: ToolCallRequest, config: RunnableConfig, run: private.RunTool) -> Any:
    here, chosen = current_pass.get(), request.tool_call
    assert here
    conversation, name = conversation_of(here, config), chosen["name"]

    async def call(answers: list[Any]) -> ToolResult:
        async def body(arguments: dict[str, Any]) -> Any:
            given = private.with_answers(Observer(conversation, records_usage=True).added_to(config), answers)
            var_child_runnable_config.set(given)
            work = run(request.override(tool_call={**chosen, "args": arguments}), given)
            try:
                effect = conversation.options.handling(name).effect
                return _stored(await interrupts.inside_call(name, effect, bool(answers), work))
            except ToolInvocationError as error:
                raise CorrectionNeeded(error.message) from None
            except ParentCommand as handed_over:
                return values.dump(handed_over.args[0])

        return await tool_calls.call(conversation, name, chosen["args"], body, schema=_schema_of(request.tool))

    result = await tool_calls.with_errors_as_text(conversation, interrupts.answering(conversation.ctx, call))
    value = values.load(result.value)
    parts = value if isinstance(value, list) else [value]
    if not (parts and all(isinstance(part, ToolMessage | Command) for part in parts)):
        status = "error" if result.failed else "success"
        return ToolMessage(result.text, name=name, tool_call_id=chosen["id"], status=status)
    for part in parts:
        update = part.update if isinstance(part, Command) else {"messages": [part]}
        added = update.get("messages", ()) if isinstance(update, dict) else ()
        if isinstance(added, list) and added and isinstance(own := added[-1], ToolMessage):
            own.tool_call_id = chosen["id"] or ""  # With a key, the result may be that of an earlier call.
            if result.note:
                own.content = [result.note, *([own.content] if isinstance(own.content, str) else own.content)]
    return value


def _stored(result: Any) -> Any:
    if isinstance(result, ToolMessage):
        if result.status == "error":
            raise ToolError(str(result.text))
        if isinstance(result.content, str) and result.artifact is None:
            return result.content
    return values.dump(result)


def _schema_of(tool: Any) -> dict[str, Any]:
    if id(tool) not in _schemas:
        if len(_schemas) >= _MOST_SCHEMAS:
            _schemas.clear()
        schema = tool.tool_call_schema
        _schemas[id(tool)] = tool, schema if isinstance(schema, dict) else schema.model_json_schema()
    return _schemas[id(tool)][1]
