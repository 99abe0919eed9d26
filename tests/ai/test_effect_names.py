"""An entry of `effects=` that names no tool must not let a tool run without its approval."""

import pytest

import consigne.ai
from consigne import App, Effect
from consigne.ai import Handling
from consigne.testing import TestEngine
from tests.ai.kinds import AMENDABLE_KINDS, KINDS, agents_model
from tests.ai.provider import says
from tests.ai.scripted import Script, app_of
from tests.ai.test_langgraph import engine_for, line

APPROVED = Handling(approval=True)


@pytest.fixture
def paid():
    return []


@pytest.fixture
def pay(paid):
    async def pay() -> str:
        """Pays."""
        paid.append(1)
        return "Paid"

    return pay


async def submitted(app):
    async with TestEngine(app) as engine:
        return await engine.submit("llm")


@pytest.mark.parametrize("key", ["pya", "Pay", "pays"])
@pytest.mark.parametrize("kind", KINDS)
async def test_a_misspelt_approval_fails_the_task_before_the_tool_runs(kind, key, provider, pay, paid):
    provider.script(says(("pay", {})), says("Done"))
    kind(app := App(), provider.url, [pay], effects={key: APPROVED})
    task = await submitted(app)
    assert (paid, task.state) == ([], "FAILED")
    assert f"effects= names {key!r}" in task.failure.message
    assert "'pay'" in task.failure.message


@pytest.mark.parametrize("kind", KINDS)
async def test_an_entry_with_no_safeguard_may_name_another_agents_tool(kind, provider, pay, paid):
    provider.script(says(("pay", {})), says("Done"))
    kind(app := App(), provider.url, [pay], effects={"pays": Effect.READ})
    assert ((await submitted(app)).state, paid) == ("COMPLETED", [1])


@pytest.mark.parametrize("safeguard", [APPROVED, Handling(key=lambda: "once")])
@pytest.mark.parametrize("kind", AMENDABLE_KINDS)
async def test_a_safeguard_under_an_old_name_is_refused_before_any_request(kind, safeguard, provider, pay):
    provider.script(says("Done"))
    kind(app := App(), provider.url, [pay], effects={"transfer": safeguard})
    task = await submitted(app)
    assert (task.state, provider.requests) == ("FAILED", [])
    assert "effects= names 'transfer'" in task.failure.message


@pytest.mark.parametrize("kind", KINDS)
async def test_agents_may_share_a_table_that_names_all_their_tools(kind, provider, pay, paid):
    provider.script(says(("pay", {})), says("Done"))
    kind(app := App(), provider.url, [pay], effects={"pay": Effect.EXTERNAL, "pays": APPROVED})
    assert ((await submitted(app)).state, paid) == ("COMPLETED", [1])


@pytest.mark.parametrize("kind", AMENDABLE_KINDS)
async def test_two_tools_may_have_similar_names(kind, provider, pay, paid):
    async def pays() -> str:
        """Pays again."""

    provider.script(says(("pay", {})), says("Done"))
    kind(app := App(), provider.url, [pay, pays], effects={"pays": APPROVED})
    assert ((await submitted(app)).state, paid) == ("COMPLETED", [1])


@pytest.mark.parametrize(("offered", "state"), [(["pay", "pays"], "COMPLETED"), (["pay"], "FAILED")])
async def test_a_loops_tools_are_those_that_it_offers(provider, pay, offered, state):
    from openai import AsyncOpenAI

    async def llm(messages):
        tools = [{"type": "function", "function": {"name": name}} for name in offered]
        await client.chat.completions.create(model="gpt-4o", messages=messages, tools=tools)
        return await consigne.ai.call_tool(pay, {})

    provider.script(says("Pay"))
    async with AsyncOpenAI(base_url=provider.url, api_key="none", http_client=consigne.ai.http_client()) as client:
        assert (await submitted(app_of(llm, effects={"pays": APPROVED}))).state == state


@pytest.mark.parametrize(
    ("key", "state"),
    [
        ("bank_pay", "WAITING"),
        ("pay", "FAILED"),
        ("bank_pya", "FAILED"),
        ("bank_pays", "COMPLETED"),  # Another tool of the same toolset.
        ("bank_refund", "COMPLETED"),  # A tool that may appear later.
    ],
)
async def test_a_dynamic_tool_is_stopped_only_by_a_key_that_resembles_it(pay, paid, key, state):
    from pydantic_ai import Agent, FunctionToolset, Tool

    tools = FunctionToolset([pay, Tool(pay, name="pays")]).prefixed("bank")
    agent = Agent(Script(("bank_pay", {}), "Done"), toolsets=[lambda _: tools])
    task = await submitted(app_of(agent, effects={key: APPROVED}))
    assert (task.state, bool(paid)) == (state, state == "COMPLETED")


async def test_a_key_may_name_the_tool_of_a_handoff_or_one_that_is_added_after_registration(provider, pay, paid):
    from agents import Agent, function_tool

    cashier = Agent("cashier", model=agents_model(provider.url))
    clerk = Agent("llm", model=cashier.model, tools=[function_tool(pay)], handoffs=[cashier])
    app = app_of(clerk, effects={"pays": APPROVED})
    cashier.tools.append(function_tool(pay, name_override="pays"))
    provider.script(says(("pay", {})), says("Done"))
    assert ((await submitted(app)).state, paid) == ("COMPLETED", [1])


async def test_a_misspelt_approval_stops_a_graphs_node():
    def publish(state):
        return {"log": ["published"]}

    async with engine_for(line(publish), effects={"pubish": APPROVED}) as engine:
        task = await engine.submit("graph")
    assert task.state == "FAILED"
    assert "effects= names 'pubish'" in task.failure.message
    assert "rename the node 'publish'" in task.failure.message


async def test_a_node_may_be_named_after_the_node_of_a_graph_that_it_looks_up():
    def refund(state):
        return {"log": ["refunded"]}

    graphs = {"refund": line(refund)}

    async def handle_refund(state):
        return await graphs["refund"].ainvoke(state)

    async with engine_for(line(handle_refund), effects={"refund": APPROVED}) as engine:
        task = await engine.submit("graph")
    assert task.state == "WAITING"


def test_an_approval_for_a_whole_tool_node_is_refused(pay):
    from langgraph.prebuilt import ToolNode

    with pytest.raises(ValueError, match="Name its tools"):
        engine_for(line(("tools", ToolNode([pay]))), effects={"tools": APPROVED})


@pytest.mark.parametrize("safeguard", [APPROVED, Handling(key=lambda: "once")])
async def test_a_safeguard_for_an_app_tool_is_not_silently_dropped(safeguard, pay, paid):
    declared = (app := App()).tool(effect=Effect.EXTERNAL)(pay)

    async def llm(messages):
        return await consigne.ai.call_tool(declared, {})

    consigne.ai.register(app, llm, effects={"pay": safeguard})
    task = await submitted(app)
    assert (paid, task.state) == ([], "FAILED")
    assert "@app.tool" in task.failure.message
