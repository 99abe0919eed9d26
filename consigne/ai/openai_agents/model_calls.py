"""Makes each model request of the OpenAI Agents SDK a journalled call."""

from collections.abc import AsyncIterator, Iterator, Mapping
from dataclasses import replace
from typing import Any

from agents import FunctionTool, Model, ModelResponse, ModelSettings
from agents import Usage as SdkUsage
from agents.usage import deserialize_usage, serialize_usage
from openai.types.responses import Response, ResponseCompletedEvent, ResponseOutputItem, ResponseUsage

from consigne import current_call
from consigne.ai import amendments, model_errors, model_requests
from consigne.ai.conversation import Conversation
from consigne.ai.messages import Message
from consigne.ai.model_requests import Ending, MessagesRequest, Reply
from consigne.ai.openai_agents import private
from consigne.ai.plain import wire
from consigne.ai.prices import ModelName, Usage
from consigne.ai.streaming import TextStream

_TERMINAL_EVENTS = ("response.completed", "response.incomplete", "response.failed")


class Insertions:
    """The messages that amendments have added to a run. The SDK's own history knows nothing of them."""

    def __init__(self) -> None:
        self._after: list[tuple[int, Any, list[Any]]] = []
        """For each insertion: the history's length and last item at the time, and the items to insert there."""

    def add(self, history: list[Any], items: list[Any]) -> None:
        if items:
            self._after.append((len(history), history[-1], items))

    def into(self, history: list[Any]) -> list[Any]:
        """A copy of the SDK's history, with each added message in its place."""
        merged = list(history)
        for length, last, items in reversed(self._after):
            if history[length - 1 : length] != [last]:  # A handoff's filter has rewritten the history.
                length = history.index(last) + 1 if last in history else min(1, len(history))
            merged[length:length] = items
        return merged


class JournalledModel(Model):
    def __init__(self, conversation: Conversation, model: Model, insertions: Insertions) -> None:
        self._conversation, self._model, self._insertions = conversation, model, insertions

    def get_default_model_settings(self) -> ModelSettings | None:
        return self._model.get_default_model_settings()

    async def get_response(self, system_instructions: str | None, input: Any, *args: Any, **options: Any) -> Any:
        conversation = self._conversation
        options |= zip(("model_settings", "tools", "output_schema", "handoffs", "tracing"), args, strict=False)
        history = [{"role": "user", "content": input}] if isinstance(input, str) else input
        answers: list[ModelResponse] = []

        async def ask(texts: list[str]) -> ModelResponse:
            superseded = answers[-1].to_input_items() if answers else []
            self._insertions.add(history, [*superseded, *({"role": "user", "content": text} for text in texts)])
            asked = _Request(conversation, self._model, system_instructions, self._insertions.into(history), options)
            stored = await model_requests.request(conversation, asked)
            answers.append(asked.response or _loaded(stored, conversation.options.renamed_tools))
            return answers[-1]

        return await amendments.respond(conversation, ask, lambda r: any(i.type == "function_call" for i in r.output))

    async def stream_response(self, *args: Any, **options: Any) -> AsyncIterator[Any]:
        """Only a nested run is streamed, as by `as_tool(on_stream=...)`. It gets each response whole."""
        response = await self.get_response(*args, **options)
        usage = private.construct_type(type_=ResponseUsage, value=_usage_as_json(response.usage))
        whole = Response.model_construct(
            id=response.response_id, output=response.output, usage=usage, status="completed"
        )
        yield ResponseCompletedEvent(type="response.completed", response=whole, sequence_number=0)


