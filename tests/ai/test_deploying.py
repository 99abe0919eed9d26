"""Checking a deployment, renaming a tool and forking a task, with an LLM agent."""

import pytest
from pydantic_ai import Agent, Tool

from consigne.ai import Handling, task_tools
from consigne.testing import TestEngine
from tests.ai.scripted import TOKENS, Script, app_of, recorded, results

ASK = ("ask_person", {"question": "Go on?"})


def clerk(paid, model, name="pay", **options):
    def pay(amount: int) -> str:
        paid.append(amount)
        return "Receipt"

    return app_of(Agent(model, tools=[Tool(pay, name=name)], toolsets=[task_tools()]), **options)


@pytest.mark.parametrize(
    ("name", "formerly", "findings"), [("pay", (), []), ("transfer", (), ["DIVERGES"]), ("transfer", ["pay"], [])]
)
async def test_a_check_calls_no_model_and_predicts_what_a_renamed_tool_does(tmp_path, name, formerly, findings):
    async def pay_if_it_seems_unpaid(messages):
        return "Done" if "Receipt" in results(messages) else (name, {"amount": 5})

    paid, model, db = [], Script(("pay", {"amount": 5}), ASK, pay_if_it_seems_unpaid), tmp_path / "consigne.db"
    changed = clerk(paid, model, name, effects={name: Handling(formerly=formerly)})
    async with TestEngine(clerk(paid, model), db) as engine:
        task = await engine.submit("llm")
        report = await changed.check(f"sqlite:///{db}")
        assert ([group.kind for group in report.groups], report.checked, len(model.requests)) == (findings, 1, 2)
        engine.app = changed
        await engine.restart()
        await engine.reply((await engine.waits(task.id))[0], "Yes")
        assert ((await engine.get(task.id)).state, paid) == ("WAITING" if findings else "COMPLETED", [5])
    assert findings or model.results == ["Receipt", "Yes"]


async def test_a_fork_asks_the_model_again_from_that_request_and_repeats_no_effect(db_url):
    paid, answers = [], iter(["First", "Second"])

    async def conclude(_):
        return next(answers)

    model = Script(("pay", {"amount": 5}), conclude)
    async with TestEngine(clerk(paid, model), db_url) as engine:
        task = await engine.submit("llm")
        fork = await engine.fork_task(task.id, (await engine.calls(task.id))[-1].id)
        await engine.settle()
        assert ((await engine.outcome(fork.id)).summary, (await recorded(engine, fork)).tokens) == ("Second", TOKENS)
    assert (paid, len(model.requests), model.results) == ([5], 3, ["Receipt"])


async def test_a_task_whose_recorded_tool_is_gone_asks_before_it_completes():
    paid, model = [], Script(("pay", {"amount": 5}), ASK, "Nothing was paid")
    async with TestEngine(clerk(paid, model)) as engine:
        task = await engine.submit("llm")
        engine.app = clerk(paid, model, "transfer")
        await engine.restart()
        await engine.reply((await engine.waits(task.id))[0], "Yes")
        (wait,) = await engine.waits(task.id)
        assert (wait.approval.kind, paid) == ("DIVERGENCE", [5])
        await engine.reply(wait, True)
        assert (await engine.get(task.id)).state == "COMPLETED"
