"""Real MCP servers, over stdio and HTTP."""

import asyncio
import os
import re
import signal
import sys
from collections import Counter
from pathlib import Path
from types import SimpleNamespace
from uuid import uuid4

import pytest
import uvicorn
from fastmcp.client.transports import StdioTransport
from pydantic_ai import Agent
from pydantic_ai.mcp import MCPToolset
from starlette.applications import Starlette
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from consigne import Effect, NewTask, Verification
from consigne.ai import task_tools
from consigne.ai.pydantic_ai import private
from consigne.ai.tool_names import legal_name
from consigne.testing import TestEngine
from tests.ai.scripted import Script, app_of, tool_calls
from tests.support.client import until
from tests.support.ports import free_port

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


@pytest.fixture
async def counter():
    """An HTTP server that counts the calls of each session. `counter.sessions` has those that are open."""
    counts, sessions = Counter(), set()

    async def mcp(request):
        session = request.headers.get("mcp-session-id")
        if request.method == "DELETE":
            sessions.discard(session)
        if request.method != "POST":
            return Response(status_code=200 if request.method == "DELETE" else 405)
        message = await request.json()
        if "id" not in message:
            return Response(status_code=202)
        if message["method"] == "initialize":
            sessions.add(session := uuid4().hex)
            about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "counter", "version": "1"}}
            reply = {"result": {"protocolVersion": "2025-06-18", **about}}
        elif message["method"] == "tools/list":
            schema = {"type": "object", "properties": {"by": {"type": "integer"}}}
            reply = {"result": {"tools": [{"name": "counter.add", "inputSchema": schema}]}}
        elif message["method"] == "tools/call":
            counts[session] += int(message["params"]["arguments"]["by"])
            reply = {"result": {"content": [{"type": "text", "text": f"Now {counts[session]}"}]}}
        else:
            reply = {"error": {"code": -32601, "message": "Method not found"}}
        headers = {"mcp-session-id": session} if session else None
        return JSONResponse({"jsonrpc": "2.0", "id": message["id"], **reply}, headers=headers)

    api, port = Starlette(routes=[Route("/mcp", mcp, methods=["GET", "POST", "DELETE"])]), free_port()
    server = uvicorn.Server(uvicorn.Config(api, port=port, log_config=None, lifespan="off"))
    serving = asyncio.create_task(server.serve())
    await until(lambda: server.started)
    toolset = MCPToolset(url := f"http://127.0.0.1:{port}/mcp", init_timeout=60)
    yield SimpleNamespace(toolset=toolset, url=url, sessions=sessions)
    server.should_exit = True
    await serving


async def test_an_http_session_lasts_for_the_attempt_and_names_are_made_legal(counter):
    name = legal_name("counter.add")
    model = Script(
        (name, {"by": 1}), (name, {"by": "2"}), ("ask_person", {"question": "More?"}), (name, {"by": 5}), "."
    )
    agent = Agent(model, toolsets=[counter.toolset, task_tools("ask_person")])
    async with TestEngine(app_of(agent, effects={"counter.add": Effect.IDEMPOTENT})) as engine:
        task = await engine.submit("llm")
        await until(lambda: not counter.sessions)
        await engine.reply((await engine.waits(task.id))[0], "Yes")
        assert {call.effect for call in await tool_calls(engine, task)} == {"IDEMPOTENT"}
        await until(lambda: not counter.sessions)
    assert model.results[:4] == ["Now 1", "Now 3", "Yes", "Now 5"]
    assert re.fullmatch(r"counter_add_\w{6}", name)


@pytest.mark.parametrize(
    ("per_run_step", "new_each_time", "counts"),
    [(True, False, [1, 2, 3]), (True, True, [1, 2, 1]), (False, True, [1, 2, 3])],
)
async def test_a_dynamic_toolset_has_the_sessions_of_a_plain_run(counter, per_run_step, new_each_time, counts):
    add = (legal_name("counter.add"), {"by": 1})
    agent = Agent(model := Script([add, add], add, "Done"))

    @agent.toolset(per_run_step=per_run_step)
    def server(ctx):
        return MCPToolset(counter.url, init_timeout=60) if new_each_time else counter.toolset

    async with TestEngine(app_of(agent)) as engine:
        await engine.submit("llm")
        await until(lambda: not counter.sessions)
    assert [*sorted(model.results[:2]), model.results[2]] == [f"Now {count}" for count in counts]


def test_the_default_read_timeout_does_not_cut_a_long_call_short():
    def seconds(**options):
        own = private.with_own_client(MCPToolset("http://127.0.0.1:1/mcp", **options))
        return own.client._session_kwargs["read_timeout_seconds"]

    assert (seconds() > 86_400, seconds(read_timeout=20)) == (True, 20)
