"""What both endpoints share: the guides' examples, sign-in, origin checks, limits, and being optional."""

import asyncio
import subprocess
import sys
from types import SimpleNamespace

import httpx
import pytest
from starlette.applications import Starlette
from starlette.routing import Mount

from consigne import App
from consigne.server.protocols import routes
from tests.engine.auth.agents import served
from tests.engine.auth.test_sign_in import provider, running, signed  # noqa: F401
from tests.server.protocols.agents import app
from tests.server.protocols.clients import a2a_client, mcp_client, send, task_request
from tests.support.client import Client, until
from tests.support.pages import names_of

PATHS = ["/mcp", "/a2a/echo"]
ACCEPT = {"accept": "application/json, text/event-stream", "content-type": "application/json"}


@pytest.mark.parametrize("page", ["mcp.md", "a2a.md"])
async def test_the_guides_example_gets_its_report(server, page):
    assert await names_of(page)["write_report"](server.url, server.token) == "# Third quarter — Formal"


@pytest.mark.parametrize("path", PATHS)
async def test_tokens_origins_and_limits_are_checked(api, path):
    async def post(content=b"{}", **headers):
        return await api.http.post(path, content=content, headers=ACCEPT | headers)

    assert (await post(authorization="")).status_code == (await post(authorization="Bearer no")).status_code == 401
    assert (await post(origin="https://other.example")).status_code == 403
    listed = {"origin": "https://app.example"}
    assert (await post(**listed)).headers["access-control-allow-origin"] == "https://app.example"
    assert (await post(authorization="", cookie="user=ada", **listed)).status_code == 401
    too_large = await post(b" " * (2 << 20))
    assert too_large.status_code == 413 and "CONSIGNE_MAX_BODY_BYTES" in too_large.text
    assert "CONSIGNE_MAX_JSON_DEPTH" in (await post(b"[" * 101 + b"]" * 101)).json()["error"]["message"]
    for broken in (b"{", b"[" * 5000, b"\xff"):
        assert (await post(broken)).json()["error"]["code"] == -32700
    assert (await post(b"[]")).json()["error"]["code"] in (-32600, -32602)


async def test_a_card_is_shown_only_to_those_who_may_start_the_agent(api, mint):
    async def card(agent, **headers):
        return await api.http.get(f"/a2a/{agent}/.well-known/agent-card.json", headers=headers)

    requester = {"authorization": f"Bearer {(await mint('ada'))['token']}"}
    hidden, absent = await card("booker", **requester), await card("absent", **requester)
    assert (hidden.status_code, hidden.text) == (404, absent.text)
    assert (await card("echo", authorization="")).status_code == 401
    proxied = (await card("résumé.writer", **{"x-forwarded-proto": "https", "host": "agents.example"})).json()
    assert proxied["supportedInterfaces"][0]["url"] == "https://agents.example/a2a/r%C3%A9sum%C3%A9.writer"


async def test_a_jwt_signs_in_and_an_mcp_client_is_told_who_issues_one(tmp_path, provider):  # noqa: F811
    async with running(str(tmp_path / "consigne.db"), **provider.settings) as server:
        challenge = (await server.http.post("/mcp")).headers["www-authenticate"]
        metadata = (await server.http.get(challenge.split('"')[1])).json()
        assert metadata == {"resource": f"{server.url}/mcp", "authorization_servers": ["https://id.example"]}
        async with mcp_client(server, signed()) as client:
            agent = (await client.list_tools()).tools[0].name
        async with a2a_client(server, agent, signed(), streaming=False, polling=True) as client:
            task = await send(client, "by-jwt", "Go")
        assert (await server.engine.task(task.id)).owner == "ada"


@pytest.mark.parametrize(("path", "extra"), [("/mcp", "mcp"), ("/a2a/echo", "a2a")])
async def test_without_its_extra_an_endpoint_says_what_to_install(tmp_path, monkeypatch, path, extra):
    monkeypatch.setattr(routes, "_endpoints", {})
    monkeypatch.delitem(sys.modules, f"consigne.server.protocols.{extra}.endpoint", raising=False)
    monkeypatch.setitem(sys.modules, extra, None)
    server = App().asgi(str(tmp_path / "consigne.db"))
    async with server.lifespan(), httpx.AsyncClient(transport=httpx.ASGITransport(server)) as http:
        response = await http.post(f"http://test{path}")
    assert response.status_code == 404 and f"consigne[{extra}]" in response.text


def test_a_server_starts_without_importing_either_sdk():
    program = "import sys, consigne.server.running; assert not {'mcp', 'mcp_types', 'a2a'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", program], check=True)


async def test_under_a_mount_links_work_and_a_client_that_leaves_is_not_waited_for(tmp_path):
    asgi = app.asgi(tmp_path / "consigne.db", token="admin-token")
    async with served(Starlette(routes=[Mount("/agents", asgi)]), asgi.lifespan()) as url:
        server = SimpleNamespace(url=f"{url}/agents", token="admin-token")
        for page in ("mcp.md", "a2a.md"):
            assert await names_of(page)["write_report"](server.url, server.token) == "# Third quarter — Formal"
        async with a2a_client(server, "waiter", streaming=False) as client, Client(server.url, server.token) as api:
            sending = asyncio.create_task(send(client, "left", "Wait"))
            [task] = await until(lambda: asgi.service.engine.tasks(agent="waiter"))
            await api.wait(task.id, "SIGNAL")
            assert len(asgi.service.watch.trees) == 1
            sending.cancel()
            await until(lambda: len(asgi.service.watch.trees) == 0)
            assert (await api.task(task.id))["state"] == "WAITING"


async def test_both_give_the_data_that_graphql_gives(server, api):
    expected = (await api.finished(task_id := await api.create("measurer"), "outcome { data }"))["outcome"]["data"]
    async with mcp_client(server, tasks=True) as client:
        checked = await client.call_tool("consigne_check_task", {"task_id": task_id})
        polled = await task_request(client, "get", task_id)
    assert checked.structured_content["data"] == polled["result"]["structuredContent"]["data"] == expected
    body = {"jsonrpc": "2.0", "id": 1, "method": "GetTask", "params": {"id": task_id}}
    reply = (await api.http.post("/a2a/measurer", json=body, headers={"A2A-Version": "1.0"})).json()
    assert reply["result"]["artifacts"][0]["parts"][1]["data"] == expected
