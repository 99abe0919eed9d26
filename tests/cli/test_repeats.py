"""Calls that may repeat earlier ones, and calls in doubt, as the terminal puts them to a person."""

import pytest

from consigne import Client
from consigne.cli import results, terminal
from consigne.cli.follower import Follower
from consigne.cli.target import Session
from tests.browser.agents import app
from tests.client.conftest import serving
from tests.support.client import until
from tests.support.processes import TOKEN

ANSWERS = [(["1"], "R-2"), (["2"], "R-1"), (["3", "Once is enough"], None)]
"""What the person types for a new action, the same action and a refusal, and the receipt that the task then has."""


@pytest.fixture
async def client(tmp_path):
    async with serving(str(tmp_path / "db"), app) as url, Client(url, TOKEN) as client:
        yield client


@pytest.fixture
def watch(client, tmp_path, monkeypatch, capsys):
    """Follows a task with these lines as its input. Gives the task, and what was shown."""

    async def watch(task_id, lines):
        (typed := tmp_path / "typed").write_text("\n".join(lines))
        with typed.open() as file:
            monkeypatch.setattr(terminal, "_STDIN", file.fileno())
            task = await Follower(Session(client, terminal.Terminal(), None), task_id).follow()
        results.print_task(task, {}, {})
        shown = capsys.readouterr()
        return task, shown.err + shown.out

    return watch


async def repeat(client):
    task = await client.submit("rewording", "Ask first")
    question = await task.next_wait()
    await client.verify_call((await task.get()).unverified_calls[0].id, "HAPPENED", "R-1")
    await client.answer_question((await until(task.next_wait, lambda wait: wait.kind == "QUESTION")).id, "Yes")
    return question.task.id


async def divergence(client):
    return (await client.retry_task((await client.run("compensator", "Go")).id)).id


@pytest.mark.parametrize(
    ("start", "earlier", "proposed"), [(repeat, "Broken", "Arrived broken"), (divergence, "Late", "Delivered late")]
)
async def test_a_possible_repeat_shows_both_calls_and_takes_three_answers(client, watch, start, earlier, proposed):
    for lines, receipt in ANSWERS:
        task, shown = await watch(await start(client), lines)

        assert f'Already made: refund {{"order": "A-17", "reason": "{earlier}"}}' in shown
        assert f'Now asked for: refund {{"order": "A-17", "reason": "{proposed}"}}' in shown
        assert task.outcome.summary == receipt if receipt else "Once is enough" in task.failure.message


async def test_a_verification_asks_about_its_held_call_too(client, watch):
    for lines, receipt in ANSWERS:
        handle = await client.submit("rewording", "Go")
        await until(handle.next_wait, lambda wait: wait.held_call)

        task, shown = await watch(handle.id, ["y", "R-1", lines[0]])

        assert shown.count("Did it happen?") == shown.count("The agent has since asked for refund") == 1
        assert task.finished_at and (task.outcome and task.outcome.summary) == receipt


async def test_a_completed_task_shows_its_unverified_calls(client, watch):
    task, shown = await watch((await client.run("rewording", "Give up")).id, [])

    assert task.state == "COMPLETED"
    assert 'Not known to have happened: refund {"order": "A-17", "reason": "Broken"}' in shown
