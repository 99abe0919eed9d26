from datetime import timedelta

from consigne import Effect, current_call
from consigne.engine.rules import budgets
from consigne.models import Attempt
from consigne.testing import TestEngine
from tests.engine.rules.budgets.accounts import account, run, start, tokens, tokens_become
from tests.support.client import until
from tests.support.steps import act, ask, child, phase, read, use
from tests.support.tasks import settled_state


async def test_usage_is_counted_once_through_a_crash_at_any_commit(engine, world):
    steps = (
        use(tokens=1),
        phase("p", use(tokens=1), child(use(tokens=100)), use(tokens=10), tokens=50),
        read("a", cost=1),
    )
    for moment in ("before", "after"):
        for commit in range(2, 50):
            task = await run(engine, use(tokens=1000), ask(), *steps, tokens=10_000)
            world.done.clear()
            engine.crash_at(commit, moment)
            await engine.reply((await engine.waits(task.id))[0], "Yes")
            assert (await settled_state(engine, task), await tokens(engine, task)) == ("COMPLETED", (1112, 0, 8888))
            assert 1 <= (await account(engine, task)).recorded.nanos // 10**9 <= world.effects["a"]
            if not engine.crashed:
                engine.crash_at(10**9)
                break
        assert commit > 4


async def test_a_call_that_runs_again_counts_again_and_a_dead_workers_reservation_ends(engine, world, db_url):
    task = await start(engine, phase("p", use(tokens=1), read("a", hold=True, tokens=10), tokens=50), tokens=100)
    await tokens_become(engine, task, 11, 39, 50)
    await engine.running.kill()
    async with TestEngine(world.app, db_url, work=False, clock=engine.clock) as server:
        await server.advance(timedelta(hours=1))
        assert await tokens(server, task) == (11, 0, 89)
    world.gates["a"].set()
    async with TestEngine(world.app, db_url, clock=engine.clock) as worker:
        assert (await settled_state(worker, task), await tokens(worker, task)) == ("COMPLETED", (21, 0, 79))
        assert (await account(worker, task)).recorded.micros < 600_000_000  # The hour after its death is free.


async def test_failed_calls_count_each_time(engine):
    task = await run(engine, read("mishap", tokens=7))
    await engine.retry_task(task.id)
    assert (await settled_state(engine, task), await tokens(engine, task)) == ("FAILED", (14, 0, None))


async def test_billionths_add_up_exactly(world, db_url):
    @world.app.tool(effect=Effect.READ)
    async def drip() -> None:
        for _ in range(1000):
            await current_call().record_usage(cost=0.000000001)

    @world.app.agent()
    async def dripper(ctx):
        for _ in range(1000):
            await ctx.record_usage(cost="0.000000001")
        await ctx.call(drip)
        await ctx.ask("Go on?")
        return "Done"

    async with TestEngine(world.app, db_url, max_suspended_runs=0) as engine:
        task = await engine.submit("dripper")
        await engine.reply((await engine.waits(task.id))[0], "Yes")
        assert (await account(engine, task)).recorded.nanos == 2000


async def test_seconds_are_the_attempts_of_the_tree_summed_and_a_days_wait_is_free(engine, world):
    task = await run(engine, ask(), child(read("slow", hold=True)), read("after"), seconds=3600)
    await engine.advance(timedelta(days=1))
    await engine.answer_question((await engine.waits(task.id))[0].id, "Yes")
    await until(lambda: world.effects["slow"])
    engine.clock.offset += 10_000_000
    world.gates["slow"].set()
    assert await settled_state(engine, task) == "COMPLETED"
    ran = sum(attempt.ended_at - attempt.started_at for attempt in await engine.db.select(Attempt))
    assert 10_000_000 <= (await account(engine, task)).recorded.micros == ran < 3_600_000_000


async def test_a_tree_without_limits_asks_for_no_admission(engine):
    rules, submit = set(), engine.store.committer.submit
    engine.store.committer.submit = lambda operation: (rules.add(operation.rule), submit(operation))
    steps = read("a"), act("b"), child(read("c"))
    assert ((await run(engine, *steps)).state, budgets.admit in rules) == ("COMPLETED", False)
    assert ((await run(engine, *steps, tokens=1)).state, budgets.admit in rules) == ("COMPLETED", True)
