"""Reads and writes the messages of chat completions, OpenAI's Responses API and Anthropic's Messages API."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from consigne.ai.messages import Message, ToolUse
from consigne.ai.model_requests import Ending
from consigne.ai.prices import Usage
from consigne.engine import encoding

Json = dict[str, Any]
Api = Literal["completions", "responses", "messages"]
"""The last part of the path of a model request."""

PROVIDERS: dict[str, str] = {"completions": "openai", "responses": "openai", "messages": "anthropic"}
"""The package whose client speaks each API."""
_SYSTEM_ROLES = ("system", "developer")
_TRANSIENT_ERRORS = ("overloaded_error", "api_error", "rate_limit_error", "server_error", "rate_limit_exceeded")


def items_of(body: Json) -> list[Json]:
    """The history in a request, without the instructions."""
    items = body.get("messages") or body.get("input") or body.get("prompt") or []
    if isinstance(items, str):
        return [{"role": "user", "content": items}]
    return [item for item in items if isinstance(item, dict) and item.get("role") not in _SYSTEM_ROLES]


def instructions_of(body: Json) -> str | None:
    first = (body.get("messages") or [{}])[0]
    given = first.get("content") if first.get("role") in _SYSTEM_ROLES else None
    return _text_of(body.get("system") or body.get("instructions") or given) or None


def to_core(items: Iterable[Json]) -> Iterator[Message]:
    for item in items:
        role, content = item.get("role"), item.get("content")
        if item.get("type") == "function_call":
            yield Message("assistant", calls=(ToolUse(item["call_id"], item["name"], item["arguments"]),))
        elif item.get("type") == "function_call_output":
            yield Message("tool", _text_of(item.get("output")), call_id=item["call_id"])
        elif role == "assistant":
            yield Message("assistant", _text_of(_blocks(content, "text", "output_text")), tuple(_calls_in(item)))
        elif role == "user" and isinstance(content, list) and (results := _blocks(content, "tool_result")):
            yield from (Message("tool", _text_of(each.get("content")), call_id=each["tool_use_id"]) for each in results)
            if rest := [block for block in content if block not in results]:
                yield Message("user", _text_of(rest))
        elif role:
            speaker: Any = "system" if role in _SYSTEM_ROLES else item["role"]
            yield Message(speaker, _text_of(content), call_id=item.get("tool_call_id"))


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


def rename_tools(part: Any, present_names: Mapping[str, str]) -> None:
    """Changes the names of the tools that a response, or the events of a stream, call."""
    if isinstance(part, list):
        for each in part:
            rename_tools(each, present_names)
    elif isinstance(part, dict):
        is_call = part.get("type") in ("tool_use", "function_call", "response.function_call_arguments.done")
        if isinstance(call := part if is_call else part.get("function"), dict):
            if call.get("name") in present_names:
                call["name"] = present_names[call["name"]]
        else:
            rename_tools(list(part.values()), present_names)


def _text_of(content: Any) -> str:
    if isinstance(content, list):
        return "\n".join(map(_text_of, content))
    if isinstance(content, dict):
        return _text_of(content.get("text") or content.get("content") or f"[{content.get('type')}]")
    return "" if content is None else str(content)


@dataclass
class ResponseReader:
    """What a response has said so far. `take` is given a whole response, or each event of a stream."""

    model: str | None = None
    finish_reason: str | None = None
    error: Any = None
    counts: Json = field(default_factory=dict)
    written: list[str] = field(default_factory=list)

    def take(self, event: Json) -> str:
        """Returns the text that the event adds to the answer."""
        whole = next((event[key] for key in ("response", "message") if isinstance(event.get(key), dict)), event)
        delta = event["delta"] if isinstance(event.get("delta"), dict) else {}
        choice = (event.get("choices") or [{}])[0]
        self.model = whole.get("model") or self.model
        self.error = whole.get("error") or (event if event.get("type") == "error" else self.error)
        self.counts |= {name: count for name, count in (whole.get("usage") or {}).items() if count}
        reason = choice.get("finish_reason") or delta.get("stop_reason") or whole.get("stop_reason")
        if whole.get("status") in ("completed", "incomplete"):
            reason = (whole.get("incomplete_details") or {}).get("reason") or whole["status"]
        self.finish_reason = reason or self.finish_reason
        place = text_place(event)
        text = place[0][place[1]] if place else _whole_text(event, choice)
        calls = (choice.get("delta") or choice.get("message") or {}).get("tool_calls")
        self.written.append(text or (encoding.dumps(calls) if calls else ""))
        return text

    @property
    def error_is_transient(self) -> bool:
        return isinstance(self.error, dict) and any(self.error.get(k) in _TRANSIENT_ERRORS for k in ("type", "code"))

    def ending(self, streamed: bool) -> Ending:
        return Ending.of(self.finish_reason) if self.finish_reason or streamed else Ending.COMPLETE

    @property
    def usage(self) -> Usage | None:
        counts = self.counts
        given = counts.get("prompt_tokens") or counts.get("input_tokens") or 0
        written = counts.get("completion_tokens") or counts.get("output_tokens") or 0
        details = counts.get("prompt_tokens_details") or counts.get("input_tokens_details") or {}
        # Anthropic counts cached input apart from the rest; OpenAI counts it as part of it.
        read, stored = counts.get("cache_read_input_tokens", 0), counts.get("cache_creation_input_tokens", 0)
        usage = Usage(given + read + stored, written, read or details.get("cached_tokens") or 0, stored)
        return usage if usage.tokens else None


def text_place(event: Json) -> tuple[Json, str] | None:
    """If the event of a stream is a piece of the answer's text, the object and the key that hold it."""
    match event:
        case {"choices": [{"delta": {"content": str()} as delta}]}:
            return delta, "content"
        case {"type": "response.output_text.delta"}:
            return event, "delta"
        case {"delta": {"type": "text_delta"} as delta}:
            return delta, "text"
    return None


def _whole_text(response: Json, choice: Json) -> str:
    if message := choice.get("message"):
        return _text_of(message.get("content"))
    blocks = [block for item in response.get("output") or [response] for block in item.get("content") or ()]
    return "".join(block["text"] for block in blocks if block.get("type") in ("text", "output_text"))


def merged(events: list[tuple[str | None, Any]]) -> list[tuple[str | None, Any]]:
    """Joins each run of events that differ only in their text, so that the journal stores the text and little else."""
    kept: list[tuple[str | None, Any]] = []
    runs: list[tuple[Json, str, list[str]]] = []
    shape = None
    for name, event in events:
        if not (place := text_place(event) if isinstance(event, dict) else None):
            kept.append((name, event))
            shape = None
            continue
        holder, key = place
        text, holder[key] = holder[key], ""
        own = {field: value for field, value in event.items() if field not in ("sequence_number", "obfuscation")}
        if own != shape:
            kept.append((name, event))
            runs.append((holder, key, []))
            only_text = holder is event or holder.keys() <= {"role", "content", "type", "text"}
            shape = own if only_text and not (event.get("choices") or [event])[0].get("logprobs") else None
        runs[-1][2].append(text)
    for holder, key, pieces in runs:
        holder[key] = "".join(pieces)
    return kept
