"""Makes each model request of a LangChain agent a journalled call."""

from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Annotated, Any, NotRequired
from uuid import UUID

from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, ModelResponse
from langchain.agents.middleware.types import PrivateStateAttr
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, LLMResult
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import ensure_config, merge_configs, var_child_runnable_config

from consigne import current_call
from consigne.ai import amendments, model_errors, model_requests
from consigne.ai.conversation import Conversation
from consigne.ai.langgraph import messages, private, values
from consigne.ai.langgraph.passes import Pass, current_pass
from consigne.ai.messages import Message
from consigne.ai.model_requests import Ending, MessagesRequest, Reply
from consigne.ai.prices import ModelName, Usage
from consigne.ai.streaming import TextStream
from consigne.engine import encoding

MIDDLEWARE_KEY = "consigne_middleware"
"""A key of the state that is never written. It shows that an agent has the middleware."""
_STREAMS_ALWAYS_END_WITH_A_REASON = ("openai", "azure", "anthropic")

_Handler = Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]


def middleware() -> AgentMiddleware[Any, Any]:
    """For `create_agent(middleware=[...])`, where it goes last. Outside a task it does nothing."""
    return _Durability()


class _State(AgentState[Any]):
    consigne_middleware: NotRequired[Annotated[None, PrivateStateAttr]]


class _Durability(AgentMiddleware[Any, Any]):
    state_schema = _State

    def wrap_model_call(self, request: ModelRequest[Any], handler: Any) -> Any:
        return handler(request)

    async def awrap_model_call(self, request: ModelRequest[Any], handler: _Handler) -> ModelResponse[Any]:
        if (here := current_pass.get()) is None:
            return await handler(request)
        conversation = conversation_of(here, ensure_config(), request.messages)
        added: list[Any] = []

        async def ask(texts: list[str]) -> ModelResponse[Any]:
            added.extend(map(HumanMessage, texts))
            asked = request.override(messages=[*request.messages, *added]) if added else request
            stored = await model_requests.request(conversation, _Request(conversation, asked, handler))
            response = ModelResponse(**values.load(stored))
            renamed = conversation.options.renamed_tools  # A recorded response may use a tool's former name.
            for call in getattr(response.result[0], "tool_calls", ()) if renamed else ():
                call["name"] = renamed.get(call["name"], call["name"])
            added.extend(response.result)
            return response

        def has_calls(response: ModelResponse[Any]) -> bool:
            return bool(getattr(response.result[-1], "tool_calls", None))

        response = await amendments.respond(conversation, ask, has_calls)
        return ModelResponse(added, response.structured_response)


def conversation_of(here: Pass, config: RunnableConfig, sent: Sequence[BaseMessage] = ()) -> Conversation:
    """An agent inside a graph has a conversation of its own, known by its place in the graph and what it was asked."""
    namespace = config["configurable"].get("checkpoint_ns", "").rpartition("|")[0]
    agents, whole = (here.parent or here).agents, here.conversation
    if namespace and sent and namespace not in agents:
        path = [part.partition(":")[0] for part in namespace.split("|")]
        id = encoding.fingerprint(whole.id, path, str(sent[-1].text))
        agents[namespace] = replace(whole, id=id, requests=0, last_step_updated=None, instructions=None)
    return agents.get(namespace, whole)


class _ObservedRequest(MessagesRequest):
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
        self._asked: dict[UUID, _ObservedRequest] = {}
        self._streamed: set[UUID] = set()
        self.replies: list[Reply] = []

    def added_to(self, config: RunnableConfig) -> RunnableConfig:
        model_requests.usage_is_recorded.set(True)
        return merge_configs(config, {"callbacks": [self]})

    def on_chat_model_start(
        self, serialized: Any, messages: list[list[BaseMessage]], *, run_id: UUID, metadata: Any = None, **_: Any
    ) -> None:
        self._asked[run_id] = _ObservedRequest(_model_name(metadata or {}), messages[0])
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


class _Request(_ObservedRequest):
    def __init__(self, conversation: Conversation, request: ModelRequest[Any], handler: _Handler) -> None:
        described = private.description_of(request.model)
        super().__init__(_model_name(described), request.messages)
        self._conversation, self._request, self._handler = conversation, request, handler
        self.max_output_tokens = described.get("ls_max_tokens")
        self.instructions = request.system_prompt

    async def send(self) -> Reply:
        current_pass.set(None)
        request, observer = self._request, Observer(self._conversation, records_usage=False)
        var_child_runnable_config.set(observer.added_to(ensure_config()))
        model, settings = request.model, dict(request.model_settings)
        if self._conversation.options.stream and not request.model.disable_streaming:
            settings["stream"] = True
            if getattr(model, "stream_usage", False) is None:  # ChatOpenAI asks only OpenAI's own server for it.
                model = model.model_copy(update={"stream_usage": True})
        tools = list(_allowed(request.tools, self._conversation.ctx.contract.sources))
        try:
            response = await self._handler(request.override(model=model, model_settings=settings, tools=tools))
        except Exception as error:
            if observer.replies and observer.replies[-1].ending is not Ending.COMPLETE:
                return observer.replies[-1]  # The error is only that half an answer cannot be parsed.
            for reply in observer.replies:
                model_requests.record_usage(self._conversation, self, reply)
            raise model_errors.client_failure(self.models[0].name, error) from error
        reply = observer.replies.pop() if observer.replies else Reply(None, usage=Usage())
        for earlier in observer.replies:  # Middleware after ours has asked more than once.
            model_requests.record_usage(self._conversation, self, earlier)
        reply.result = values.dump({"result": response.result, "structured_response": response.structured_response})
        return reply


def _allowed(tools: Iterable[Any], sources: Sequence[str] | None) -> Iterator[Any]:
    for tool in tools:
        kind = tool.get("type") if isinstance(tool, dict) else None
        if kind is None or model_requests.may_offer(kind, sources):
            yield tool


def _model_name(described: Any) -> ModelName:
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
