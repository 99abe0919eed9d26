import asyncio

import pytest
from pydantic import BaseModel
from pydantic_ai import Agent, CallDeferred, ModelRetry, RunContext, Tool, ToolDefinition, ToolFailed
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.tools import ToolAnnotations
from pydantic_ai.toolsets import AbstractToolset, CombinedToolset, FunctionToolset, ToolsetTool
from pydantic_core import SchemaValidator, core_schema

from consigne import Contract, Effect, Rejected, Verification
from consigne.ai import Handling, task_tools
from consigne.testing import TestEngine
from tests.ai.scripted import TOKENS, Script, app_of, recorded, results, tool_calls

ASK = ("ask_person", {"question": "Go on?"})


async def test_an_effect_comes_from_effects_then_annotations_and_is_otherwise_external():
    def tool(name, **hints):
        return Tool(lambda: name, name=name, annotations=ToolAnnotations(**hints) if hints else None)

    tools = [tool("a"), tool("b", read_only=True), tool("c", idempotent=True), tool("d", read_only=True), tool("e")]
    agent = Agent(Script([(name, {}) for name in "abcde"], "Done"), tools=tools)
    async with TestEngine(app_of(agent, effects={"d": Effect.EXTERNAL, "e": Effect.READ})) as engine:
        calls = await tool_calls(engine, await engine.submit("llm"))
    effects = {call.name: call.effect for call in calls}
    assert effects == {"a": "EXTERNAL", "b": "READ", "c": "IDEMPOTENT", "d": "EXTERNAL", "e": "READ"}


async def test_a_call_shows_the_models_arguments_and_the_tools_result(db_url):
    def send(tool: str, self: list[int]) -> dict:
        return {"sent": tool, "kind": "tool_return"}

    agent = Agent(Script(("send", {"tool": "é\0😀", "self": [2**70]}), "Done"), tools=[send])
    async with TestEngine(app_of(agent), db_url) as engine:
        (call,) = await tool_calls(engine, await engine.submit("llm"))
    assert call.arguments == {"tool": "é\0😀", "self": [2**70]}
    assert call.result == {"sent": "é\0😀", "kind": "tool_return"}


async def test_no_kind_of_toolset_runs_a_tool_again_on_replay():
    ran = []

    def toolset(name):
        return FunctionToolset([Tool(lambda: ran.append(name), name=name)])

    class Homemade(AbstractToolset):
        id = None

        async def get_tools(self, ctx):
            validator = SchemaValidator(core_schema.any_schema())
            definition = ToolDefinition(name="homemade", parameters_json_schema={"$ref": "#/missing"})
            return {"homemade": ToolsetTool(toolset=self, tool_def=definition, max_retries=1, args_validator=validator)}

        async def call_tool(self, name, *_):
            ran.append(name)

    class Adding(AbstractCapability):
        def get_wrapper_toolset(self, wrapped):
            return CombinedToolset([wrapped, toolset("added")])

    names = ["plain", "my_prefixed", "dynamic", "homemade", "added", "per_run"]
    model = Script([(name, {}) for name in names], ASK, "Done")
    toolsets = [toolset("plain"), toolset("prefixed").prefixed("my"), lambda _: toolset("dynamic"), Homemade()]
    agent = Agent(model, toolsets=toolsets, capabilities=[Adding()])
    async with TestEngine(app_of(agent, toolsets=[toolset("per_run"), task_tools()])) as engine:
        task = await engine.submit("llm")
        await engine.restart()
        await engine.reply((await engine.waits(task.id))[0], "Yes")
        assert (await engine.outcome(task.id)).summary == "Done"
        assert {call.name for call in await tool_calls(engine, task)} == set(names)
    assert sorted(ran) == sorted(name.removeprefix("my_") for name in names)
    assert len(model.requests) == 3


class Receipt(BaseModel):
    number: int


async def stall():
    await asyncio.Future()


@pytest.mark.parametrize(
    ("failure", "state", "told"),
    [
        (Rejected("No such account."), "REJECTED", "Rejected, nothing happened: No such account."),
        (ModelRetry("Give an IBAN."), "REJECTED", "Give an IBAN."),
        (OSError("Reset by peer"), "UNKNOWN", "Effect unknown"),
        (ToolFailed("The bank is down."), "UNKNOWN", "Effect unknown"),
        (lambda: Receipt.model_validate({}), "UNKNOWN", "Effect unknown"),
        (stall, "UNKNOWN", "Effect unknown"),
    ],
    ids=["rejected", "model-retry", "exception", "tool-failed", "validation-inside", "pydantic-ai-timeout"],
)
async def test_an_error_goes_back_to_the_model_with_its_outcome(failure, state, told):
    async def pay():
        if isinstance(failure, Exception):
            raise failure
        await failure()

    model = Script(("pay", {}), "Done")
    async with TestEngine(app_of(Agent(model, tools=[pay], tool_timeout=0.01))) as engine:
        task = await engine.submit("llm")
        assert [call.state for call in await tool_calls(engine, task)] == [state]
    assert task.state == "COMPLETED"
    assert model.results[0].startswith(told)


