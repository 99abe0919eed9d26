import asyncio
from dataclasses import dataclass
from decimal import Decimal

import pytest
from pydantic import BaseModel
from pydantic_ai import Agent, BinaryContent, MCPServerTool, RunContext, ToolOutput, WebSearchTool
from pydantic_ai.capabilities import ModelFallback, NativeTool
from pydantic_ai.exceptions import ModelAPIError

import consigne.ai
from consigne import App, Contract, Limits, Message, NewAmendment, NewFile, NewTask
from consigne.ai import Price, finish, task_tools
from consigne.models import Tree, ids
from consigne.testing import TestEngine
from tests.ai.scripted import TOKENS, Script, app_of, recorded

ASK = ("ask_person", {"question": "Go on?"})


async def amend(engine, task, text, **fields):
    await engine.amend_task(task.id, NewAmendment((await engine.get(task.id)).revision, text, **fields))


async def test_the_request_reaches_the_model_verbatim_and_the_rest_of_the_origin_beside_it(db_url):
    model = Script("Done")
    request = "  Écris\r\n{{this}} 😀 \0"
    async with TestEngine(app_of(Agent(model)), db_url) as engine:
        await engine.submit("llm", request)
        assert model.prompts == [request]
        await engine.submit(
            "llm",
            request,
            context="The client is in Lyon.",
            input={"order": 17},
            messages=[Message("Ana", "Can you\nhandle it?")],
            files=[NewFile("notes.txt", "Hello")],
            contract=Contract("A letter", ("crm",), ("No discounts",)),
        )
    first, rest = model.prompts
    assert first == request
    for fact in (
        "in Lyon.",
        '{"order": 17}',
        "Ana: Can you\nhandle it?",
        "notes.txt",
        "A letter",
        "crm",
        "No discounts",
    ):
        assert fact in rest


async def test_an_agent_keeps_its_deps_instructions_and_typed_output():
    class Quote(BaseModel):
        total: Decimal

    @dataclass
    class Shop:
        rate: int

    model = Script(("rate", {}), ("final_result", {"total": "4.50"}))
    agent = Agent(model, name="quoter", description="Quotes.", deps_type=Shop, output_type=Quote)

    @agent.instructions
    def instruct(ctx: RunContext[Shop]):
        return f"The rate is {ctx.deps.rate}."

    @agent.tool
    def rate(ctx: RunContext[Shop]):
        return ctx.deps.rate

    app = App()
    consigne.ai.register(app, agent, stream=False, deps=Shop(3))
    async with TestEngine(app) as engine:
        outcome = await engine.outcome((await engine.submit("quoter")).id)
    assert (outcome.kind, outcome.data, model.results) == ("DELIVERABLE", {"total": "4.50"}, [3])
    assert model.requests[0][0].instructions == "The rate is 3."
    assert app.registry.agents["quoter"].description == "Quotes."
    assert (await agent.run("Outside any task", deps=Shop(1))).output == Quote(total="4.50")


async def test_parallel_conversations_with_one_prompt_each_get_their_own_replies_back():
    replies = iter("ab")

    async def reply(_):
        text = next(replies)
        await asyncio.sleep(0.03 if text == "a" else 0)
        return text

    model, agent, app = Script(reply), Agent(), App()

    @app.agent()
    async def twice(ctx):
        runs = [consigne.ai.run(ctx, agent, "Pick", model=model, stream=False) for _ in range(2)]
        return await ctx.ask("".join(result.output for result in await asyncio.gather(*runs)))

    async with TestEngine(app) as engine:
        task = await engine.submit("twice")
        (wait,) = await engine.waits(task.id)
        await engine.restart()
        await engine.reply(wait, "Fine")
        assert (wait.question.text, (await engine.outcome(task.id)).summary) == ("ab", "Fine")
    assert len(model.requests) == 2


async def test_an_amendment_joins_the_conversation_and_nothing_is_paid_twice(db_url):
    sent = []

    def send(to: str):
        sent.append(to)

    model = Script(("send", {"to": "Ana"}), ASK, ("ask_person", {"question": "More?"}), "Done")
    async with TestEngine(app_of(Agent(model, tools=[send], toolsets=[task_tools()])), db_url) as engine:
        task = await engine.submit("llm", "Invite Ana")
        await amend(engine, task, "In French", files=[NewFile("style.txt", "vous")])
        await engine.settle()
        await engine.reply((await engine.waits(task.id))[0], "Yes")
        await amend(engine, task, "And briefly")
        await engine.restart()
        await engine.reply((await engine.waits(task.id))[0], "No")
        assert (await engine.outcome(task.id)).summary == "Done"
        assert (await recorded(engine, task)).tokens == 4 * TOKENS
    assert (sent, len(model.requests)) == (["Ana"], 4)
    request, french, briefly = model.prompts
    assert (request, "In French" in french, "style.txt" in french, "And briefly" in briefly) == (
        "Invite Ana",
        *[True] * 3,
    )
    assert model.results == [None, "Yes", "No"]


