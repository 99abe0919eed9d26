"""The kinds of agent that the behavioural suite runs. Each speaks chat completions to the loopback provider.

A kind is a function `(app, url, tools, **options)` that adds the agent `llm` to the app. `tools` are async functions,
and `options` are those of `consigne.ai.register`. It imports its framework itself.
"""

import asyncio
import re

import consigne.ai
from tests.support.processes import ROOT

MODEL = "gpt-4o"
API_KEY = "for-the-stand-in"


def pydantic_ai(app, url, tools, **options):
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    model = OpenAIChatModel(MODEL, provider=OpenAIProvider(base_url=url, api_key=API_KEY))
    consigne.ai.register(app, Agent(model, tools=tools), name="llm", **options)


def chat_model(url):
    from langchain_openai import ChatOpenAI

    return ChatOpenAI(model=MODEL, base_url=url, api_key=API_KEY, max_retries=0)


def langgraph(app, url, tools, **options):
    from langchain.agents import create_agent

    agent = create_agent(chat_model(url), tools, middleware=[consigne.ai.middleware()])
    consigne.ai.register(app, agent, name="llm", **options)


def agents_model(url):
    from agents import OpenAIChatCompletionsModel
    from openai import AsyncOpenAI

    return OpenAIChatCompletionsModel(MODEL, AsyncOpenAI(base_url=url, api_key=API_KEY))


def openai_agents(app, url, tools, **options):
    from agents import Agent, function_tool

    consigne.ai.register(app, Agent("llm", model=agents_model(url), tools=list(map(function_tool, tools))), **options)


def plain_openai(app, url, tools, **options):
    from openai import AsyncOpenAI

    client = AsyncOpenAI(base_url=url, api_key=API_KEY, http_client=consigne.ai.http_client())
    by_name = {tool.__name__: tool for tool in tools}

    async def llm(messages):
        while True:
            async with client.chat.completions.stream(model=MODEL, messages=messages) as stream:
                await stream.until_done()
            answer = stream.current_completion_snapshot.choices[0].message
            if not answer.tool_calls:
                return answer.content
            messages.append(answer.to_dict())
            calls = (consigne.ai.call_tool(by_name[c.function.name], c.function.arguments) for c in answer.tool_calls)
            for call, result in zip(answer.tool_calls, await asyncio.gather(*calls), strict=True):
                messages.append({"role": "tool", "tool_call_id": call.id, "content": result})

    consigne.ai.register(app, llm, **options)


AMENDABLE_KINDS = [pydantic_ai, langgraph, openai_agents]
KINDS = [*AMENDABLE_KINDS, plain_openai]


def app_of_guide(page, provider, monkeypatch):
    """Runs the examples of a page in docs/ against the provider, and returns their `app`."""
    anthropic = {"ANTHROPIC_BASE_URL": provider.url.removesuffix("/v1"), "ANTHROPIC_API_KEY": API_KEY}
    for name, value in (provider.env | anthropic).items():
        monkeypatch.setenv(name, value)
    names = {"__name__": __name__}
    exec("\n".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)), names)
    return names["app"]
