"""Rate and concurrency limits on tools, across workers."""

import asyncio

import pytest

from consigne import App, Effect, Rejected
from consigne.engine.calls import permits
from consigne.engine.input.call_limits import CallLimit
from consigne.models import Task, Throttle, Wait
from tests.support.client import until
from tests.support.latches import Latch
from tests.support.tasks import begin, kinds, state, summary, wait_of


@pytest.fixture
def no_short_holds(monkeypatch):
    monkeypatch.setattr(permits, "SHORT_HOLD_SECONDS", 0.01)


async def test_three_workers_together_keep_to_a_rate(app, start):
    starts = []

    @app.tool(rate="5/s")
    async def text(number: int) -> None:
        starts.append(engines[0].clock.now())

    @app.agent()
    async def texter(ctx):
        await asyncio.gather(ctx.call(text, 1), ctx.call(text, 2))
        return "sent"

    engines = [await start(max_running_tasks=2) for _ in range(3)]
    tasks = [await begin(engine, "texter") for engine in engines for _ in range(2)]
    for task in tasks:
        await engines[0].finished(task.id)

    starts.sort()
    assert len(starts) == 12
    # Engines that share a clock correct it by their own readings of the database's.
    assert min(later - earlier for earlier, later in zip(starts, starts[5:], strict=False)) > 980_000


async def test_a_long_hold_is_a_wait_that_outlasts_a_restart_and_keeps_its_place(app, start_both):
    sent = []

    @app.tool(rate="2 per hour")
    async def text(words: str) -> None:
        sent.append(words)

    @app.agent()
    async def texter(ctx):
        await ctx.call(text, ctx.request)
        return "sent"

    engine = await start_both()
    tasks = [await engine.submit("texter", words) for words in "abcdef"]
    wait = await wait_of(engine, tasks[2], "RETRY")
    assert wait.reason == "Calls of text are limited to 2 every 3600 s, and this one is in line."
    assert (sent, await engine.calls(tasks[2].id)) == (["a", "b"], [])

    await engine.cancel_task(tasks[3].id)
    await engine.advance(3500)
    await engine.restart()
    await engine.advance(101)
    assert sorted(sent) == ["a", "b", "c", "e"]
    await engine.advance(3601)
    assert (sent[4:], await summary(engine, tasks[5])) == (["f"], "sent")
    assert [(row.permits, row.waiting) for row in await engine.db.select(Throttle)] == [({}, 0)]


@pytest.mark.parametrize("hold", [0.01, 2])
async def test_workers_together_keep_to_a_concurrency_and_use_all_of_it(app, start, monkeypatch, hold):
    monkeypatch.setattr(permits, "SHORT_HOLD_SECONDS", hold)
    latch, running, most = Latch(), set(), []

    @app.tool(effect=Effect.READ, concurrency=3)
    async def query(name: str) -> None:
        running.add(name)
        most.append(len(running))
        await latch
        await asyncio.sleep(0.005)
        running.remove(name)

    @app.agent()
    async def analyst(ctx):
        await asyncio.gather(*(ctx.call(query, f"{ctx.task_id} {number}") for number in range(4)))
        return "done"

    engines = [await start(), await start()]
    tasks = [await begin(engine, "analyst") for engine in engines for _ in range(2)]
    await latch.reached(3)
    latch.open()

    assert [(await engines[0].finished(task.id)).state for task in tasks] == ["COMPLETED"] * 4
    assert (len(most), max(most)) == (16, 3)


async def test_a_dead_workers_permit_comes_back_when_its_lease_expires(app, start, no_short_holds):
    latch = Latch()

    @app.tool(concurrency=1)
    async def export(name: str) -> None:
        if name == "first":
            await latch

    @app.agent()
    async def exporter(ctx):
        await ctx.call(export, ctx.request)
        return "done"

    engine = await start()
    first = await begin(engine, "exporter", "first")
    await latch.reached()
    second = await begin(engine, "exporter", "second")
    await until(lambda: engine.db.select(Task, id=second.id, state="WAITING"))
    await engine.crash()
    await engine.settle()

    assert (await kinds(engine, first), await summary(engine, second)) == (["VERIFICATION"], "done")


async def test_only_tries_that_run_use_up_a_rate(app, start, no_short_holds):
    tries = []

    @app.tool(effect=Effect.IDEMPOTENT, rate="2/h", approval=True)
    async def pay(name: str) -> None:
        tries.append(name)
        if len(tries) == 1:
            raise Rejected("busy", retry_after=0)

    @app.agent()
    async def payer(ctx):
        async with asyncio.timeout(600):
            await ctx.call(pay, ctx.request)
        return "paid"

    engine = await start()
    tasks = [await engine.submit("payer", name) for name in "abc"]
    for task, approve in zip(tasks, (False, True, True), strict=True):
        await engine.reply(await wait_of(engine, task, "APPROVAL"), approve)
    assert (tries, await kinds(engine, tasks[2])) == (["b", "b"], ["DEADLINE", "RETRY"])

    await engine.advance(601)  # The agent's timeout takes its call out of the line.
    await engine.advance(3600)
    assert (tries, await state(engine, tasks[2])) == (["b", "b"], "FAILED")
    assert await engine.db.select(Wait, state="OPEN") == []


@pytest.mark.parametrize(
    ("rate", "calls", "seconds"),
    [
        ("5/s", 5, 1),
        (" 100 / Minute ", 100, 60),
        ("1,000 per day", 1000, 86_400),
        ("3/10s", 3, 10),
        ("2/5 mins", 2, 300),
    ],
)
def test_a_rate_is_read_as_people_write_it(rate, calls, seconds):
    assert CallLimit.of("tool", rate, None) == CallLimit("tool", None, calls, seconds * 1_000_000)


@pytest.mark.parametrize(
    "limits", [{"rate": r} for r in ("5", 5, "0/s", "5/ms", "5/0s", "0.5/s")] + [{"concurrency": 0}]
)
def test_a_limit_that_means_nothing_is_refused_where_it_is_declared(limits):
    with pytest.raises(ValueError, match="of send is a"):
        App().tool("send", **limits)(lambda: None)
