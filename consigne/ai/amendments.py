"""Amendments join the conversation as new messages.

The journal records the step at which the model was told of each one. A replay therefore tells it at the same step as
before, and every earlier request is read back. `step` is any number that grows with the conversation's requests.
"""

from collections.abc import Awaitable, Callable
from typing import TypeVar

from consigne.ai import model_requests, steps
from consigne.ai.briefing import amendment_notice
from consigne.ai.conversation import Conversation
from consigne.ai.messages import Message

T = TypeVar("T")


async def respond(
    conversation: Conversation, ask: Callable[[list[str]], Awaitable[T]], has_calls: Callable[[T], bool]
) -> T:
    """The model's next response, for an adapter whose only hook is around the request.

    `ask` adds the given user messages, and makes the request. If the model gives its final answer with an
    amendment still unheard, `ask` is called again, and must keep that answer in the history.
    """
    while True:
        response = await ask(await take_updates(conversation, conversation.requests))
        if has_calls(response):
            await check_response(conversation, conversation.requests)
            return response
        if not are_pending(conversation):
            return response


async def opening_messages(conversation: Conversation, prompt: str) -> list[Message]:
    """The chat's earlier turns, the prompt, and what else the model is told before its first request."""
    texts = [prompt, *await take_updates(conversation, 0)]
    return [*conversation.history, *(Message("user", text) for text in texts)]


async def take_updates(conversation: Conversation, step: int) -> list[str]:
    """The user messages to add before the next request: the briefing, and amendments that the model has not heard."""
    if conversation.last_step_updated == step:
        return []
    conversation.last_step_updated = step
    texts, conversation.briefing = [conversation.briefing] if conversation.briefing else [], ""
    is_new = are_pending(conversation) and not model_requests.next_is_recorded(conversation)
    count = await _amendment_count(conversation, f"before {step}", is_new)
    added = conversation.ctx.amendments[conversation.amendments_heard : count]
    conversation.amendments_heard = count
    return [*texts, *(amendment_notice(amendment.text, amendment.files) for amendment in added)]


async def check_response(conversation: Conversation, step: int) -> None:
    """Call it when a response has tool calls. If an amendment came while the model was answering, they are not made."""
    count = await _amendment_count(
        conversation, f"after {step}", are_pending(conversation) and conversation.response_is_new
    )
    conversation.response_is_outdated = count > conversation.amendments_heard


def are_pending(conversation: Conversation) -> bool:
    """Whether the model has yet to hear of an amendment. The conversation must not end until it has."""
    return conversation.hears_amendments and len(conversation.ctx.amendments) > conversation.amendments_heard


async def _amendment_count(conversation: Conversation, moment: str, is_new: bool) -> int:
    """How many amendments there were when the first run came to `moment`, such as "before 3".

    The journal holds the count only if it changed. `is_new` says that it has, and that no earlier run got this far.
    """
    ctx, name = conversation.ctx, f"amendments {conversation.id} {moment}"
    if not (is_new or steps.is_remembered(ctx, name)):
        return conversation.amendments_heard
    count: int = await ctx.remember(name, lambda: len(ctx.amendments))
    return count
