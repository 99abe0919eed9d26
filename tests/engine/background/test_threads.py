"""The threads of plain `def` tools."""

import asyncio
import sys
import threading

import pytest

from consigne import Contract, Destination, Effect, Outcome
from consigne.engine.calls import threads
from consigne.engine.calls.invoke import invoke
from consigne.engine.errors import TimedOut
from consigne.engine.sdk.current_call import CurrentCall, running_call
from consigne.models import Delivery
from tests.support.client import until
from tests.support.latches import Latch
from tests.support.tasks import begin, call_states, reaches


def call(task_id, function, *args, timeout=60):
    async def calling():
        running_call.set(CurrentCall("key", task_id, "ada"))
        return await invoke(function, args, {}, timeout, lambda thread: None)

    return asyncio.create_task(calling())


async def test_one_task_gets_a_quarter_of_the_threads_and_another_is_not_kept_waiting(app, start, release):
    running = []

    @app.tool(effect=Effect.READ)
    def hold(n: int) -> None:
        running.append(n)
        release.wait()

    @app.tool(effect=Effect.READ)
    def quick() -> str:
        return "quick"

    @app.agent()
    async def greedy(ctx):
        await asyncio.gather(*(ctx.call(hold, n) for n in range(20)))
        return "done"

    @app.agent()
    async def modest(ctx):
        return await ctx.call(quick)

    engine = await start(max_tool_threads=12)
    task = await begin(engine, "greedy")
    await until(lambda: len(running) >= 3)
    await reaches(engine, await begin(engine, "modest"), "COMPLETED")
    assert sorted(running) == [0, 1, 2]
    release.set()
    await reaches(engine, task, "COMPLETED")


async def test_a_crash_leaves_no_doubt_about_an_effect_that_was_waiting_for_a_thread(app, start, release):
    paid = []

    @app.tool()
    def pay() -> None:
        paid.append(True)

    @app.agent()
    async def payer(ctx):
        await ctx.call(pay)
        return "paid"

    engine = await start(max_tool_threads=1)
    occupant = call("another task", release.wait)
    task = await begin(engine, "payer")
    await until(lambda: task.id in threads.pool()._waiting)
    assert await call_states(engine, task) == []
    await engine.crash()
    release.set()
    await occupant
    await engine.settle()

    assert (await call_states(engine, task), paid) == (["SUCCEEDED"], [True])


async def test_hung_sends_of_one_transport_delay_no_other(app, start):
    latch = Latch()

    @app.transport()
    async def hung(file, to):
        await latch

    @app.transport()
    def working(file, to):
        return "sent"

    @app.agent()
    async def writer(ctx):
        return Outcome.deliverable("written", files=[await ctx.write_file(f"{n}.txt", "a") for n in range(20)])

    async def sent():
        return [delivery.destination.transport for delivery in await engine.db.select(Delivery, state="SENT")]

    async def all_working_sent():
        return len(await sent()) == 20

    engine = await start()
    await begin(engine, "writer", contract=Contract(deliver_to=(Destination("hung"),)))
    await latch.reached(16)
    await begin(engine, "writer", contract=Contract(deliver_to=(Destination("working"),)))
    await until(all_working_sent)
    assert (set(await sent()), latch.entered) == ({"working"}, 16)
    latch.open()
    await engine.settle()

    assert len(await sent()) == 40


async def test_calls_that_wait_for_io_all_overlap():
    together = threading.Barrier(120, timeout=30)

    await asyncio.gather(*(call(f"task {n % 2}", together.wait) for n in range(120)))

    assert not together.broken


async def test_a_timeout_starts_with_the_thread_and_a_timed_out_thread_still_counts(release):
    threads.pool().limit = 1
    with pytest.raises(TimedOut):
        await call("a", release.wait, timeout=0.01)

    async def answer():
        return 42

    waiting = call("b", lambda: answer(), timeout=3600)
    impatient = call("c", release.wait, timeout=0.01)
    await asyncio.wait([waiting, impatient], timeout=0.1)
    assert not (waiting.done() or impatient.done())
    impatient.cancel()
    release.set()

    assert await waiting == 42


async def test_a_reserved_thread_is_used_by_the_call_or_given_back(release):
    threads.pool().limit = 1

    def tool():
        return "ran"

    async with threads.reserved(tool, "a"):
        rival = call("b", release.wait)
        assert await invoke(tool, (), {}, 60, print) == "ran"
    release.set()
    await rival
    async with threads.reserved(tool, "a"):
        pass

    assert await call("b", tool) == "ran"


async def test_while_threads_compute_only_other_tools_and_one_other_task_join_them(monkeypatch, release):
    monkeypatch.setattr(threads, "_threads_ahead", lambda: 10)
    running = []

    def compute(name):
        running.append(name)
        release.wait()

    calls = [call(name, compute, name) for name in "aaaaaabbbccc"]
    await until(lambda: len(running) >= 3)
    assert await call("d", lambda: "another tool") == "another tool"
    assert sorted(running) == ["a", "a", "b"]
    release.set()
    await asyncio.gather(*calls)


async def test_turns_at_the_gil_are_short_only_while_there_are_many_threads(release):
    usual, waiting = sys.getswitchinterval(), threading.Barrier(11, timeout=30)
    calls = [call("a", lambda: (waiting.wait(), release.wait())) for _ in range(10)]
    await asyncio.to_thread(waiting.wait)
    assert sys.getswitchinterval() < usual / 5
    release.set()
    await asyncio.gather(*calls)

    assert sys.getswitchinterval() == pytest.approx(usual, rel=0.01)