class _Request(MessagesRequest):
    def __init__(
        self, conversation: Conversation, model: Model, instructions: str | None, items: list[Any], options: Any
    ) -> None:
        self._conversation, self._model, self._items, self._options = conversation, model, items, options
        self.models = [name_of(model)]
        self.instructions = instructions
        self.max_output_tokens = options["model_settings"].max_tokens
        self._ending = Ending.COMPLETE
        self._usage: Usage | None = None
        self._reading_chat = False
        self.response: ModelResponse | None = None
        """Set if the request was really sent, which saves building the response again from the journal's JSON."""

    def messages(self) -> Iterator[Message]:
        return wire.newest_first(self._items)

    async def send(self) -> Reply:
        self._ending, self._usage = Ending.COMPLETE, None
        self._reading_chat = False
        model = private.reporting_chat_chunks(self._model, self._read_chunk)
        sources = self._conversation.ctx.contract.sources
        tools = [
            tool
            for tool in self._options["tools"]
            if isinstance(tool, FunctionTool) or model_requests.may_offer(tool.name, sources)
        ]
        options = {**self._options, "system_instructions": self.instructions, "input": self._items, "tools": tools}
        try:
            with private.provider_managed_retries_disabled(True):
                streams = self._conversation.options.stream
                response = await (self._stream(model, options) if streams else model.get_response(**options))
        except Exception as error:
            said = str(error)
            if self._ending is Ending.COMPLETE and "response.incomplete" in said:
                self._ending = Ending.TOKEN_LIMIT if "max_output_tokens" in said else Ending.INCOMPLETE
            if self._ending is Ending.COMPLETE:
                raise model_errors.client_failure(self.models[0].name, error) from error
            response = None
        if response is None:
            return Reply(None, Ending.MISSING if self._ending is Ending.COMPLETE else self._ending, self._usage)
        self.response = response
        stored: dict[str, Any] = {
            "output": [item.model_dump(mode="json", exclude_unset=True, warnings=False) for item in response.output],
            "usage": serialize_usage(response.usage),
            "id": response.response_id,
        }
        reply = Reply(stored, self._ending, usage_of(response.usage))
        for message in () if reply.usage else wire.to_core(stored["output"]):
            reply.output += message.text + "".join(call.arguments for call in message.calls)
        return reply

    def _read_chunk(self, chunk: Any) -> None:
        """Takes the ending and the usage from a chat completion. A stream is unfinished until it gives a reason."""
        if not self._reading_chat and self._conversation.options.stream:
            self._reading_chat, self._ending = True, Ending.MISSING
        if chunk.choices and (reason := chunk.choices[0].finish_reason):
            self._ending = Ending.of(reason)
        if used := getattr(chunk, "usage", None):
            self._usage = Usage(used.prompt_tokens or 0, used.completion_tokens or 0)

    def _read_last_event(self, event: Any) -> Response:
        final: Response = event.response
        self._usage = usage_of(final.usage) or self._usage
        if event.type == "response.incomplete":
            ending = Ending.of(getattr(final.incomplete_details, "reason", None) or "incomplete")
            self._ending = Ending.INCOMPLETE if ending is Ending.COMPLETE else ending
        return final

    async def _stream(self, model: Model, options: dict[str, Any]) -> ModelResponse | None:
        if options["model_settings"].include_usage is None:  # By default, only OpenAI's server is asked for usage.
            options["model_settings"] = replace(options["model_settings"], include_usage=True)
        final: Response | None = None
        with TextStream(current_call()) as stream:
            async for event in model.stream_response(**options):
                if event.type == "response.output_text.delta":
                    stream.add(event.delta)
                elif event.type in _TERMINAL_EVENTS:
                    final = self._read_last_event(event)
        if final is None:
            return None
        usage = deserialize_usage({"requests": 1, **(final.usage.model_dump(warnings=False) if final.usage else {})})
        return ModelResponse(final.output, usage, final.id)


def name_of(model: Model) -> ModelName:
    url = private.url_of(model)
    return ModelName(str(getattr(model, "model", type(model).__name__)), url and "openai", url)


def _usage_as_json(used: SdkUsage) -> dict[str, Any]:
    details = {"input_tokens_details": used.input_tokens_details, "output_tokens_details": used.output_tokens_details}
    return serialize_usage(used) | {name: given.model_dump() for name, given in details.items()}


def usage_of(used: Any) -> Usage | None:
    if not (used and used.total_tokens):
        return None
    return Usage(used.input_tokens, used.output_tokens, getattr(used.input_tokens_details, "cached_tokens", 0) or 0)


def _loaded(stored: dict[str, Any], renamed: Mapping[str, str]) -> ModelResponse:
    """A recorded response may use a tool's former name."""
    for item in stored["output"]:
        if item["type"] == "function_call":
            item["name"] = renamed.get(item["name"], item["name"])
    output: Any = [private.construct_type(type_=ResponseOutputItem, value=item) for item in stored["output"]]
    usage: SdkUsage = deserialize_usage(stored["usage"])
    return ModelResponse(output, usage, stored["id"])
