import re
import runpy
import sys
from datetime import timedelta

import httpx
import pytest

from consigne import Contract, Destination
from consigne.ai.pydantic_ai import mcp_config
from consigne.testing import TestEngine
from tests.ai.provider import says
from tests.support.client import Client
from tests.support.ports import free_port
from tests.support.processes import ROOT, TOKEN, Process, environment


@pytest.fixture
def chaser(monkeypatch, tmp_path):
    monkeypatch.setenv("CHASER_OFFICE", str(tmp_path))
    monkeypatch.delenv("CHASER_MODEL", raising=False)
    return runpy.run_path(str(ROOT / "examples/invoice_chaser/chaser.py"))["app"]


def texts(folder):
    return sorted(path.read_text() for path in folder.iterdir())


async def test_the_chaser_reminds_once_escalates_after_a_week_and_delivers_a_report(chaser, db_url, tmp_path):
    async with TestEngine(chaser, db_url) as engine:
        task = await engine.submit("invoice_chaser", contract=Contract(deliver_to=(Destination("drive"),)))
        approvals = await engine.waits(task.id)
        assert ([wait.kind for wait in approvals], (tmp_path / "sent").exists()) == (["APPROVAL"] * 2, False)
        for approval in approvals:
            await engine.reply(approval, True)
            await engine.crash()
        await engine.signal_task(task.id, "paid:INV-7")
        await engine.advance(timedelta(days=6))
        assert (await engine.get(task.id)).state == "WAITING"
        await engine.advance(timedelta(days=1, seconds=1))
        assert (await engine.outcome(task.id)).summary == "1 of 2 overdue invoices are paid."
    assert [re.search(r"INV-\d", text)[0] for text in texts(tmp_path / "sent")] == ["INV-7", "INV-9"]
    assert ["INV-9" in ticket for ticket in texts(tmp_path / "tickets")] == [True]
    (report,) = texts(tmp_path / "drive")
    assert "INV-7, Northwind, 1250.00: paid\n- INV-9, Fabrikam, 88.20: escalated" in report


async def test_the_chaser_drafts_with_a_model_and_sends_only_what_is_approved(chaser, provider, monkeypatch, tmp_path):
    for name, value in {**provider.env, "CHASER_MODEL": "openai-chat:local"}.items():
        monkeypatch.setenv(name, value)
    provider.script(says("Kindly pay."), says("Kindly pay."))
    async with TestEngine(chaser) as engine:
        task = await engine.submit("invoice_chaser")
        await engine.restart()
        for approval in await engine.waits(task.id):
            await engine.reply(approval, "INV-7" in str(approval.approval.arguments), note="They called")
        await engine.reply((await engine.waits(task.id))[0])
        report = await engine.read_file((await engine.outcome(task.id)).files[0].id)
    assert b"not reminded (They called)" in report
    assert ["Kindly pay." in text for text in texts(tmp_path / "sent")] == [True]
    assert len(provider.requests) == 2


async def test_consigne_runs_inside_a_fastapi_app_with_its_own_tortoise_models(db_url, tmp_path):
    url = f"http://127.0.0.1:{(port := free_port())}"
    command = [sys.executable, "-m", "uvicorn", "--app-dir", ROOT / "examples", "fastapi_shop:api", "--port", port]
    shop = Process(command, tmp_path, environment(db=db_url, token=TOKEN), tmp_path / "log").start(wait=False)
    try:
        shop.wait_for_log("Uvicorn running")
        async with httpx.AsyncClient(base_url=url, trust_env=False) as http, Client(f"{url}/agents", TOKEN) as api:
            order = (await http.post("/orders", json={"item": "tea"})).json()
            await api.answer((await api.wait(order["task"], "QUESTION"))["id"], "ship")
            assert (await api.finished(order["task"]))["state"] == "COMPLETED"
            assert (await http.get(f"/orders/{order['id']}")).json() == {"item": "tea", "status": "ship"}
        shop.terminate()
        assert "Traceback" not in shop.log
    finally:
        shop.kill()


async def test_the_manuals_agents_and_mcp_file_work(provider, monkeypatch, tmp_path):
    for name, value in {**provider.env, "CRM_KEY": "key"}.items():
        monkeypatch.setenv(name, value)
    page, names = (ROOT / "docs/llm-agents.md").read_text(), {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    provider.script(
        says(("delegate", {"agent": "support", "request": "Order 7 broke", "contribution": "A remedy"})),
        says(("find_order", {"number": 7}), ("refund", {"number": 7})),
        says("Refunded"),
        says(("finish", {"kind": "synthesis", "summary": "Settled"})),
        says("Purr more"),
    )
    async with TestEngine(names["app"]) as engine:
        assert (await engine.outcome((await engine.submit("lead")).id)).summary == "Settled"
        assert "Order 7 is refunded." in str(provider.requests[2])
        task = await engine.submit("slogan")
        await engine.reply((await engine.waits(task.id))[0], "cats")
        assert (await engine.outcome(task.id)).summary == "Purr more"

    (tmp_path / "mcp.json").write_text(re.search(r"```json\n(.*?)```", page, re.DOTALL)[1])
    servers = mcp_config.load(tmp_path / "mcp.json")
    assert (servers.trusted, servers.effects) == (["crm"], {"wiki_search": "READ"})
