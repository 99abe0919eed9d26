"""A tool or an agent blocks the event loop. The blocking code moves the clock itself, past several leases."""

import asyncio
import inspect
import logging
import time

import pytest

from consigne import Contract, Destination, Effect, Outcome
from consigne.engine.background import lease_keeper
from consigne.engine.catalog import online_agents
from consigne.engine.storage.batch import Operation
from consigne.models import Attempt, Delivery, Tree, ids
from tests.support.client import until
from tests.support.latches import Latch
from tests.support.tasks import attempts, begin, call_states, reaches

LEASE = 30


@pytest.fixture(autouse=True)
def quick_keeper(monkeypatch):
    monkeypatch.setattr(lease_keeper, "_LONGEST_TICK_SECONDS", 0.01)
    monkeypatch.setattr(lease_keeper, "LOG_AFTER_SECONDS", 0.02)


def block_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline, "the lease keeper never acted"
        time.sleep(0.005)


def block_past_the_lease(engine):
    keeper = engine.running.lease_keeper
    for _ in range(2):
        before = keeper._renewed_until
        engine.clock.offset += LEASE * 520_000
        block_until(lambda before=before: keeper._renewed_until > before + LEASE * 500_000)


def add_payer(app, latch):
    @app.tool()
    async def pay() -> str:
        await latch
        return "paid"

    @app.agent()
    async def payer(ctx):
        await ctx.call(pay)
        return await ctx.call(pay)


def blocks_logged(caplog):
    return [record for record in caplog.records if "is blocking the event loop" in record.getMessage()]


async def states_of(engine, task):
    return [attempt.state for attempt in await attempts(engine, task)]


@pytest.mark.parametrize("where", ["tool", "tool's subtask", "agent", "agent's branch"])
async def test_a_blocked_loop_costs_no_lease_and_the_log_names_the_code(app, start, caplog, where):
    add_payer(app, latch := Latch())
    lines = []

    async def blocking():
        lines.append(inspect.currentframe().f_lineno + 2)
        while not any(record.task_id == task.id for record in blocks_logged(caplog) if hasattr(record, "task_id")):
            time.sleep(0.1)
        block_past_the_lease(engine)

    @app.tool(effect=Effect.READ)
    async def report() -> None:
        await (blocking() if where == "tool" else asyncio.gather(blocking()))

    @app.agent()
    async def reporter(ctx):
        await ctx.ask("Now?")
        if where == "agent's branch":
            await asyncio.gather(blocking())
        else:
            await (blocking() if where == "agent" else ctx.call(report))
        return "done"

    engine = await start(lease_seconds=LEASE)
    task = await engine.submit("reporter")
    neighbour = await begin(engine, "payer")
    await latch.reached()
    await engine.answer_question((await engine.waits(task.id))[0].id, "yes")
    await reaches(engine, task, "COMPLETED")
    assert await online_agents(engine.db, engine.clock.now()) == {"payer", "reporter"}
    latch.open()
    await engine.settle()

    assert await states_of(engine, task) == ["SUSPENDED", "COMPLETED"]
    assert await states_of(engine, neighbour) == ["COMPLETED"]
    assert await call_states(engine, neighbour) == ["SUCCEEDED"] * 2
    who = "The agent reporter" if where.startswith("agent") else "The tool report"
    wanted = [f"{who} is blocking the event loop, at {__file__}, line {line}." for line in (lines[0] - 1, lines[0])]
    assert any(record.getMessage().startswith(tuple(wanted)) for record in blocks_logged(caplog))


async def test_leases_are_kept_when_the_loop_blocks_in_the_middle_of_a_transaction(app, start):
    add_payer(app, latch := Latch())
    engine = await start(lease_seconds=LEASE)
    task = await begin(engine, "payer")
    await latch.reached()
    blocked = []

    def rule(tx):
        """Holds the tree's lock. The loop blocks at the committer's next await."""
        tx.tree(task.id).files += 1
        if not blocked and not tx.get(Attempt, ids.numbered("attempt", task.id, 99)):
            blocked.append(asyncio.get_running_loop().call_soon(block_past_the_lease, engine))

    engine.store.committer.cache.take(ids.tree_of(task.id))
    engine.db.writer.guesses = False
    await engine.store.submit(Operation(rule, (), ((Tree, ids.tree_of(task.id)),), weight=1 << 20))
    latch.open()
    await engine.settle()

    assert blocked
    assert (await engine.db.get(Tree, ids.tree_of(task.id))).files == 1
    assert await states_of(engine, task) == ["COMPLETED"]