async def test_calls_chosen_before_the_model_knew_of_an_amendment_are_not_made():
    thinking, amended, sent = asyncio.Event(), asyncio.Event(), []

    async def slowly(_):
        thinking.set()
        await amended.wait()
        return "send", {"to": "Ana"}

    def send(to: str):
        sent.append(to)

    model = Script(slowly, ("send", {"to": "Bo"}), "Done")
    async with TestEngine(app_of(Agent(model, tools=[send]))) as engine:
        task = await engine.create_task(NewTask("llm", "Write to Ana"))
        await thinking.wait()
        await amend(engine, task, "To Bo instead")
        amended.set()
        await engine.settle()
    assert (sent, len(model.requests)) == (["Bo"], 3)
    assert model.results[0].startswith("Not run")


async def test_a_refused_outcome_reopens_the_finished_conversation():
    model = Script("Long", ("finish", {"kind": "synthesis", "summary": "Shorter"}), "Short")
    async with TestEngine(app_of(Agent(model, output_type=[str, ToolOutput(finish, name="finish")]))) as engine:
        task = await engine.submit("llm", contract=Contract(approvals=("OUTCOME",)))
        for verdict in (False, False, True):
            await engine.reply((await engine.waits(task.id))[0], verdict, note="Cut it down")
        assert (await engine.outcome(task.id)).summary == "Short"
    assert len(model.requests) == 3
    assert sum("Cut it down" in prompt for prompt in model.prompts) == 2


@pytest.mark.parametrize(("price", "cost"), [(Price(1, "2.5"), 150_000), (None, 0)], ids=["priced", "unpriced"])
async def test_cost_is_recorded_once_across_a_replay(price, cost):
    agent = Agent(Script(ASK, "Done"), toolsets=[task_tools()])
    async with TestEngine(app_of(agent, price=price)) as engine:
        task = await engine.submit("llm")
        await engine.restart()
        await engine.reply((await engine.waits(task.id))[0], "Yes")
        assert (await recorded(engine, task))[:2] == (2 * TOKENS, 2 * cost)


async def test_a_model_with_no_price_is_not_called_under_a_cost_limit():
    model = Script("Done")
    async with TestEngine(app_of(Agent(model))) as engine:
        task = await engine.submit("llm", limits=Limits(cost=5))
        assert (task.state, model.requests) == ("FAILED", [])
        assert "the price of scripted is unknown" in task.failure.message
        await engine.set_budget(task.id, Limits())
        await engine.retry_task(task.id)
        await engine.settle()
        assert (await engine.outcome(task.id)).summary == "Done"


async def test_a_request_reserves_its_likely_usage_and_waits_for_room():
    async def look(_):
        reserved.append((await engine.db.get(Tree, ids.tree_of(task.id))).reserved)
        return "Done"

    reserved = []
    async with TestEngine(app_of(Agent(Script(look)), price=Price(1, 1))) as engine:
        task = await engine.submit("llm", "word " * 4_000, limits=Limits(tokens=2_000))
        (wait,) = await engine.waits(task.id)
        assert (wait.kind, reserved) == ("BUDGET", [])
        await engine.set_budget(task.id, Limits(tokens=20_000))
        await engine.settle()
    assert 4_000 < wait.needed.tokens < 8_000
    assert [amounts[:2] for amounts in reserved] == [(wait.needed.tokens, wait.needed.tokens * 1_000)]


async def test_a_replay_falls_back_as_the_first_run_did_and_asks_neither_model_again():
    async def refuse(_):
        raise ModelAPIError("first", "Not today")

    first, second = Script(refuse, refuse), Script(ASK, "Done")
    agent = Agent(first, toolsets=[task_tools()], capabilities=[ModelFallback(second)])
    async with TestEngine(app_of(agent)) as engine:
        task = await engine.submit("llm")
        await engine.restart()
        await engine.reply((await engine.waits(task.id))[0], "Yes")
        assert (await engine.outcome(task.id)).summary == "Done"
    assert (len(first.requests), len(second.requests)) == (2, 2)


async def test_tools_that_the_provider_runs_obey_the_contract_and_may_have_no_effect():
    model = Script("Done")
    async with TestEngine(app_of(Agent(model, capabilities=[NativeTool(WebSearchTool())]))) as engine:
        for sources, offered in [(None, 1), (("web_search",), 1), (("crm",), 0)]:
            await engine.submit("llm", contract=Contract(sources=sources))
            assert len(model.offered.native_tools) == offered
    remote = NativeTool(MCPServerTool(id="shop", url="https://shop.example/mcp"))
    async with TestEngine(app_of(Agent(model, capabilities=[remote]))) as engine:
        assert "Give the agent an MCPToolset" in (await engine.submit("llm")).failure.message
    assert len(model.requests) == 3


async def test_a_conversation_is_replayed_only_for_its_own_prompt():
    async def echo(messages):
        return messages[0].parts[0].content[1].data.hex()

    model, app = Script(echo), App()

    @app.agent()
    async def describe(ctx):
        prompt = ["What is this?", BinaryContent(picture, media_type="image/png")]
        return await ctx.ask((await consigne.ai.run(ctx, Agent(model), prompt, stream=False)).output)

    picture = b"\xff\x01"
    async with TestEngine(app) as engine:
        task = await engine.submit("describe")
        picture = b"\xff\x02"
        await engine.restart()
        await engine.reply((await engine.waits(task.id))[0], "Wake up")
        assert [wait.question.text for wait in await engine.waits(task.id)] == ["ff02"]
