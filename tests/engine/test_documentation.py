"""The examples in the pages on writing and testing agents."""

import re
import sys
from pathlib import Path
from types import ModuleType

import pytest

from consigne import NewFile
from tests.engine.watching import respond, summary


def examples(page):
    text = (Path(__file__).parents[2] / "docs" / page).read_text()
    return "\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL))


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


async def test_the_embedded_example_runs(shop, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    await shop.main()
    assert capsys.readouterr().out == "COMPLETED 12.5\n"
