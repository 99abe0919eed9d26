"""Runs a hand-written loop: an async function that takes the opening messages and returns the answer."""

import inspect
from collections.abc import Awaitable, Callable
from typing import Any

from consigne.ai import amendments
from consigne.ai.conversation import Conversation
from consigne.ai.running import Adapter

Loop = Callable[..., Awaitable[Any]]


class PlainAdapter(Adapter):
    deps_option = "deps"

    def name_of(self, agent: Loop) -> str | None:
        return getattr(agent, "__name__", None)

    def description_of(self, agent: Loop) -> str | None:
        return inspect.getdoc(agent)

    def is_amendable(self, agent: Loop) -> bool:
        return False

    def output_of(self, result: Any) -> Any:
        return result

    async def run(self, conversation: Conversation, agent: Loop, prompt: Any, **options: Any) -> Any:
        # Providers differ in how they write tool calls, but all take these two roles with text.
        opening = await amendments.opening(conversation, prompt)
        messages = [{"role": m.role, "content": m.text} for m in opening if m.role != "tool" and m.text]
        return await agent(messages, **options)


ADAPTER = PlainAdapter()
