"""The real OpenAI client against a stand-in."""

import pytest
from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider

from consigne import Limits
from consigne.testing import TestEngine
from tests.ai.provider import CUT, STOP_SHORT, USAGE, fails, says
from tests.ai.scripted import app_of, recorded


@pytest.fixture(params=[OpenAIChatModel, OpenAIResponsesModel])
async def engine(provider, request):
    client = OpenAIProvider(base_url=provider.url, api_key="for-the-stand-in")
    async with TestEngine(app_of(Agent(request.param("gpt-4o", provider=client)), stream=True)) as engine:
        yield engine


async def test_a_known_model_costs_its_list_price(engine, provider):
    provider.script(says("Hel", "lo"))
    task = await engine.submit("llm", limits=Limits(cost=1))
    assert (task.outcome.summary, provider.requests[0]["stream"]) == ("Hello", True)
    assert (await recorded(engine, task))[:2] == (USAGE["total_tokens"], 100 * 2_500 + 20 * 10_000)


async def test_a_429_waits_as_long_as_it_asks_and_a_500_is_retried(engine, provider):
    provider.script(fails(429, "Slow down", Retry_After=40), fails(500, "Oops"), says("Hello"))
    task = await engine.submit("llm")
    (wait,) = await engine.waits(task.id)
    assert (wait.kind, len(provider.requests)) == ("RETRY", 1)
    assert 40 <= (wait.until - wait.since) / 1e6 < 41
    await engine.advance(41)
    assert ((await engine.outcome(task.id)).summary, len(provider.requests)) == ("Hello", 3)
    assert (await recorded(engine, task)).tokens == USAGE["total_tokens"]


async def test_a_401_fails_at_once_and_a_retry_of_the_task_goes_on(engine, provider):
    provider.script(fails(401, "Incorrect API key provided"), says("Hello"))
    task = await engine.submit("llm")
    assert (task.state, len(provider.requests)) == ("FAILED", 1)
    assert "refused the API key" in task.failure.message
    assert "401" in task.failure.message
    await engine.retry_task(task.id)
    await engine.settle()
    assert (await engine.outcome(task.id)).summary == "Hello"


@pytest.mark.parametrize("ending", [CUT, STOP_SHORT], ids=["connection-lost", "ended-early"])
async def test_half_an_answer_is_never_taken_for_the_whole(engine, provider, ending):
    provider.script(says("The total is 1", ending), says("The total is 1", "000"))
    assert (await engine.outcome((await engine.submit("llm")).id)).summary == "The total is 1000"
