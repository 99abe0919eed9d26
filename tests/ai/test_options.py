"""Prices, estimates, limits on requests, recorded prompts and a chat's history."""

import asyncio
from decimal import Decimal

import pytest
from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from consigne import NewMessage, NewTask
from consigne.ai import Handling, Price
from consigne.testing import TestEngine
from tests.ai.provider import USAGE, says
from tests.ai.scripted import Script, app_of
from tests.support.client import until


async def usage_of(provider, reply, **options):
    provider.script(reply)
    model = OpenAIChatModel("gpt-4o", provider=OpenAIProvider(base_url=provider.url, api_key="for-the-stand-in"))
    async with model, TestEngine(app_of(Agent(model), stream=True, **options)) as engine:
        assert (await engine.submit("llm", "word " * 400)).state == "COMPLETED"
        return (await engine.usage()).total


@pytest.mark.parametrize(
    ("price", "millionths"),
    [
        (Price(10, 30, cached=1), 20 * 10 + 80 * 1 + 20 * 30),
        (Price(10, 30), 100 * 10 + 20 * 30),
        (None, 20 * 2.5 + 80 * 1.25 + 20 * 10),
    ],
)
async def test_cached_tokens_cost_the_cached_rate(provider, price, millionths):
    reply = says("Hello", usage={**USAGE, "prompt_tokens_details": {"cached_tokens": 80}})
    used = await usage_of(provider, reply, price=price)
    assert (used.tokens, used.estimated_tokens, used.cost) == (120, 0, Decimal(millionths) / 1_000_000)


async def test_usage_that_the_provider_does_not_report_is_estimated_and_marked(provider):
    used = await usage_of(provider, says("word " * 200, usage=None), price=Price(1, 1))
    assert 600 <= used.tokens == used.estimated_tokens <= 900
    assert used.cost == Decimal(used.tokens) / 1_000_000


async def is_large(amount):
    return amount > 100


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: Handling("REED"), "'REED' is not a valid Effect"),
        (lambda: app_of(Agent(), effects={"look": "REED"}), "'REED' is not a valid Effect"),
        (lambda: Handling(approval=is_large), "approval= function is a plain `def`"),
        (lambda: Handling(key="order"), "key= is a function"),
        (lambda: Handling(settles_in=-1), "settles_in is a duration of zero or more"),
        (lambda: Price("0,15", 1), "numbers of at least 0"),
    ],
)
def test_a_mistaken_option_is_refused_where_it_is_declared(declare, message):
    with pytest.raises((TypeError, ValueError), match=message):
        declare()


async def test_model_concurrency_holds_back_the_other_tasks_requests():
    answering, released = [], asyncio.Event()

    async def slowly(_):
        answering.append(released.is_set())
        await released.wait()
        return "Done"

    async with TestEngine(app_of(Agent(Script(slowly)), model_concurrency=1)) as engine:
        tasks = [await engine.create_task(NewTask("llm", "Go")) for _ in range(2)]

        async def one_waits():
            return any([await engine.waits(task.id) for task in tasks])

        await until(one_waits)
        released.set()
        assert [(await engine.finished(task.id)).state for task in tasks] == ["COMPLETED"] * 2
    assert answering == [False, True]


async def test_model_rate_makes_the_next_request_wait_and_a_replay_uses_none_of_it():
    model = Script(("look", {}), "Done")

    def look() -> str:
        return "Nothing"

    async with TestEngine(app_of(Agent(model, tools=[look]), model_rate="1/h")) as engine:
        task = await engine.submit("llm")
        assert (task.state, len(model.requests)) == ("WAITING", 1)
        await engine.restart()
        await engine.advance(3601)
        assert ((await engine.outcome(task.id)).summary, len(model.requests)) == ("Done", 2)


async def test_each_request_records_only_what_it_added_to_the_prompt():
    def look() -> str:
        return "x" * 20_005

    agent = Agent(Script(("look", {}), "Done"), tools=[look], instructions="Be brief.")
    async with TestEngine(app_of(agent)) as engine:
        prompts = await engine.prompts((await engine.submit("llm", "Look around")).id)
    assert [[(message["role"], message["text"]) for message in prompt] for prompt in prompts.values()] == [
        [("system", "Be brief."), ("user", "Look around")],
        [("tool", "x" * 20_000 + "\n[5 more characters]")],
    ]


@pytest.mark.parametrize(
    ("tokens", "prompts", "results"),
    [
        (20_000, ["one", "two", "three"], 2),
        (150, ["one", "two", "three"], 1),  # The first turn fits only without its tool call.
        (125, ["two", "three"], 1),
        (0, ["three"], 0),
    ],
)
async def test_a_chat_gives_the_model_the_latest_whole_turns_that_fit(tokens, prompts, results):
    def look() -> str:
        return "x" * 400

    async def respond(messages):
        last = messages[-1].parts[-1].content
        return ("look", {}) if last in ("one", "two") else "Done"

    model = Script(*[respond] * 5)
    async with TestEngine(app_of(Agent(model, tools=[look]), history_tokens=tokens)) as engine:
        for text in ("one", "two", "three"):
            await engine.send_message(NewMessage("chat", "llm", text))
            await engine.settle()
    assert (model.prompts, len(model.results)) == (prompts, results)
