"""Gives a model the earlier turns of its chat, and keeps this turn for the later ones."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from pydantic import TypeAdapter, ValidationError

from consigne import Context, Turn
from consigne.ai.briefing import amendment_notice
from consigne.ai.messages import Message

if TYPE_CHECKING:
    from consigne.ai.conversation import Conversation

_FIRST_PAGE = 20
_SPARE_TURNS = 5
_MOST_GROWTH = 4
_RESULT_CHARACTERS = 8_000
_MESSAGES = TypeAdapter(list[Message])


async def earlier_messages(ctx: Context, tokens: int) -> list[Message]:
    """The latest whole turns that fit in `tokens`, oldest first."""
    if not (ctx.in_chat and tokens):
        return []
    newest_first: list[list[Message]] = []
    used, page_size, oldest = 0, _FIRST_PAGE, None
    while True:
        turns = await ctx.history(page_size, before=oldest)
        fitting = _latest_that_fit(turns, tokens - used)
        newest_first += fitting
        if len(fitting) < page_size:
            break
        used += sum(map(_size, fitting))
        oldest = turns[0]
        # The next page has as many turns as would fit at the average size so far, and a few spare. Its growth is
        # capped, because a run of very short turns would otherwise make it far too large.
        expected = (tokens - used) * len(newest_first) // used
        page_size = min(expected + _SPARE_TURNS, _MOST_GROWTH * len(newest_first))
    return [message for messages in reversed(newest_first) for message in messages]


def _latest_that_fit(turns: list[Turn], room: int) -> list[list[Message]]:
    """The messages of each turn, from the newest, up to the first turn that there is no room for."""
    fitting = []
    for turn in reversed(turns):
        messages = _transcript(turn)
        if not messages or _size(messages) > room:
            messages = _summary(turn)  # A turn that is too long with its calls may fit without them.
        if (room := room - _size(messages)) < 0:
            break
        fitting.append(messages)
    return fitting


async def keep(conversation: "Conversation", whole_history: Iterable[Message]) -> None:
    """Stores this turn's own messages for later turns. It does nothing unless the conversation is a turn of a chat.

    If the messages cannot be stored, later turns are given the turn's request and answer instead.
    """
    if conversation.is_chat_turn:
        own = _without_earlier_turns(conversation, [message for message in whole_history if message.role != "system"])
        kept = [_shortened(message) for message in _without_unpaired_calls(own)]
        if 0 < _size(kept) <= conversation.options.history_tokens:  # A longer one could never be given to the model.
            transcript = _MESSAGES.dump_python(kept, mode="json", exclude_defaults=True)
            await conversation.ctx.keep_transcript({"messages": transcript})


def _without_earlier_turns(conversation: "Conversation", whole: list[Message]) -> list[Message]:
    """The messages from the one that this turn answers. Empty if the agent has trimmed even that from its history."""
    earlier = conversation.history
    before, rest = whole[: len(earlier)], whole[len(earlier) :]
    request = Message("user", conversation.ctx.request)
    if rest and rest[0].role == "user" and [each.text for each in before] == [each.text for each in earlier]:
        return rest[rest.index(request) :] if request in rest else rest  # The agent may have put examples before it.
    starts = [index for index, message in enumerate(whole) if message == request]
    return whole[starts[-1] :] if starts else []


def _without_unpaired_calls(messages: list[Message]) -> Iterator[Message]:
    """Providers refuse a history that has a tool call without its result, or a result without its call."""
    paired = {call.id for each in messages for call in each.calls} & {each.call_id for each in messages}
    for message in messages:
        if message.calls:
            calls = tuple(call for call in message.calls if call.id in paired)
            if calls or message.text:
                yield replace(message, calls=calls)
        elif message.role != "tool" or message.call_id in paired:
            yield message


def _size(messages: list[Message]) -> int:
    return sum(message.tokens for message in messages)


def _shortened(message: Message) -> Message:
    if message.role != "tool" or len(message.text) <= _RESULT_CHARACTERS:
        return message
    return replace(message, text=f"{message.text[:_RESULT_CHARACTERS]}\n[The rest of this result was left out.]")


def _transcript(turn: Turn) -> list[Message] | None:
    """The messages that the turn's agent stored. None if it stored none, or used a format of its own."""
    try:
        messages = _MESSAGES.validate_python(turn.transcript["messages"]) if turn.outcome else None
    except (TypeError, KeyError, ValidationError):
        return None
    if messages and messages[-1].role != "assistant":  # It ended with an output tool.
        messages.append(Message("assistant", turn.answer or "Done."))
    return messages


def _summary(turn: Turn) -> list[Message]:
    """The turn without its tool calls: the message, any amendments, and the answer or why there is none."""
    files = "".join(f"\n[File: {file.name}]" for file in turn.files)
    ending = f"[This work did not finish: it is {turn.state.lower()}.{f' {turn.error}' if turn.error else ''}]"
    amendments = [Message("user", amendment_notice(text, ())) for text in turn.amendments]
    return [Message("user", turn.text + files), *amendments, Message("assistant", turn.answer or ending)]