async def test_a_send_keeps_its_lease_while_its_transport_blocks_the_loop(app, start):
    @app.transport()
    async def slow(file, to):
        block_past_the_lease(engine)
        seen.append(await engine.db.select(Delivery, lease_expires_at__gt=engine.clock.now()))

    @app.agent()
    async def writer(ctx):
        return Outcome.deliverable("written", files=[await ctx.write_file("a.txt", "a")])

    engine, seen = await start(lease_seconds=LEASE), []
    await engine.submit("writer", contract=Contract(deliver_to=(Destination("slow"),)))

    assert [len(leased) for leased in seen] == [1]
    assert [delivery.state for delivery in await engine.db.select(Delivery)] == ["SENT"]


async def test_a_send_goes_ahead_if_the_loop_was_blocked_just_after_its_intent(app, start):
    @app.transport()
    async def post(file, to):
        return "sent"

    @app.agent()
    async def writer(ctx):
        return Outcome.deliverable("written", files=[await ctx.write_file("a.txt", "a")])

    def block_once(commit):
        if any(delivery.lease_expires_at for delivery in commit.of(Delivery)) and not blocked:
            blocked.append(block_past_the_lease(engine))

    engine, blocked = await start(lease_seconds=LEASE), []
    engine.store.on_commit(block_once)
    await engine.submit("writer", contract=Contract(deliver_to=(Destination("post"),)))

    assert blocked
    assert [delivery.state for delivery in await engine.db.select(Delivery)] == ["SENT"]


@pytest.mark.logs_errors("This worker has given up its leases")
async def test_past_the_tools_timeout_the_leases_are_given_up_and_only_its_task_is_blamed(app, start, caplog):
    latch, gave_up = Latch(), []

    @app.tool(effect=Effect.READ, timeout=0.1)
    async def stuck() -> None:
        engine.running.worker.leaving.set()  # So that the tasks stay as the lease keeper leaves them.
        block_until(lambda: gave_up)

    @app.tool(effect=Effect.READ)
    async def patient() -> None:
        await latch

    @app.agent()
    async def caller(ctx):
        await ctx.call(stuck if ctx.request == "stuck" else patient)
        return "done"

    engine = await start(lease_seconds=LEASE)
    engine.running.lease_keeper.gave_up = lambda: gave_up.append(True)
    engine.running.lease_keeper._patience_with = lambda blocker: blocker.timeout or 600
    neighbour = await begin(engine, "caller")
    await latch.reached()
    task = await begin(engine, "caller", "stuck")
    await until(lambda: gave_up)
    (own,), (other,) = await attempts(engine, task), await attempts(engine, neighbour)

    assert (own.state, other.state) == ("ABANDONED", "ABANDONED")
    assert own.error.startswith("The tool stuck blocked the event loop")
    assert "stuck" not in other.error
    assert [(await engine.get(each.id)).crashes for each in (task, neighbour)] == [1, 0]
    assert [record.task_id for record in caplog.records if record.levelno == logging.ERROR] == [task.id]


async def test_a_timeout_allows_for_the_time_that_another_tool_blocked_the_loop(app, start):
    blocked = asyncio.Event()

    @app.tool(timeout=0.5)
    async def pay() -> None:
        asyncio.get_running_loop().call_soon(lambda: (time.sleep(1.1), blocked.set()))
        await blocked.wait()
        for _ in range(5):  # As a client would, to read the reply that came meanwhile.
            await asyncio.sleep(0)

    @app.agent()
    async def payer(ctx):
        await ctx.call(pay)
        return "paid"

    engine = await start()

    assert await call_states(engine, await engine.submit("payer")) == ["SUCCEEDED"]
