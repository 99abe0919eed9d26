"""Runs a hand-written loop: an async function that takes the opening messages and returns the answer."""

import inspect
from collections.abc import Awaitable, Callable
from typing import Any

from consigne.ai import amendments, history
from consigne.ai.conversation import Conversation
from consigne.ai.messages import Message
from consigne.ai.plain import wire
from consigne.ai.plain.chat import ChatTurn, current_turn
from consigne.ai.running import Adapter

Loop = Callable[..., Awaitable[Any]]


class PlainAdapter(Adapter):
    deps_option = "deps"
    io_advice = (
        "Call a tool with `await consigne.ai.call_tool(tool, arguments)`, and give a model's client "
        "`http_client=consigne.ai.http_client()`."
    )

    def name_of(self, agent: Loop) -> str | None:
        return getattr(agent, "__name__", None)

    def description_of(self, agent: Loop) -> str | None:
        return inspect.getdoc(agent)

    def is_amendable(self, agent: Loop) -> bool:
        return False

    def output_of(self, result: Any) -> Any:
        return result

    async def run(self, conversation: Conversation, agent: Loop, prompt: Any, **options: Any) -> Any:
        opening = await amendments.opening_messages(conversation, prompt)
        turn = ChatTurn(conversation, opening) if conversation.is_chat_turn else None
        token = current_turn.set(turn)
        try:
            output = await agent(wire.as_text(opening), **options)
        finally:
            current_turn.reset(token)
        if turn and (messages := turn.own_messages):
            answer = [Message("assistant", output)] if output and isinstance(output, str) else []
            await history.keep(conversation, [*conversation.history, *messages, *answer])
        return output


ADAPTER = PlainAdapter()
