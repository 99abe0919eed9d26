"""An HTTP client for the `openai` and `anthropic` packages that makes their model requests durable."""

from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, cast

import httpx2
from pydantic_core import from_json

from consigne import current_call
from consigne.ai import model_errors, model_requests, prices, steps
from consigne.ai.conversation import Conversation
from consigne.ai.messages import Message
from consigne.ai.model_errors import ModelFailed
from consigne.ai.model_requests import MessagesRequest, Reply
from consigne.ai.plain import client_errors, replies, wire
from consigne.ai.plain.chat import ChatTurn, current_turn
from consigne.ai.plain.request_ids import RequestIds
from consigne.ai.plain.tool_calls import conversation_here
from consigne.ai.prices import ModelName
from consigne.ai.streaming import TextStream
from consigne.engine import encoding
from consigne.engine.sdk.current_call import running_call

_ERROR_CHARACTERS = 2_000
_KEPT_HEADERS = ("content-type", "x-request-id", "request-id")


def http_client(**options: Any) -> httpx2.AsyncClient:
    """For `AsyncOpenAI(http_client=...)` and `AsyncAnthropic(http_client=...)`. `options` go to `AsyncClient`.

    In agent code, each model request is a journalled call. In a tool, its usage is recorded. Elsewhere it is just sent.
    """
    prices.load_list()
    limits = httpx2.Limits(max_connections=1000, max_keepalive_connections=100)
    return _Client(**{"follow_redirects": True, "limits": limits, **options})


