"""Amendments join the conversation as new messages.

Around each model request the journal records how many amendments there were. A replay therefore tells the model of
each one at the same turn as before, and every earlier request is read back.
"""

from typing import Any

from pydantic_ai import RunContext

from consigne.ai.briefing import amendment_notice
from consigne.ai.conversation import Conversation


async def tell(conversation: Conversation, run: RunContext[Any]) -> None:
    """Queues for the next request the briefing and the amendments that the model has not had."""
    if conversation.told_after == run.run_step:
        return
    conversation.told_after = run.run_step
    if conversation.briefing:
        run.enqueue(conversation.briefing)
        conversation.briefing = ""
    count = await _count(conversation, f"before {run.run_step}")
    for amendment in conversation.ctx.amendments[conversation.amendments_told : count]:
        run.enqueue(amendment_notice(amendment.text, amendment.files))
    conversation.amendments_told = count


async def check_response(conversation: Conversation, run: RunContext[Any]) -> None:
    """Notes an amendment that came while the model was answering, so that the calls it chose are not made."""
    conversation.outdated = await _count(conversation, f"after {run.run_step}") > conversation.amendments_told


async def reopen(conversation: Conversation, run: RunContext[Any]) -> None:
    """Keeps the conversation from ending before the model has had every amendment."""
    if len(conversation.ctx.amendments) > conversation.amendments_told:
        await tell(conversation, run)


async def _count(conversation: Conversation, moment: str) -> int:
    ctx = conversation.ctx
    count: int = await ctx.remember(f"amendments {conversation.id} {moment}", lambda: len(ctx.amendments))
    return count
