"""A Pydantic AI agent sends the same requests, and ends the same way, with Consigne as without it."""

import pytest
from pydantic import BaseModel
from pydantic_ai import Agent, FunctionToolset, ModelRetry, PromptedOutput, RunContext, ToolReturn, UsageLimits
from pydantic_ai.capabilities import Hooks, ModelFallback, ProcessHistory
from pydantic_ai.exceptions import ModelHTTPError, ModelRequestRejectedError
from pydantic_ai.messages import ModelResponse, TextPart
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

import consigne.ai
from consigne import App
from consigne.testing import TestEngine
from tests.ai.provider import fails, says
from tests.ai.scripted import Script


class City(BaseModel):
    name: str


def double(number: int) -> int:
    return 2 * number


def picky(number: int) -> str:
    raise ModelRetry("Not that one.")


def rich(number: int) -> ToolReturn:
    return ToolReturn("Found", content="A note for the model.")


async def research(ctx: RunContext) -> str:
    return (await Agent(Script("Found")).run("Look", usage=ctx.usage)).output


def shout(text: str) -> str:
    return text.upper()


def dynamic(_):
    return FunctionToolset([double])


async def excuse(ctx, *, request_context, error):
    assert isinstance(error, ModelHTTPError)
    return ModelResponse([TextPart(f"{type(error).__name__} {error.status_code}")])


DONE = says("Done")
TWO, BAD = says(("double", {"number": "2"})), says(("double", {"number": "two"}))
CASES = {
    "text": lambda _: ({"instructions": [lambda: "Be kind."], "system_prompt": "You help."}, [DONE]),
    "parallel tools": lambda _: ({"tools": [double]}, [says(*[("double", {"number": n}) for n in (1, 2)]), DONE]),
    "bad arguments": lambda _: ({"tools": [double]}, [BAD, TWO, DONE]),
    "retries used up": lambda _: ({"tools": [picky]}, [says(("picky", {"number": 1}))] * 2),
    "unknown tool": lambda _: ({"tools": [double]}, [says(("triple", {})), DONE]),
    "rich result": lambda _: ({"tools": [rich]}, [says(("rich", {"number": 1})), DONE]),
    "dynamic tool": lambda _: ({"toolsets": [dynamic]}, [BAD, TWO, DONE]),
    "dynamic retries used up": lambda _: ({"toolsets": [dynamic]}, [BAD, BAD]),
    "structured": lambda _: ({"output_type": City}, [says(("final_result", a)) for a in ({}, {"name": "Oslo"})]),
    "prompted": lambda _: ({"output_type": PromptedOutput(City)}, [says('{"name": "Oslo"}')]),
    "output function": lambda _: ({"output_type": shout}, [says(("final_result", {"text": "hi"}))]),
    "history processor": lambda _: ({"tools": [double], "capabilities": [ProcessHistory(lambda m: m)]}, [TWO, DONE]),
    "sub-agent": lambda _: ({"tools": [research]}, [says(("research", {})), DONE]),
    "sub-agent over the limit": lambda _: ({"tools": [research]}, [says(("research", {}))] * 2 + [DONE]),
    "error hook": lambda _: ({"capabilities": [Hooks(model_request_error=excuse)]}, [fails(400, "No")]),
    "typed fallback": lambda other: (
        {"capabilities": [ModelFallback(other, fallback_on=(ModelRequestRejectedError,))]},
        [fails(400, "No"), DONE],
    ),
}
LIMITS = UsageLimits(total_tokens_limit=400)


async def ending(running):
    try:
        result = await running
    except Exception as error:
        return type(error), str(error)
    return result.output, result.usage.requests, result.usage.tool_calls, result.usage.total_tokens


async def drain(_, events):
    async for _ in events:
        pass


@pytest.fixture(scope="module")
def client(provider):
    return OpenAIProvider(base_url=provider.url, api_key="for-the-stand-in")


async def test_each_agent_behaves_as_it_does_without_consigne_and_again_in_a_replay(provider, client):
    app, agents, endings, differences = App(), {}, [], {}

    @app.agent()
    async def llm(ctx):
        endings.append(await ending(consigne.ai.run(ctx, agents[ctx.request], "Go", usage_limits=LIMITS)))
        return await ctx.ask("Replay?")

    async with TestEngine(app) as engine:
        expected, tasks = [], []
        for name, case in CASES.items():
            options, replies = case(OpenAIChatModel("gpt-4o-mini", provider=client))
            agent = agents[name] = Agent(OpenAIChatModel("gpt-4o", provider=client), **options)
            provider.script(*replies)
            expected.append(await ending(agent.run("Go", usage_limits=LIMITS, event_stream_handler=drain)))
            plain = provider.requests
            provider.script(*replies)
            tasks.append(await engine.submit("llm", name))
            if (provider.requests, endings[-1]) != (plain, expected[-1]):
                differences[name] = (endings[-1], expected[-1], provider.requests[-1:], plain[-1:])
        assert differences == {}
        provider.script()
        endings.clear()
        await engine.restart()
        for task in tasks:
            await engine.reply((await engine.waits(task.id))[0], "Yes")
    assert (endings, provider.requests) == (expected, [])
