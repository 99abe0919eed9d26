"""Converts between LangChain's messages and the framework-free ones of `consigne.ai.messages`."""

from collections.abc import Iterable, Iterator

from langchain_core.messages import (
    AIMessage,
    AnyMessage,
    HumanMessage,
    MessageLikeRepresentation,
    SystemMessage,
    ToolMessage,
    convert_to_messages,
)

from consigne.ai.messages import Message, ToolUse
from consigne.engine import encoding


def to_core(messages: Iterable[MessageLikeRepresentation]) -> Iterator[Message]:
    """A state whose reducer is not `add_messages` may hold dicts or pairs, such as `("assistant", "Hello")`."""
    for message in convert_to_messages(messages):
        text = str(message.text)
        if isinstance(message, AIMessage):
            calls = (ToolUse(c["id"] or "", c["name"], encoding.dumps(c["args"])) for c in message.tool_calls)
            yield Message("assistant", text, tuple(calls))
        elif isinstance(message, ToolMessage):
            yield Message("tool", text, call_id=message.tool_call_id, tool=message.name)
        else:
            yield Message("system" if isinstance(message, SystemMessage) else "user", text)


def from_core(messages: Iterable[Message]) -> Iterator[AnyMessage]:
    for message in messages:
        if message.role == "assistant":
            calls = [{"id": c.id, "name": c.name, "args": c.arguments_as_object} for c in message.calls]
            yield AIMessage(message.text, tool_calls=calls)
        elif message.role == "tool":
            yield ToolMessage(message.text, tool_call_id=message.call_id, name=message.tool)
        else:
            yield HumanMessage(message.text)
