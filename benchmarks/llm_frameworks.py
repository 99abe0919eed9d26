"""The LangGraph, OpenAI Agents and plain `openai` agents of `benchmarks.llm_turn`.

Each uses the real `openai` client, whose transport answers in this process.
"""

import asyncio
import json
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

import httpx2

import consigne.ai
from consigne import App

Run = Callable[[], Awaitable[str]]
MODEL = "gpt-4o"
WORDS = 200


async def act(turn: int) -> str:
    """Acts."""
    return "x" * 2000


def transport(workload: Any) -> httpx2.MockTransport:
    about = {"id": "c", "created": 1, "model": MODEL}
    usage = {"prompt_tokens": 500, "completion_tokens": WORDS, "total_tokens": 500 + WORDS}

    def event(delta: dict[str, Any], finish: str | None = None, **more: Any) -> bytes:
        choices = [{"index": 0, "delta": delta, "finish_reason": finish}]
        return (
            f"data: {json.dumps({**about, 'object': 'chat.completion.chunk', 'choices': choices, **more})}\n\n".encode()
        )

    piece = event({"content": "word " * (WORDS // (workload.chunks or 1))})

    async def stream(calls: list[Any]) -> AsyncIterator[bytes]:
        yield event({"role": "assistant"})
        for _ in range(workload.chunks):
            yield piece
            await asyncio.sleep(0)
        yield event({"tool_calls": [{"index": 0, **call} for call in calls]}, "stop", usage=usage)

    def answer(request: httpx2.Request) -> httpx2.Response:
        turn = request.content.count(b'"tool_call_id"') + 1
        function = {"name": "act", "arguments": json.dumps({"turn": turn})}
        calls = [{"id": f"c{turn}", "type": "function", "function": function}] if turn < workload.turns else []
        if workload.chunks:
            return httpx2.Response(200, headers={"content-type": "text/event-stream"}, content=stream(calls))
        message = {"role": "assistant", "content": "word " * WORDS, "tool_calls": calls}
        choices = [{"index": 0, "message": message, "finish_reason": "stop"}]
        return httpx2.Response(200, json={**about, "object": "chat.completion", "choices": choices, "usage": usage})

    return httpx2.MockTransport(answer)


def openai_client(http_client: httpx2.AsyncClient) -> Any:
    from openai import AsyncOpenAI

    return AsyncOpenAI(base_url="http://127.0.0.1/v1", api_key="none", http_client=http_client)


def langgraph(app: App, workload: Any) -> Run:
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI

    client, streams = httpx2.AsyncClient(transport=transport(workload)), bool(workload.chunks)
    model = ChatOpenAI(
        model=MODEL, base_url="http://127.0.0.1/v1", api_key="none", http_async_client=client, streaming=streams
    )
    agent = create_agent(model, [act])
    durable = create_agent(model, [act], middleware=[consigne.ai.middleware()])
    consigne.ai.register(app, durable, name="clerk", stream=streams)

    async def bare() -> str:
        return (await agent.ainvoke({"messages": ["go"]}))["messages"][-1].text

    return bare


def openai_agents(app: App, workload: Any) -> Run:
    from agents import Agent, OpenAIChatCompletionsModel, Runner, function_tool, set_tracing_disabled

    set_tracing_disabled(True)
    model = OpenAIChatCompletionsModel(MODEL, openai_client(httpx2.AsyncClient(transport=transport(workload))))
    agent = Agent("clerk", model=model, tools=[function_tool(act)])
    consigne.ai.register(app, agent, stream=bool(workload.chunks))

    async def bare() -> str:
        if not workload.chunks:
            return (await Runner.run(agent, "go", max_turns=None)).final_output
        result = Runner.run_streamed(agent, "go", max_turns=None)
        async for _ in result.stream_events():
            pass
        return result.final_output

    return bare


def plain_openai(app: App, workload: Any) -> Run:
    def loop_on(client: Any, call: Callable[[str], Awaitable[str]]) -> Any:
        async def ask(messages: list[Any]) -> tuple[str, Any]:
            response = await client.chat.completions.create(
                model=MODEL, messages=messages, stream=bool(workload.chunks)
            )
            parts = (
                [chunk.choices[0].delta async for chunk in response]
                if workload.chunks
                else [response.choices[0].message]
            )
            return "".join(part.content or "" for part in parts), parts[-1].tool_calls

        async def clerk(messages: list[Any]) -> str:
            while True:
                text, calls = await ask(messages)
                if not calls:
                    return text
                messages.append({"role": "assistant", "content": text, "tool_calls": [calls[0].to_dict()]})
                result = await call(calls[0].function.arguments)
                messages.append({"role": "tool", "tool_call_id": calls[0].id, "content": result})

        return clerk

    journalled = openai_client(consigne.ai.http_client(transport=transport(workload)))
    durable = loop_on(journalled, lambda arguments: consigne.ai.call_tool(act, arguments))
    consigne.ai.register(app, durable, stream=bool(workload.chunks))
    client = openai_client(httpx2.AsyncClient(transport=transport(workload)))
    bare = loop_on(client, lambda arguments: act(**json.loads(arguments)))
    return lambda: bare([{"role": "user", "content": "go"}])
