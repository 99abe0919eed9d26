"""The examples in the pages on writing and testing agents."""

import re
import sys
from types import ModuleType, SimpleNamespace

import pytest

from consigne import NewFile, Verification
from tests.support.pages import blocks, names_of
from tests.support.tasks import respond, summary


def examples(page):
    return "\n".join(blocks(page, "python"))


@pytest.fixture
def shop(monkeypatch):
    monkeypatch.setitem(sys.modules, "shop", module := ModuleType("shop"))
    exec(examples("agents.md"), vars(module))
    return module


@pytest.mark.parametrize("name", re.findall(r"def (test_\w+)", examples("testing.md")))
async def test_the_example_tests_pass(shop, name):
    exec(examples("testing.md"), names := {})
    await names[name]()


async def test_the_example_agents_do_what_they_say(shop, start):
    engine = await start(shop.app)
    assert (await summary(engine, await engine.submit("chaser", "INV-7")), len(shop.mailbox)) == ("Reminded", 1)

    task = await engine.submit("collector")
    await respond(engine, task, "SIGNAL", {"cents": 950})
    assert await summary(engine, task) == "Received 950 cents"

    task = await engine.submit("counter", files=[NewFile("a.txt", "one two")])
    assert await engine.read_file(task.outcome.file_ids[0]) == b"a.txt: 2"


async def test_the_examples_of_each_rule_on_effects_do_what_they_say(start):
    page = SimpleNamespace(**names_of("replay.md"))
    page.lost_replies.update("12345")
    engine = await start(page.app)

    task = await engine.submit("payer", "1")
    await engine.advance(30)
    await respond(engine, task, "VERIFICATION", Verification(True, "Receipt 1"))
    assert await summary(engine, task) == "Receipt 1"

    task = await engine.submit("optimist", "2")
    assert (task.state, [wait.kind for wait in await engine.waits(task.id)]) == ("COMPLETED", ["VERIFICATION"])

    task = await engine.submit("cashier", "3")
    await engine.advance(601)
    assert (await summary(engine, task), len(page.charges)) == ("Charged 3", 1)

    task = await engine.submit("reworder", "4")
    await respond(engine, task, "VERIFICATION", Verification(True, "Receipt 3"))
    await respond(engine, task, "APPROVAL", False)
    assert await summary(engine, task) == "Left as it was"

    task = await engine.submit("seller", "5")
    await engine.retry_task(task.id)
    await engine.settle()
    assert [wait.approval.kind for wait in await engine.waits(task.id)] == ["DIVERGENCE"]

    assert await summary(engine, await engine.submit("refunder", "6")) == "Refunded 6"
    assert page.ledger == ["1", "2", "4", "5 deposit", "refund 5", "refund 6"]


async def test_the_embedded_example_runs(shop, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    await shop.main()
    assert capsys.readouterr().out == "COMPLETED 12.5\n"
