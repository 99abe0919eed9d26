"""Reads and writes the messages of chat completions, OpenAI's Responses API and Anthropic's Messages API."""

from collections.abc import Iterable, Iterator
from typing import Any, Literal

from consigne.ai.messages import Message, ToolUse
from consigne.engine import encoding

Json = dict[str, Any]
Api = Literal["completions", "responses", "messages"]
"""The last part of the path of a model request."""

PROVIDERS: dict[str, str] = {"completions": "openai", "responses": "openai", "messages": "anthropic"}
"""The package whose client speaks each API."""
_SYSTEM_ROLES = ("system", "developer")


def items_of(body: Json) -> list[Json]:
    """The history in a request, without the instructions."""
    items = body.get("messages") or body.get("input") or body.get("prompt") or []
    if isinstance(items, str):
        return [{"role": "user", "content": items}]
    return [item for item in items if isinstance(item, dict) and item.get("role") not in _SYSTEM_ROLES]


def instructions_of(body: Json) -> str | None:
    first = (body.get("messages") or [{}])[0]
    given = first.get("content") if first.get("role") in _SYSTEM_ROLES else None
    return text_of(body.get("system") or body.get("instructions") or given) or None


def tool_names_in(body: Json) -> list[str]:
    """The tools that a request offers. Chat completions nest each name, as in `{"function": {"name": ...}}`."""
    tools = (tool.get("function") or tool.get("custom") or tool for tool in body.get("tools") or ())
    return [tool["name"] for tool in tools if "name" in tool]


def to_core(items: Iterable[Json]) -> Iterator[Message]:
    for item in items:
        role, content = item.get("role"), item.get("content")
        if item.get("type") == "function_call":
            yield Message("assistant", calls=(ToolUse(item["call_id"], item["name"], item["arguments"]),))
        elif item.get("type") == "function_call_output":
            yield Message("tool", text_of(item.get("output")), call_id=item["call_id"])
        elif role == "assistant":
            yield Message("assistant", text_of(_blocks(content, "text", "output_text")), tuple(_calls_in(item)))
        elif role == "user" and isinstance(content, list) and (results := _blocks(content, "tool_result")):
            yield from (Message("tool", text_of(each.get("content")), call_id=each["tool_use_id"]) for each in results)
            if rest := [block for block in content if block not in results]:
                yield Message("user", text_of(rest))
        elif role:
            speaker: Any = "system" if role in _SYSTEM_ROLES else item["role"]
            yield Message(speaker, text_of(content), call_id=item.get("tool_call_id"))


def newest_first(items: list[Json]) -> Iterator[Message]:
    for item in reversed(items):
        yield from reversed(list(to_core([item])))


def joined(messages: Iterable[Message]) -> list[Message]:
    """The Responses API has an item for each call. The other APIs need one message for all the calls of a response."""
    result: list[Message] = []
    for message in messages:
        if result and result[-1].role == message.role == "assistant":
            earlier = result.pop()
            message = Message("assistant", earlier.text + message.text, earlier.calls + message.calls)
        result.append(message)
    return result


def as_text(messages: Iterable[Message]) -> list[Json]:
    """What the user and the model said, in a form that all three APIs take."""
    return [{"role": each.role, "content": each.text} for each in messages if each.role != "tool" and each.text]


def from_core(messages: Iterable[Message], api: Api) -> Iterator[Json]:
    for message in messages:
        if message.calls or message.role == "tool":
            yield from _WRITERS[api](message)
        else:
            yield from as_text([message])


def _as_chat_message(message: Message) -> Iterator[Json]:
    if message.role == "tool":
        yield {"role": "tool", "tool_call_id": message.call_id, "content": message.text}
        return
    calls = [
        {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
        for call in message.calls
    ]
    yield {"role": "assistant", "content": message.text or None, "tool_calls": calls}


def _as_response_items(message: Message) -> Iterator[Json]:
    if message.role == "tool":
        yield {"type": "function_call_output", "call_id": message.call_id, "output": message.text}
    yield from as_text([message])
    for call in message.calls:
        yield {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments}


def _as_anthropic_message(message: Message) -> Iterator[Json]:
    """The API joins consecutive messages of one role, so the results of parallel calls may each have their own."""
    if message.role == "tool":
        result = {"type": "tool_result", "tool_use_id": message.call_id, "content": message.text}
        yield {"role": "user", "content": [result]}
        return
    blocks: list[Json] = [{"type": "text", "text": message.text}] if message.text.strip() else []
    for call in message.calls:
        blocks.append({"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments_as_object})
    yield {"role": "assistant", "content": blocks}


_WRITERS = {"completions": _as_chat_message, "responses": _as_response_items, "messages": _as_anthropic_message}


def _calls_in(message: Json) -> Iterator[ToolUse]:
    for call in message.get("tool_calls") or ():
        given = call.get("function") or call.get("custom") or {}
        yield ToolUse(call.get("id") or "", given.get("name") or "", given.get("arguments") or "{}")
    if isinstance(content := message.get("content"), list):
        for block in _blocks(content, "tool_use"):
            yield ToolUse(block["id"], block["name"], encoding.dumps(block.get("input") or {}))


def _blocks(content: Any, *types: str) -> Any:
    """The blocks of those types. Content that is not a list of blocks is returned as it is."""
    if not isinstance(content, list):
        return content
    return [block for block in content if isinstance(block, dict) and block.get("type") in types]


def text_of(content: Any) -> str:
    if isinstance(content, list):
        return "\n".join(map(text_of, content))
    if isinstance(content, dict):
        return text_of(content.get("text") or content.get("content") or f"[{content.get('type')}]")
    return "" if content is None else str(content)
