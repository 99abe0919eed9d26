"""Gives a hand-written loop the earlier turns of its chat, with their tool calls.

Each API writes tool calls in its own way, and which API a loop uses is not known until it sends a request. So the loop
is given the turns as text, which every API takes, and the calls are put back into each request that starts with
that text.
"""

from contextvars import ContextVar

from consigne.ai.conversation import Conversation
from consigne.ai.messages import Message
from consigne.ai.plain import wire


class ChatTurn:
    def __init__(self, conversation: Conversation, opening: list[Message]) -> None:
        self.conversation = conversation
        self._history_length = len(wire.as_text(conversation.history))
        self._opening = wire.as_text(opening[: len(conversation.history) + 1])
        """The history as text, and the message that this turn answers."""
        self._latest: list[wire.Json] = []

    def note_request(self, items: list[wire.Json]) -> bool:
        """Returns whether a request with these messages continues the chat. A loop may also ask about other things."""
        if continues := items[: len(self._opening)] == self._opening:
            self._latest = items
        return continues

    def with_earlier_calls(self, body: wire.Json, api: wire.Api) -> wire.Json | None:
        """The body of a request that continues the chat, with the whole history. None if the text is all of it."""
        history = self.conversation.history
        if not any(message.calls for message in history):
            return None
        key = "input" if api == "responses" else "messages"
        items, start = body[key], body[key].index(self._opening[0])
        end = start + self._history_length
        if items[start:end] != self._opening[:-1]:  # The loop has put instructions between the turns.
            return None
        return body | {key: [*items[:start], *wire.from_core(history, api), *items[end:]]}

    @property
    def own_messages(self) -> list[Message]:
        """This turn's messages up to its latest request."""
        return wire.joined(wire.to_core(self._latest[self._history_length :]))


current_turn: ContextVar[ChatTurn | None] = ContextVar("consigne_plain_chat_turn", default=None)
