"""Gives a model the earlier turns of its chat, and keeps this turn for the later ones."""

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

from pydantic import TypeAdapter, ValidationError

from consigne import Context, Turn
from consigne.ai.briefing import amendment_notice
from consigne.ai.messages import Message

if TYPE_CHECKING:
    from consigne.ai.conversation import Conversation

_FIRST_PAGE = 20
_RESULT_CHARACTERS = 8_000
_MESSAGES = TypeAdapter(list[Message])


async def earlier_messages(ctx: Context, tokens: int) -> list[Message]:
    """The latest whole turns that fit in so many tokens, oldest first."""
    last = _FIRST_PAGE
    while ctx.in_chat and tokens:
        turns, room = await ctx.history(last), tokens
        fitting: list[list[Message]] = []
        for turn in reversed(turns):
            forms = (_transcript(turn), _summary(turn))  # A turn that is too long with its calls may fit without.
            if (messages := next((form for form in forms if form and _size(form) <= room), None)) is None:
                break
            fitting.append(messages)
            room -= _size(messages)
        if len(fitting) < last:
            return [message for messages in reversed(fitting) for message in messages]
        last *= 4
    return []


async def keep(conversation: "Conversation", messages: Iterable[Message]) -> None:
    """Stores this turn's own messages for later turns. It does nothing unless the conversation is a turn of a chat."""
    if conversation.is_chat_turn:
        kept = [_shortened(message) for message in messages if message.role != "system"]
        transcript = _MESSAGES.dump_python(kept, mode="json", exclude_defaults=True)
        if _size(kept) <= conversation.options.history_tokens:  # A longer one could never be given to the model.
            await conversation.ctx.keep_transcript({"messages": transcript})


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
    files = "".join(f"\n[File: {file.name}]" for file in turn.files)
    ending = f"[This work did not finish: it is {turn.state.lower()}.{f' {turn.error}' if turn.error else ''}]"
    amendments = [Message("user", amendment_notice(text, ())) for text in turn.amendments]
    return [Message("user", turn.text + files), *amendments, Message("assistant", turn.answer or ending)]
