"""On PostgreSQL, a busy process commits its waiting operations in two halves, each on a guess."""

import asyncio
from collections import Counter

import pytest

from consigne import NewTask, TaskState
from consigne.engine.rules import registration
from consigne.engine.storage.batch import Operation
from consigne.engine.storage.overlap import Overlap
from consigne.models import Process


@pytest.fixture
def db_url(postgres_url):
    return postgres_url


def tasks_that_wait(count):
    """For each task, a write in the background and then one that it awaits."""
    return [Operation(print, (), future=future) for _ in range(count) for future in (None, asyncio.Future())]


def after_a_commit_of(seconds):
    overlap = Overlap()
    overlap.note_commit(tasks_that_wait(1), seconds)
    return overlap


async def test_a_crowd_is_halved_once_and_its_halves_then_take_turns():
    overlap = after_a_commit_of(0.001)
    assert [overlap.count_to_commit(tasks_that_wait(count)) for count in (200, 100, 100)] == [200, 200, 200]


async def test_a_few_tasks_share_one_commit():
    assert after_a_commit_of(0.001).count_to_commit(tasks_that_wait(16)) == 32


async def test_a_crowd_shares_one_commit_if_commits_are_slow():
    assert after_a_commit_of(0.02).count_to_commit(tasks_that_wait(200)) == 400


@pytest.mark.parametrize(("tasks", "count"), [(1, 400), (100, 200)], ids=["small commits", "large commits"])
async def test_halving_stops_once_small_commits_have_become_slow(tasks, count):
    overlap = after_a_commit_of(0.001)
    for _ in range(8):
        overlap.note_commit(tasks_that_wait(tasks), 0.02)
    assert overlap.count_to_commit(tasks_that_wait(200)) == count


async def test_after_a_wrong_guess_only_small_batches_are_guessed_and_none_is_halved():
    overlap, crowd = after_a_commit_of(0.001), tasks_that_wait(200)
    overlap.note_wrong_guess(crowd)
    assert overlap.is_worth_guessing(tasks_that_wait(5)) and not overlap.is_worth_guessing(crowd)
    assert overlap.count_to_commit(crowd) == 400


async def test_an_announcement_behind_many_renewals_is_not_overtaken_by_a_newer_one(start):
    store = (await start()).store
    store.committer._overlap.note_commit([], 0.001)
    id, newer = store.committer.process.id, []

    def announce(*agents):
        return store.submit(Operation(registration.announce, (id, agents), urgent=True))

    def renew(tx):
        if not newer:  # The process withdraws its agent while the renewals commit.
            newer.append(announce())

    await asyncio.gather(*(store.submit(Operation(renew, (), urgent=True)) for _ in range(100)), announce("payer"))
    await newer[0]
    assert not (await store.db.get(Process, id)).agents


async def test_a_crowd_pays_once_and_in_order_while_another_server_changes_its_trees(app, start):
    paid = []

    @app.tool()
    async def pay(order: str, month: int) -> None:
        paid.append((order, month))

    @app.agent()
    async def payer(ctx):
        for month in range(8):
            await ctx.call(pay, ctx.request, month)
        return await ctx.wait_for_signal("end")

    worker, front = await start(), await start(work=False)
    orders = [f"order {number}" for number in range(80)]
    tasks = await asyncio.gather(*(worker.create_task(NewTask("payer", order)) for order in orders))
    for task, order in zip(tasks, orders, strict=True):
        await front.signal_task(task.id, "end", order)
    finished = await asyncio.gather(*(worker.finished(task.id) for task in tasks))
    assert Counter(task.state for task in finished) == {TaskState.COMPLETED: 80}
    assert [task.outcome.summary for task in finished] == orders
    assert sorted(paid, key=lambda payment: orders.index(payment[0])) == [(o, m) for o in orders for m in range(8)]
