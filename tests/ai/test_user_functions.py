"""An agent's instructions, validators, processors, hooks and output functions."""

import asyncio

import pytest
from pydantic import BaseModel
from pydantic_ai import Agent, FunctionToolset, ModelRetry, RunContext, Tool, direct
from pydantic_ai.capabilities import AbstractCapability, Hooks, ProcessHistory
from pydantic_ai.messages import ModelRequest, UserPromptPart
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

import consigne.ai
from consigne import App, ApprovalKind, Contract, NewAmendment
from consigne.ai import Handling, task_tools
from consigne.testing import TestEngine
from tests.ai.scripted import TOKENS, Script, app_of, recorded, tool_calls

ASK = ("ask_person", {"question": "Go on?"})
APPROVE_OUTCOME = Contract(approvals=(ApprovalKind.OUTCOME,))


@pytest.fixture
async def read():
    """Reads from a server, over a connection that belongs to the host loop. `read.asked` lists the queries."""

    ended = asyncio.Event()

    async def echo(reader, writer):
        while line := await reader.readline():
            writer.write(line)
        writer.close()
        await writer.wait_closed()
        ended.set()

    async def read(query):
        async with asyncio.timeout(30):
            writer.write(f"{query}\n".encode())
            read.asked.append(query)
            return (await reader.readline()).decode().strip()

    read.asked = []
    async with await asyncio.start_server(echo, "127.0.0.1", 0) as server:
        reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname())
        yield read
        writer.close()
        await ended.wait()


async def finish_after_a_restart(engine, **fields):
    task = await engine.submit("llm", **fields)
    assert task.state == "WAITING", task.failure
    await engine.restart()
    await engine.reply((await engine.waits(task.id))[0], True)
    return await engine.get(task.id)


async def test_functions_that_read_a_database_are_recorded(read):
    async def prepare(_, definition):
        await read("prepare")
        return definition

    model = Script("wrong", "right")
    agent = Agent(model, tools=[Tool(lambda: "", name="idle", prepare=prepare)])

    @agent.instructions
    async def customer():
        return await read("customer")

    @agent.instructions
    def pure():
        return "Be brief."

    @agent.system_prompt
    async def policy():
        return await read("policy")

    @agent.output_validator
    async def known(output: str):
        if await read(output) == "wrong":
            raise ModelRetry("Try again.")
        return output.upper()

    await agent.run("Go")
    without_consigne, read.asked = read.asked, []
    async with TestEngine(app_of(agent)) as engine:
        task = await finish_after_a_restart(engine, contract=APPROVE_OUTCOME)
        names = {call.name for call in await tool_calls(engine, task)}
    assert (task.outcome.summary, read.asked) == ("RIGHT", without_consigne)
    assert names == {"instructions customer", "instructions policy", "validator known", "prepare prepare"}


@pytest.mark.parametrize("place", ["hook", "method", "instructions that use the task"])
async def test_io_that_a_replay_would_repeat_is_refused_and_the_message_shows_the_fix(read, place):
    hooks = Hooks()

    @hooks.on.before_model_request
    async def audit(ctx, request):
        await read("hook")
        return request

    class Gate(AbstractCapability):
        async def before_run(self, ctx):
            await read("method")

    async def instructions(ctx: RunContext):
        return await ctx.deps.ask(await read("instructions"))

    options = {"hook": {"capabilities": [hooks]}, "method": {"capabilities": [Gate()]}}
    agent = Agent(Script("Done"), **options.get(place, {"instructions": instructions}))
    async with TestEngine(app_of(agent, deps_factory=lambda ctx: ctx)) as engine:
        failure = (await engine.submit("llm")).failure
    assert (failure.code, ".remember(name, function)" in failure.message) == ("FOREIGN_IO", True)
    assert read.asked == ([] if place in options else ["instructions"])


async def test_hooks_use_the_task_to_do_their_io_once(read):
    hooks = Hooks()

    @hooks.on.model_request
    async def around(ctx, *, request_context, handler):
        await consigne.ai.current_context().remember("before", lambda: read("before"))
        return await handler(request_context)

    class Gate(AbstractCapability):
        async def after_run(self, ctx, *, result):
            await ctx.deps.ask(await ctx.deps.remember("question", lambda: read("Finish?")))
            return result

    model = Script("Done")
    async with TestEngine(app_of(Agent(model, capabilities=[hooks, Gate()]), deps_factory=lambda ctx: ctx)) as engine:
        task = await finish_after_a_restart(engine)
    assert (task.outcome.summary, read.asked) == ("Done", ["before", "Finish?"])


@pytest.mark.parametrize("durably", [False, True])
async def test_a_summarising_agent_is_paid_for_once(durably):
    summaries, model = Script("In short"), Script(ASK, "Done")
    summariser = Agent(summaries)

    async def summarise(ctx: RunContext, messages):
        if durably:
            result = await consigne.ai.run(consigne.ai.current_context(), summariser, "Summarise", stream=False)
        else:
            result = await summariser.run("Summarise", usage=ctx.usage)
        return [ModelRequest([UserPromptPart(result.output)]), *messages]

    agent = Agent(model, toolsets=[task_tools()], capabilities=[ProcessHistory(summarise)])
    async with TestEngine(app_of(agent)) as engine:
        task = await finish_after_a_restart(engine)
        assert (await recorded(engine, task)).tokens == 4 * TOKENS
    assert (len(summaries.requests), len(model.requests), model.prompts[0]) == (2, 2, "In short")


