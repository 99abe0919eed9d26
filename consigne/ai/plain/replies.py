"""Reads a provider's reply, whole or as a stream of events, in any of the three APIs that `wire` knows."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from consigne.ai.model_requests import Ending
from consigne.ai.plain.wire import Json, text_of
from consigne.ai.prices import Usage
from consigne.engine import encoding

_TRANSIENT_ERRORS = ("overloaded_error", "api_error", "rate_limit_error", "server_error", "rate_limit_exceeded")


@dataclass
class ReplyReader:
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
        place = _text_place(event)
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


def _text_place(event: Json) -> tuple[Json, str] | None:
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
        return text_of(message.get("content"))
    blocks = [block for item in response.get("output") or [response] for block in item.get("content") or ()]
    return "".join(block["text"] for block in blocks if block.get("type") in ("text", "output_text"))


def merge_text_events(events: list[tuple[str | None, Any]]) -> list[tuple[str | None, Any]]:
    """Joins each run of events that differ only in their text, so that the journal stores the text and little else."""
    kept: list[tuple[str | None, Any]] = []
    runs: list[tuple[Json, str, list[str]]] = []
    shape = None
    for name, event in events:
        if not (place := _text_place(event) if isinstance(event, dict) else None):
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
