"""Gives a conversation one trace of the SDK across its replays, in which no span and no usage appears twice."""

from dataclasses import replace
from typing import Any

from agents import RunConfig

from consigne.ai import steps
from consigne.ai.conversation import Conversation, current
from consigne.ai.openai_agents import private
from consigne.models import ids


def install() -> None:
    private.skip_export(when=_was_exported_by_an_earlier_run)


def configured(config: RunConfig, conversation: Conversation) -> RunConfig:
    config = replace(config, trace_id=config.trace_id or _trace_id(conversation))
    if not conversation.ctx.replaying:
        return config
    # These two kinds of span would add up the usage of recorded responses. A new request's span has its own.
    return replace(config, tracing={**(config.tracing or {}), "include_task_and_turn_spans": False})


def _trace_id(conversation: Conversation) -> str:
    return f"trace_{ids.digest(conversation.ctx.task_id + conversation.id)}"


def _was_exported_by_an_earlier_run(trace_or_span: Any) -> bool:
    conversation = current.get(None)
    if not (conversation and steps.is_replayed_code(conversation.ctx) and conversation.ctx.replaying):
        return False
    # A trace that the agent's own code starts has a new id each time, and the spans of new work will need it.
    return hasattr(trace_or_span, "span_id") or trace_or_span.trace_id == _trace_id(conversation)
