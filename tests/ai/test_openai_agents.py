"""The OpenAI Agents SDK's own features. What all kinds of agent share is in test_behaviour.py.

Each test imports the framework itself, so that a process which runs none of them does not pay for that.
"""

import sys
from pathlib import Path

import pytest

import consigne.ai
from consigne import App
from consigne.testing import TestEngine
from tests.ai.kinds import agents_model, app_of_guide
from tests.ai.provider import says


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
