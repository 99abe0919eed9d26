"""A quick agent goes on while its results and delegations commit, and nothing outside can tell."""

import asyncio
from itertools import count

import pytest

from consigne import Effect, NewTask, Rejected, Verification, current_call
from consigne.engine.replay.pace import Pace
from consigne.engine.rules import delegation
from consigne.models import Entry, Event, Task
from tests.faults.audit import Snapshot
from tests.support.latches import Held
from tests.support.tasks import begin, summary


@pytest.fixture(autouse=True)
def every_agent_is_quick(monkeypatch, request):
    if "pace" not in request.node.name:
        monkeypatch.setattr(Pace, "is_quick", True)
    monkeypatch.setattr("consigne.engine.replay.child_numbers._FRESH_SECONDS", 60)


def test_the_pace_is_quick_only_after_many_quick_steps_and_no_recent_slow_one():
    pace, seen = Pace(), []
    for seconds in [0.00005] * 30 + [0.5] + [0.00005] * 30:
        seen.append(pace.is_quick)
        pace.note_step(seconds)
    assert (seen[0], seen[30], any(seen[31:])) == (False, True, False)


async def test_effects_in_a_row_take_one_commit_each(app, start):
    @app.tool()
    async def act(number: int) -> int:
        return number

    @app.agent()
    async def series(ctx):
        return str(sum([await ctx.call(act, number) for number in range(50)]))

    engine = await start()
    before = engine.commits
    assert await summary(engine, await engine.submit("series")) == "1225"
    assert engine.commits - before < 80


async def test_of_many_results_that_arrive_together_only_a_few_go_ahead_of_their_commit(app, start):
    everybody, committed, went_ahead = asyncio.Barrier(40), set(), []

    @app.tool()
    async def act() -> str:
        await everybody.wait()
        return current_call().task_id

    @app.agent()
    async def actor(ctx):
        went_ahead.append(await ctx.call(act) not in committed)
        return "done"

    def note_results(commit):
        committed.update(event.task_id for event in commit.of(Event) if event.text == "SUCCEEDED")

    engine = await start()
    engine.store.on_commit(note_results, Event)
    await asyncio.gather(*(engine.run("actor", "Act") for _ in range(40)))
    assert 0 < sum(went_ahead) <= 4


async def test_a_result_or_a_child_is_durable_before_anything_outside_hears_of_it(app, start):
    @app.tool()
    async def pay() -> str:
        return "receipt"

    async def stored() -> list[str]:
        return [entry.state for entry in await engine.db.select(Entry, name__in=["pay", "helper"])]

    look = app.tool(effect=Effect.READ)(stored)

    @app.agent()
    async def helper(ctx):
        return "helped"

    @app.agent()
    async def teller(ctx):
        seen = []
        for reading in (lambda: ctx.call(look), lambda: ctx.unrecorded(stored), lambda: ctx.remember("x", stored)):
            await ctx.call(pay)
            seen.append(await reading())
            for _ in range(4):
                await ctx.delegate("helper", "Help")
            seen.append(await reading())
        return str([states.count("SUCCEEDED") for states in seen])

    engine = await start()
    assert await summary(engine, await engine.submit("teller")) == "[1, 5, 6, 10, 11, 15]"


def declare_manager(app, paid, children):
    @app.tool()
    async def pay(name: str) -> str:
        paid.append(name)
        return name

    @app.agent()
    async def clerk(ctx):
        return await ctx.call(pay, ctx.request)

    @app.agent()
    async def manager(ctx):
        clerks = [await ctx.delegate("clerk", f"{ctx.request} {number}") for number in range(children)]
        return str(len({(await each.outcome()).summary for each in clerks}))


async def test_a_loop_of_delegations_takes_few_commits(app, start):
    declare_manager(app, paid := [], children=100)
    engine = await start()
    before = engine.commits
    assert (await summary(engine, await engine.submit("manager")), len(paid)) == ("100", 100)
    assert engine.commits - before < 80


@pytest.mark.parametrize("moment", ["before", "after"])
async def test_no_crash_loses_or_doubles_a_child_or_an_effect(app, start, moment):
    declare_manager(app, paid := [], children=8)
    engine = await start()
    for commit in count(1):
        task = await begin(engine, "manager", str(commit))
        engine.crash_at(commit, moment)
        await engine.settle()
        for child in await engine.children(task.id):
            for wait in await engine.waits(child.id):
                await engine.reply(wait, Verification(child.title in paid, child.title))
        assert (await summary(engine, task), len(await engine.children(task.id))) == ("8", 8)
        if not engine.crashed:
            break
    assert len(paid) == len(set(paid)) == 8 * commit


@pytest.mark.parametrize(("steer", "state"), [("pause_task", "PAUSED"), ("cancel_task", "CANCELLED")])
async def test_a_child_that_is_on_its_way_shares_a_pause_or_a_cancel(app, start, steer, state):
    steering = []

    @app.agent()
    async def sleeper(ctx):
        await ctx.wait_for_signal("never")

    @app.agent()
    async def manager(ctx):
        for number in range(200):
            if number == 3:  # The request is submitted while the loop runs.
                steering.append(host.create_task(getattr(engine, steer)(ctx.task_id)))
            await ctx.delegate("sleeper", "Sleep")
        await ctx.wait_for_signal("never")

    engine, host = await start(), asyncio.get_running_loop()
    await engine.submit("manager")
    await steering[0]
    await engine.settle()

    assert {task.state for task in await engine.db.select(Task)} == {state}
    (await Snapshot.of(engine.db)).audit()


async def test_the_limit_on_a_tree_stays_exact(app, start):
    @app.agent()
    async def leaf(ctx):
        return "done"

    @app.agent()
    async def greedy(ctx):
        for made in count():
            try:
                await ctx.delegate("leaf", "Work")
            except Rejected:
                return str(made)
        return "never"

    engine = await start(max_tree_tasks=120)
    assert await summary(engine, await engine.submit("greedy")) == "119"


@pytest.mark.parametrize("next_step", ["an effect", "a read"])
async def test_the_limit_stays_exact_if_the_tree_fills_while_a_child_is_on_its_way(app, start, next_step):
    told = []

    @app.tool(effect=Effect.READ if next_step == "a read" else Effect.EXTERNAL)
    async def tell(made: int) -> None:
        told.append(made)

    @app.agent()
    async def leaf(ctx):
        return "done"

    async def delegate_until_refused(ctx, most):
        for made in range(most):
            try:
                await ctx.delegate("leaf", "Work")
            except Rejected:
                return made
        return most

    @app.agent()
    async def filler(ctx):
        await ctx.wait_for_signal("fill")
        return str(await delegate_until_refused(ctx, 100))

    @app.agent()
    async def manager(ctx):
        await ctx.delegate("filler", "Fill")
        made = await delegate_until_refused(ctx, 3)
        await ctx.call(tell, made)
        return str(made)

    engine = await start(max_tree_tasks=20)
    on_its_way = Held(engine, delegation.delegate_as_reserved)
    task = await engine.create_task(NewTask("manager", "Manage"))
    await on_its_way.reached()
    (other,) = await engine.db.select(Task, agent="filler")
    await engine.signal_task(other.id, "fill")
    await engine.finished(other.id)
    on_its_way.release()
    await engine.settle()

    assert len(await engine.db.select(Task)) == 20
    assert (await summary(engine, task), told) == ("1", [1])
    (await Snapshot.of(engine.db)).audit()