async def test_a_model_that_rewords_an_unknown_call_waits_for_its_verification(db_url):
    paid = []

    def pay(amount: int):
        paid.append(amount)
        if len(paid) == 1:
            raise TimeoutError

    model = Script(("pay", {"amount": 1}), ("pay", {"amount": 2}), "Done")
    async with TestEngine(app_of(Agent(model, tools=[pay])), db_url) as engine:
        task = await engine.submit("llm")
        (wait,) = await engine.waits(task.id)
        assert (wait.kind, paid) == ("VERIFICATION", [1])
        await engine.restart()
        await engine.reply(wait, Verification(False))
        assert (await engine.outcome(task.id)).summary == "Done"
    assert (paid, len(model.requests)) == ([1, 2], 3)


async def test_the_model_verifies_a_call_through_its_probe():
    def pay(amount: int):
        raise ConnectionError

    async def verify(messages):
        return "verify_call", {"call_id": results(messages)[0].split()[3]}

    model = Script(("pay", {"amount": 5}), verify, "Done")
    handling = Handling(probe=lambda amount: Verification(True, f"Paid {amount}"))
    async with TestEngine(
        app_of(Agent(model, tools=[pay], toolsets=[task_tools()]), effects={"pay": handling})
    ) as engine:
        await engine.submit("llm")
    assert model.results[-1] == {"happened": True, "result": "Paid 5"}


@pytest.mark.parametrize("approve", [True, False])
async def test_a_tool_that_requires_approval_opens_an_approval_wait(approve):
    deleted = []

    def delete(path: str):
        deleted.append(path)

    model = Script(("delete", {"path": "a.txt"}), "Done")
    async with TestEngine(app_of(Agent(model, tools=[Tool(delete, requires_approval=True)]))) as engine:
        task = await engine.submit("llm")
        (wait,) = await engine.waits(task.id)
        assert (wait.approval.tool, wait.approval.arguments, deleted) == ("delete", {"path": "a.txt"}, [])
        await engine.restart()
        await engine.reply(wait, approve, note="Keep it.")
        assert (await engine.outcome(task.id)).summary == "Done"
    assert deleted == ["a.txt"] * approve
    assert ("declined it: Keep it." in str(model.results)) is not approve


async def test_a_deferred_call_becomes_a_question():
    def measure(room: str):
        raise CallDeferred

    model = Script(("measure", {"room": "hall"}), "Done")
    async with TestEngine(app_of(Agent(model, tools=[measure]))) as engine:
        (wait,) = await engine.waits((await engine.submit("llm")).id)
        assert wait.question.text == 'What is the result of measure with {"room":"hall"}?'
        await engine.restart()
        await engine.reply(wait, {"metres": 4})
    assert model.results == [{"metres": 4}]


async def test_the_contracts_sources_bind_tools_but_not_the_model():
    model = Script([("crm", {}), ("web", {})], "Done")
    agent = Agent(model, tools=[Tool(lambda: "found", name=name) for name in ("crm", "web")])
    async with TestEngine(app_of(agent, effects={"crm": Handling(source="customers")})) as engine:
        await engine.submit("llm", contract=Contract(sources=("customers",)))
    assert model.results == ["found", "Rejected, nothing happened: The contract does not allow the source 'web'."]


@pytest.mark.parametrize("restart", [False, True])
async def test_parallel_calls_survive_one_of_them_asking_a_question(db_url, restart):
    booked = []

    async def book(what: str):
        await asyncio.sleep(0.02)
        booked.append(what)
        return f"{what} booked"

    model = Script([("book", {"what": "train"}), ASK, ("book", {"what": "hotel"})], "Done")
    async with TestEngine(app_of(Agent(model, tools=[book], toolsets=[task_tools()])), db_url) as engine:
        task = await engine.submit("llm")
        assert (task.state, sorted(booked)) == ("WAITING", ["hotel", "train"])
        if restart:
            await engine.restart()
        await engine.reply((await engine.waits(task.id))[0], "Yes")
    assert model.results == ["train booked", "Yes", "hotel booked"]
    assert (len(booked), len(model.requests)) == (2, 2)


async def test_the_tokens_of_an_agent_that_a_tool_runs_are_recorded():
    inner = Agent(Script("Inner answer"))

    async def consult(ctx: RunContext):
        return (await inner.run("Well?", usage=ctx.usage)).output

    model = Script(("consult", {}), "Done")
    async with TestEngine(app_of(Agent(model, tools=[consult]))) as engine:
        assert (await recorded(engine, await engine.submit("llm"))).tokens == 3 * TOKENS
    assert model.results == ["Inner answer"]
