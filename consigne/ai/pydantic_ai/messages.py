"""Converts between Pydantic AI's messages and the framework-free ones of `consigne.ai.messages`."""

from collections.abc import Iterator, Sequence

from pydantic_ai.messages import (
    ModelMessage,
    ModelRequest,
    ModelResponse,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)

from consigne.ai.messages import Message, ToolUse


def to_core(messages: Sequence[ModelMessage]) -> Iterator[Message]:
    for message in messages:
        if isinstance(message, ModelResponse):
            calls = (ToolUse(c.tool_call_id, c.tool_name, c.args_as_json_str()) for c in message.tool_calls)
            yield Message("assistant", message.text or "", tuple(calls))
            continue
        for part in message.parts:
            if isinstance(part, ToolReturnPart):
                yield Message("tool", part.model_response_str(), call_id=part.tool_call_id, tool=part.tool_name)
            else:
                yield Message("system" if part.part_kind == "system-prompt" else "user", _text_of(part))


def from_core(messages: Sequence[Message]) -> Iterator[ModelMessage]:
    for message in messages:
        if message.role == "assistant":
            calls = [ToolCallPart(call.name, call.arguments, call.id) for call in message.calls]
            yield ModelResponse([TextPart(message.text), *calls] if message.text else calls)
        elif message.role == "tool":
            yield ModelRequest([ToolReturnPart(message.tool or "", message.text, message.call_id or "")])
        else:
            yield ModelRequest([UserPromptPart(message.text)])


def _text_of(part: object) -> str:
    content = getattr(part, "content", "")
    if isinstance(content, str):
        return content
    return "\n".join(item if isinstance(item, str) else f"[{_label(item)}]" for item in content)


def _label(item: object) -> str:
    return str(item) if isinstance(item, dict) else getattr(item, "media_type", None) or type(item).__name__
