"""Makes each model request of a LangChain agent a journalled call."""

from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Annotated, Any, NotRequired

from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, ModelResponse
from langchain.agents.middleware.types import PrivateStateAttr
from langchain_core.messages import BaseMessage, HumanMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import ensure_config, var_child_runnable_config

from consigne.ai import amendments, model_errors, model_requests
from consigne.ai.conversation import Conversation
from consigne.ai.langgraph import private, values
from consigne.ai.langgraph.observer import ObservedRequest, Observer, model_name
from consigne.ai.langgraph.passes import Pass, current_pass
from consigne.ai.model_requests import Ending, Reply
from consigne.ai.prices import Usage
from consigne.engine import encoding

MIDDLEWARE_KEY = "consigne_middleware"
"""A key of the state that is never written. It shows that an agent has the middleware."""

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
        conversation.known_tools.update(tool.name for tool in request.tools if not isinstance(tool, dict))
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


class _Request(ObservedRequest):
    def __init__(self, conversation: Conversation, request: ModelRequest[Any], handler: _Handler) -> None:
        described = private.description_of(request.model)
        super().__init__(model_name(described), request.messages)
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
            if getattr(model, "stream_usage", False) is None:  # By default, only OpenAI's server is asked for usage.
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