class _Client(httpx2.AsyncClient):
    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        conversation = conversation_here()
        api = request.url.path.rpartition("/")[2]
        provider = wire.PROVIDERS.get(api) if request.method == "POST" else None
        if conversation is None or provider is None or model_requests.usage_is_recorded.get():
            return await super().send(request, **options)
        asked = _Request(self, request, options, cast(wire.Api, api))
        if "model" not in asked.body:
            return await super().send(request, **options)  # Such as adding a message to a thread, which is an effect.
        try:
            if steps.is_replayed_code(conversation.ctx):
                conversation.known_tools.update(wire.tool_names_in(asked.body))
                stored = await model_requests.request(asked.own_conversation(conversation), asked)
                if renamed := conversation.options.renamed_tools:  # A recorded response may use a tool's former name.
                    replies.rename_tools(stored, renamed)
                return _response(request, stored)
            if running_call.get() is None:
                return await super().send(request, **options)
            reply = await asked.send()
            model_requests.record_usage(conversation, asked, reply)
            return _response(request, reply.result)
        except ModelFailed as failed:
            if failed.status and not failed.step_id:  # Inside a tool, the client does the retrying.
                headers = {} if failed.retry_after is None else {"retry-after": f"{failed.retry_after:g}"}
                return httpx2.Response(failed.status, headers=headers, text=failed.detail, request=request)
            raise client_errors.for_client(provider, request, failed) from failed

    async def send_unrecorded(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        return await super().send(request, **{**options, "stream": True})


class _Request(MessagesRequest):
    def __init__(self, client: _Client, request: httpx2.Request, options: dict[str, Any], api: wire.Api) -> None:
        self._client, self._request, self._options, self._api = client, request, options, api
        self._chat_turn: ChatTurn | None = None
        self.body = body = from_json(request.content)
        self._items = wire.items_of(body)
        self._streams_text = False
        self._sources: Sequence[str] | None = None
        url = request.url
        address = f"{url.scheme}://{url.netloc.decode()}{url.path}"
        self.models = [ModelName(str(body.get("model")), wire.PROVIDERS[api], address)]
        self.instructions = wire.instructions_of(body)
        limits = (body.get(name) for name in ("max_tokens", "max_completion_tokens", "max_output_tokens"))
        self.max_output_tokens = next(filter(None, limits), None)

    def own_conversation(self, conversation: Conversation) -> Conversation:
        """A conversation of this one request, whose id is a digest of its messages. A replay finds it by that id.

        The model and the instructions are not part of the id, so a deployment may change them.
        """
        self._streams_text, self._sources = conversation.options.stream, conversation.ctx.contract.sources
        if (turn := current_turn.get()) and turn.conversation is conversation and turn.note_request(self._items):
            self._chat_turn = turn
        id = steps.instance_for_run(conversation.ctx, RequestIds).of(self._items, self.body.get("previous_response_id"))
        # A recorded prompt shows the instructions only with a conversation's first request.
        is_first = not any(item.get("role") == "assistant" or "call_id" in item for item in self._items)
        return replace(conversation, id=id, requests=0, instructions=None if is_first else self.instructions)

    def messages(self) -> Iterator[Message]:
        return wire.newest_first(self._items)

    def _as_sent(self) -> httpx2.Request:
        given = self._request
        if not (body := self._chat_turn and self._chat_turn.with_earlier_calls(self.body, self._api)):
            return given
        headers = [(name, value) for name, value in given.headers.multi_items() if name != "content-length"]
        return httpx2.Request(given.method, given.url, headers=headers, json=body, extensions=given.extensions)

    async def send(self) -> Reply:
        model = self.models[0]
        for kind in (tool.get("type") or "function" for tool in self.body.get("tools") or ()):
            if not model_requests.may_offer("mcp" if kind == "mcp_toolset" else kind, self._sources):
                raise ModelFailed(f"The contract does not allow the source {kind!r}.")
        try:
            response = await self._client.send_unrecorded(self._as_sent(), **self._options)
            try:
                return await self._read(response)
            finally:
                await response.aclose()
        except httpx2.HTTPError as error:
            raise model_errors.client_failure(model.name, error) from error

    async def _read(self, response: httpx2.Response) -> Reply:
        model, reading = self.models[0], replies.ReplyReader()
        if not response.is_success:
            text = (await response.aread()).decode(errors="replace")[:_ERROR_CHARACTERS]
            status, delay = response.status_code, model_errors.retry_after_in(response.headers)
            raise model_errors.failure(model.name, f"{status} {text}", status=status, retry_after=delay, detail=text)
        stored: dict[str, Any] = {"headers": {k: response.headers[k] for k in _KEPT_HEADERS if k in response.headers}}
        with TextStream(current_call()) as stream:
            if streamed := response.headers.get("content-type", "").startswith("text/event-stream"):
                events = []
                async for name, event in _events(response):
                    events.append((name, event))
                    self._take(event, reading, stream)
                stored["events"] = [list(event) for event in replies.merge_text_events(events)]
            else:
                stored["body"] = from_json(await response.aread())
                self._take(stored["body"], reading, stream)
        if reading.error:
            raise model_errors.failure(model.name, reading.error, transient=reading.error_is_transient)
        answering = replace(model, name=reading.model or model.name)
        return Reply(stored, reading.ending(streamed), reading.usage, "".join(reading.written), answering)

    def _take(self, event: Any, reading: replies.ReplyReader, stream: TextStream) -> None:
        if isinstance(event, dict) and (text := reading.take(event)) and self._streams_text:
            stream.add(text)


async def _events(response: httpx2.Response) -> AsyncIterator[tuple[str | None, Any]]:
    """The name and the data of each server-sent event. Data that is not JSON, such as `[DONE]`, stays text."""
    async for event in httpx2.EventSource(response):
        data: Any = event.data
        with suppress(ValueError):
            data = from_json(data)
        if data != "":
            yield None if event.event == "message" else event.event, data


def _response(request: httpx2.Request, stored: dict[str, Any]) -> httpx2.Response:
    if "body" in stored:
        text = encoding.dumps(stored["body"])
    else:
        text = "".join(
            (f"event: {name}\n" if name else "")
            + f"data: {data if isinstance(data, str) else encoding.dumps(data)}\n\n"
            for name, data in stored["events"]
        )
    return httpx2.Response(200, headers=stored["headers"], content=text.encode(), request=request)
