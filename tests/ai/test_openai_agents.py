"""The OpenAI Agents SDK's own features. What all kinds of agent share is in test_behaviour.py.

Each test imports the framework itself, so that a process which runs none of them does not pay for that.
"""

import sys
from decimal import Decimal
from pathlib import Path
from unittest.mock import Mock

import pytest

import consigne.ai
from consigne import App, Limits
from consigne.testing import TestEngine
from tests.ai.kinds import MODEL, agents_model, app_of_guide
from tests.ai.provider import USAGE, fails, says
from tests.ai.scripted import recorded


def engine_for(agent, **options):
    consigne.ai.register(app := App(), agent, **options)
    return TestEngine(app)


@pytest.mark.logs_errors("Error streaming response")
async def test_the_guides_agents_hand_off_and_wait_for_approval(provider, monkeypatch):
    order = {"number": 7}
    cut = says("Ref", finish="max_output_tokens")
    provider.script(
        says(("find_order", order)), says(("transfer_to_refunds", {})), says(("refund", order)), cut, says("Refunded")
    )
    async with TestEngine(app_of_guide("openai-agents.md", provider, monkeypatch)) as engine:
        task = await engine.submit("support")
        await engine.restart()
        await engine.reply((await engine.waits(task.id))[0], True)
        assert "max_tokens" in (await engine.get(task.id)).failure.message
        await engine.retry_task(task.id)
        await engine.settle()
        assert (await engine.outcome(task.id)).summary == "Refunded"
    assert (len(provider.requests), "Order 7 is refunded." in str(provider.requests[-1])) == (5, True)


async def test_a_guardrail_that_runs_an_agent_is_paid_for_once_and_can_stop_the_run(provider):
    from agents import Agent, GuardrailFunctionOutput, Runner, function_tool, input_guardrail

    paid, judge = [], Agent("judge", model=agents_model(provider.url))

    @input_guardrail
    async def polite(context, agent, text):
        verdict = (await Runner.run(judge, text)).final_output
        return GuardrailFunctionOutput(verdict, tripwire_triggered=verdict == "rude")

    async def is_large(context, arguments, call_id):
        return arguments["amount"] > 100

    @function_tool(needs_approval=is_large)
    def pay(amount: int) -> str:
        paid.append(amount)
        return "Paid"

    amounts = [says(("pay", {"amount": amount})) for amount in (5, 5.5, 500)]
    provider.script(says("fine"), *amounts, says("Done"), says("rude"))
    clerk = Agent(
        "clerk", model=judge.model, tools=[pay], input_guardrails=[polite], instructions=lambda context, agent: "Pay."
    )
    async with engine_for(clerk, stream=False) as engine:
        task = await engine.submit("clerk")
        assert paid == [5]
        await engine.restart()
        await engine.reply((await engine.waits(task.id))[0], True)
        assert (await engine.outcome(task.id)).summary == "Done"
        assert (await recorded(engine, task)).tokens == 5 * USAGE["total_tokens"]
        assert "Rejected, nothing happened" in str(provider.requests[-1])
        assert "InputGuardrailTripwireTriggered" in (await engine.submit("clerk")).failure.message
    assert (paid, len(provider.requests)) == ([5, 500], 6)


@pytest.mark.logs_errors("Error invoking MCP tool")
async def test_an_mcp_servers_tools_are_journalled(provider, tmp_path):
    from agents import Agent
    from agents.mcp import MCPServerStdio

    ledger = tmp_path / "ledger"
    command = {"command": sys.executable, "args": [str(Path(__file__).with_name("shop_server.py")), str(ledger)]}
    shop = MCPServerStdio(command, name="shop", client_session_timeout_seconds=60, require_approval={"order": "always"})
    calls = [("price", {"item": "tea"}), ("price", {}), ("order", {"item": "faulty"})]
    provider.script(*map(says, calls), says("Done"))
    buyer = Agent("buyer", model=agents_model(provider.url), mcp_servers=[shop])
    async with engine_for(buyer, trust_hints=["shop"]) as engine:
        task = await engine.submit("buyer")
        await engine.restart()
        await engine.reply((await engine.waits(task.id))[0], True)
        assert (await engine.outcome(task.id)).summary == "Done"
    price, invalid, unknown = (str(m["content"]) for m in provider.requests[-1]["messages"] if m["role"] == "tool")
    assert ("42" in price, "Invalid arguments" in invalid, "Effect unknown" in unknown) == (True, True, True)
    assert ledger.read_text().splitlines() == ["price tea", "order faulty"]


def test_a_tool_that_would_escape_the_journal_is_refused_even_behind_a_handoff():
    from agents import Agent, HostedMCPTool, handoff

    hosted = HostedMCPTool({"type": "mcp", "server_label": "crm", "server_url": "http://127.0.0.1/mcp"})
    sales = Agent("sales", tools=[hosted])
    with pytest.raises(ValueError, match="sales's HostedMCPTool cannot be journalled"):
        engine_for(Agent("triage", handoffs=[handoff(sales)]))


