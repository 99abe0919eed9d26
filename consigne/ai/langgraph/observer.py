"""Watches the chat models that run inside a call, to stream their text and count their usage."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, LLMResult
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import merge_configs

from consigne import current_call
from consigne.ai import model_requests
from consigne.ai.conversation import Conversation
from consigne.ai.langgraph import messages
from consigne.ai.messages import Message
from consigne.ai.model_requests import Ending, MessagesRequest, Reply
from consigne.ai.prices import ModelName, Usage
from consigne.ai.streaming import TextStream
from consigne.engine import encoding

_STREAMS_ALWAYS_END_WITH_A_REASON = ("openai", "azure", "anthropic")


class ObservedRequest(MessagesRequest):
    """A request that a node or a tool sent by itself. It is described only so that its usage can be estimated."""

    def __init__(self, model: ModelName, sent: Sequence[BaseMessage]) -> None:
        self.models, self._sent = [model], sent

    def messages(self) -> Iterator[Message]:
        return messages.to_core(reversed(self._sent))

    async def send(self) -> Reply:
        raise NotImplementedError("LangChain has sent it already.")


class Observer(BaseCallbackHandler):
    """Inside a call, streams the text of each chat model that runs, and keeps its response."""

    run_inline = raise_error = ignore_chain = True

    def __init__(self, conversation: Conversation, *, records_usage: bool) -> None:
        self._conversation, self._records_usage = conversation, records_usage
        self._call = current_call()
        self._texts: dict[UUID, TextStream] = {}
        self._asked: dict[UUID, ObservedRequest] = {}
        self._streamed: set[UUID] = set()
        self.replies: list[Reply] = []

    def added_to(self, config: RunnableConfig) -> RunnableConfig:
        model_requests.usage_is_recorded.set(True)
        return merge_configs(config, {"callbacks": [self]})

    def on_chat_model_start(
        self, serialized: Any, messages: list[list[BaseMessage]], *, run_id: UUID, metadata: Any = None, **_: Any
    ) -> None:
        self._asked[run_id] = ObservedRequest(model_name(metadata or {}), messages[0])
        self._texts[run_id] = TextStream(self._call)

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, run_id: UUID, **_: Any) -> None:
        self._streamed.add(run_id)
        if self._conversation.options.stream and isinstance(chunk, ChatGenerationChunk):
            self._texts[run_id].add(chunk.text)

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        self._close_text(run_id)
        asked, generation = self._asked.pop(run_id, None), response.generations[0][0]
        if asked and isinstance(generation, ChatGeneration) and isinstance(generation.message, AIMessage):
            streamed = run_id in self._streamed
            self.replies.append(reply := _reply(generation.message, asked.models[0], streamed))
            if self._conversation.options.stream and not streamed and generation.text:
                self._call.stream(str(generation.text))
            if self._records_usage:
                model_requests.record_usage(self._conversation, asked, reply)

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        self._close_text(run_id)

    def _close_text(self, run_id: UUID) -> None:
        if text := self._texts.pop(run_id, None):
            text.close()


def model_name(described: Any) -> ModelName:
    return ModelName(described.get("ls_model_name") or "the model", described.get("ls_provider"))


def _reply(message: AIMessage, model: ModelName, streamed: bool) -> Reply:
    about = message.response_metadata
    reason = about.get("finish_reason") or about.get("stop_reason")
    reason = reason or (about.get("incomplete_details") or {}).get("reason") or about.get("status")
    must_say = streamed and model.provider in _STREAMS_ALWAYS_END_WITH_A_REASON
    reply = Reply(None, Ending.of(str(reason or "")) if reason or must_say else Ending.COMPLETE)
    reply.model = replace(model, name=about.get("model_name") or model.name)
    if (used := message.usage_metadata) and used["total_tokens"]:
        cache = used.get("input_token_details") or {}
        cached = cache.get("cache_read") or 0, cache.get("cache_creation") or 0
        reply.usage = Usage(used["input_tokens"], used["output_tokens"], *cached)
    else:
        reply.output = str(message.text) + "".join(encoding.dumps(call["args"]) for call in message.tool_calls)
    return reply