async def test_an_agent_that_a_hook_runs_is_paid_for_once_and_hears_no_amendment():
    summaries, model, hooks = Script("In short"), Script(ASK, "Done"), Hooks()
    summariser = Agent(summaries)

    @hooks.on.before_model_request
    async def summarise(ctx, request):
        result = await summariser.run(f"Summarise {request.messages}", usage=ctx.usage)  # The text has timestamps.
        request.messages = [ModelRequest([UserPromptPart(result.output)]), *request.messages]
        return request

    async with TestEngine(app_of(Agent(model, toolsets=[task_tools()], capabilities=[hooks]))) as engine:
        task = await engine.submit("llm")
        await engine.amend_task(task.id, NewAmendment(task.revision, "In euros"))
        await engine.restart()
        await engine.reply((await engine.waits(task.id))[0], "Yes")
        assert ((await engine.outcome(task.id)).summary, (await recorded(engine, task)).tokens) == ("Done", 4 * TOKENS)
    assert (len(summaries.requests), len(summaries.prompts), len(model.requests)) == (2, 1, 2)
    assert (model.prompts[0], "In euros" in model.prompts[-1]) == ("In short", True)


@pytest.mark.parametrize("way", ["direct", "streamed"])
async def test_a_hook_that_asks_a_model_in_another_way_is_refused_before_anything_is_paid(provider, way):
    other, hooks = OpenAIChatModel("gpt-4o", provider=OpenAIProvider(base_url=provider.url, api_key="none")), Hooks()

    @hooks.on.before_run
    async def summarise(ctx):
        if way == "direct":
            await direct.model_request(other, [ModelRequest.user_text_prompt("Summarise")])
        async with Agent(other).run_stream("Summarise") as result:
            await result.get_output()

    provider.script()
    async with TestEngine(app_of(Agent(Script("Done"), capabilities=[hooks]))) as engine:
        task = await engine.submit("llm")
    assert ("use `await agent.run(...)`" in task.failure.message, provider.requests) == (True, [])


async def test_a_hooks_timeout_fires():
    hooks = Hooks()

    @hooks.on.before_run(timeout=0.01)
    async def stuck(ctx):
        await asyncio.Future()

    async with TestEngine(app_of(Agent(Script("Done"), capabilities=[hooks]))) as engine:
        assert "timed out" in (await engine.submit("llm")).failure.message


class Ticket(BaseModel):
    number: int


async def test_an_output_function_is_approved_and_runs_once():
    tickets = []

    def open_ticket(title: str) -> Ticket:
        tickets.append(title)
        return Ticket(number=len(tickets))

    agent, app = Agent(Script(("final_result", {"title": "Printer"})), output_type=open_ticket), App()

    @app.agent(name="llm")
    async def desk(ctx):
        result = await consigne.ai.run(ctx, agent, stream=False, effects={"open_ticket": Handling(approval=True)})
        await ctx.ask("Close it?")
        return f"Ticket {result.output.number}"

    async with TestEngine(app) as engine:
        task = await finish_after_a_restart(engine)
        await engine.restart()
        await engine.reply((await engine.waits(task.id))[0], "Yes")
        assert ((await engine.outcome(task.id)).summary, tickets) == ("Ticket 1", ["Printer"])


async def test_a_toolset_that_is_built_once_may_read_a_database(read):
    model = Script(("double", {"number": "2"}), ("double", {"number": 3}), "Done")
    agent = Agent(model)

    def double(number: int) -> int:
        return 2 * number

    @agent.toolset(per_run_step=False)
    async def tools(ctx):
        await read("tools")
        return FunctionToolset([double])

    async with TestEngine(app_of(agent)) as engine:
        await engine.submit("llm")
    assert (model.results, read.asked) == ([4, 6], ["tools"])


async def test_a_prompt_is_all_that_the_model_hears():
    model, app = Script("Done"), App()

    @app.agent(name="llm")
    async def outer(ctx):
        return (await consigne.ai.run(ctx, Agent(model), "Only this", stream=False)).output

    async with TestEngine(app) as engine:
        await engine.submit("llm", "The request", input={"secret": 1})
    assert model.prompts == ["Only this"]


async def test_the_model_is_told_that_a_reviewer_changed_its_arguments():
    def pay(amount: int) -> str:
        return f"Paid {amount}"

    model = Script(("pay", {"amount": 500}), ASK, "Done")
    agent = Agent(model, tools=[pay], toolsets=[task_tools()])
    async with TestEngine(app_of(agent, effects={"pay": Handling(approval=True)})) as engine:
        task = await engine.submit("llm")
        await engine.decide_approval((await engine.waits(task.id))[0].id, True, arguments={"amount": 50})
        await engine.settle()
        await engine.restart()
        await engine.reply((await engine.waits(task.id))[0], "Yes")
    assert (model.results[0]["result"], '{"amount":50}' in model.results[0]["note"]) == ("Paid 50", True)