@pytest.mark.parametrize("streamed", [False, True])
async def test_an_agent_as_a_tool_is_budgeted_asks_for_approval_and_is_retried(provider, streamed):
    from agents import Agent, function_tool

    paid = []

    @function_tool(needs_approval=True)
    def pay(amount: int) -> str:
        paid.append(amount)
        return "Receipt"

    cashier = Agent("cashier", model=agents_model(provider.url), tools=[pay])
    tool = cashier.as_tool("cashier", "Pays.", needs_approval=True, on_stream=(lambda _: None) if streamed else None)
    costly = says(("pay", {"amount": 5}), usage=USAGE | {"prompt_tokens": 4480, "total_tokens": 4500})
    provider.script(says(("cashier", {"input": "Pay 50"})), costly, fails(401, "No"), says("Paid 5"), says("Done"))
    async with engine_for(Agent("clerk", model=cashier.model, tools=[tool])) as engine:
        task = await engine.submit("clerk", limits=Limits(tokens=5000))
        await engine.decide_approval((await engine.waits(task.id))[0].id, True, arguments={"input": "Pay 5"})
        await engine.settle()
        await engine.restart()
        await engine.reply((await engine.waits(task.id))[0], True)
        assert ([wait.kind for wait in await engine.waits(task.id)], len(provider.requests)) == (["BUDGET"], 2)
        await engine.set_budget(task.id, Limits(tokens=50_000))
        await engine.settle()
        assert "refused the API key" in (await engine.get(task.id)).failure.message
        await engine.retry_task(task.id)
        await engine.settle()
        assert (await engine.outcome(task.id)).summary == "Done"
        assert (await recorded(engine, task)).tokens == 4500 + 3 * USAGE["total_tokens"]
    assert (paid, len(provider.requests), provider.requests[1]["messages"][0]["content"]) == ([5], 5, "Pay 5")
    assert all(text in str(provider.requests[-1]) for text in ("A reviewer changed", "Paid 5"))


async def test_a_replay_exports_no_trace_span_or_usage_again(provider):
    from agents import Agent, function_tool, set_trace_provider
    from agents.tracing import get_trace_provider
    from agents.tracing.provider import DefaultTraceProvider

    @function_tool
    def look() -> str:
        return "Seen"

    @function_tool(needs_approval=True)
    def pay() -> str:
        return "Paid"

    exported, usual, in_memory = [], get_trace_provider(), DefaultTraceProvider()  # A new provider has no uploader.
    keep = Mock(side_effect=lambda item: exported.extend(filter(None, [item.export()])))
    in_memory.register_processor(Mock(on_trace_start=keep, on_span_end=keep))
    in_memory.set_disabled(False)
    provider.script(says(("look", {})), says(("pay", {})), says("Done"))
    set_trace_provider(in_memory)
    try:
        async with engine_for(Agent("clerk", model=agents_model(provider.url), tools=[look, pay])) as engine:
            task = await engine.submit("clerk")
            await engine.restart()
            await engine.reply((await engine.waits(task.id))[0], True)
    finally:
        set_trace_provider(usual)
    (trace,) = (item for item in exported if item["object"] == "trace")
    spans = [item["span_data"] for item in exported if item.get("trace_id") == trace["id"]]
    assert len(spans) == len(exported) - 1
    assert [span["output"] for span in spans if span["type"] == "function" and span["output"]] == ["Seen", "Paid"]
    assert [span["usage"]["input_tokens"] for span in spans if span["type"] == "generation"] == [100] * 3
    totals = [span["data"]["usage"] for span in spans if span.get("name") == "task"]
    assert [usage["input_tokens"] for usage in totals] == [200]


@pytest.mark.parametrize("nesting", ["as_tool", "function_tool"])
@pytest.mark.parametrize(
    ("inner_model", "millionths"),
    [("gpt-4o-mini", 100 * Decimal("0.15") + 20 * Decimal("0.60")), ("our-own", 1200), (MODEL, 1200)],
)
async def test_a_nested_agent_inherits_the_price_unless_its_other_model_has_a_list_price(
    provider, nesting, inner_model, millionths
):
    from agents import Agent, Runner, function_tool

    inner = Agent("inner", model=agents_model(provider.url))
    inner.model.model = inner_model

    async def helper(input: str) -> str:
        return (await Runner.run(inner, input)).final_output

    tool = inner.as_tool("helper", "Helps.") if nesting == "as_tool" else function_tool(helper)
    provider.script(says(("helper", {"input": "Help"})), says("Helped"), says("Done"))
    clerk = Agent("clerk", model=agents_model(provider.url), tools=[tool])
    async with engine_for(clerk, price=consigne.ai.Price(10, 10)) as engine:
        assert (await engine.submit("clerk")).outcome.summary == "Done"
        assert (await engine.usage()).total.cost * 1_000_000 == 2 * 1200 + millionths
