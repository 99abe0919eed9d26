"""A real MCP server, over stdio."""

import os
import signal
import sys
from pathlib import Path

import pytest
from fastmcp.client.transports import StdioTransport
from pydantic_ai import Agent
from pydantic_ai.mcp import MCPToolset

from consigne import NewTask, Verification
from consigne.testing import TestEngine
from tests.ai.scripted import Script, app_of, tool_calls
from tests.support.client import until

SERVER = str(Path(__file__).with_name("shop_server.py"))
PRICE = ("price", {"item": "tea"})


@pytest.fixture
def ledger(tmp_path):
    (path := tmp_path / "ledger").touch()
    return path


@pytest.fixture
async def shop(ledger):
    transport = StdioTransport(sys.executable, [SERVER, str(ledger)])
    yield MCPToolset(transport, init_timeout=60)
    await transport.close()


async def test_hints_count_only_if_trusted_and_a_servers_error_proves_nothing(shop, ledger):
    async def effects(model, **options):
        async with TestEngine(app_of(Agent(model, toolsets=[shop]), **options)) as engine:
            return [(call.effect, call.state) for call in await tool_calls(engine, await engine.submit("llm"))]

    assert await effects(Script(PRICE, "Done")) == [("EXTERNAL", "SUCCEEDED")]
    assert await effects(Script(PRICE, "Done"), trust_hints=True) == [("READ", "SUCCEEDED")]
    model = Script(("order", {"item": "tea", "quantity": "many"}), ("order", {"item": "faulty"}), "Done")
    assert await effects(model) == [("EXTERNAL", "REJECTED"), ("EXTERNAL", "UNKNOWN")]
    assert "quantity: it must be a whole number" in model.results[0]
    assert ledger.read_text().splitlines() == ["price tea", "price tea", "order faulty"]


async def test_a_server_killed_in_mid_call_gives_an_unknown_effect_and_is_started_again(shop, ledger):
    stall = ("order", {"item": "stall"})
    model = Script(stall, PRICE, stall, "Done")
    async with TestEngine(app_of(Agent(model, toolsets=[shop]))) as engine:
        task = await engine.create_task(NewTask("llm", "Order"))
        await until(lambda: "pid" in ledger.read_text())
        os.kill(int(ledger.read_text().split()[-1]), signal.SIGKILL)
        await engine.settle()
        (wait,) = await engine.waits(task.id)
        assert wait.kind == "VERIFICATION"
        await engine.reply(wait, Verification(True, "Found in the till"))
    assert model.results[0].startswith("Effect unknown")
    assert model.results[1:] == [42, "Found in the till"]
    assert ledger.read_text().count("order stall") == 1


async def test_a_server_that_cannot_start_fails_the_task_and_is_named():
    broken = MCPToolset(StdioTransport("no-such-program", []), id="till")
    async with TestEngine(app_of(Agent(Script("Done"), toolsets=[broken]))) as engine:
        task = await engine.submit("llm")
    assert task.state == "FAILED"
    assert "till" in task.failure.message
    assert "no-such-program" in task.failure.message
