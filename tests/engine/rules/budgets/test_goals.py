import asyncio
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from consigne import Limits, NewGoal, Outcome, Role, Viewer
from consigne.engine.clock import from_datetime, to_datetime
from consigne.engine.rules.goal_schedule import next_by_cron
from consigne.models import Goal, Task
from consigne.testing import TestEngine
from tests.engine.rules.budgets.accounts import tokens
from tests.support.refusals import refused
from tests.support.steps import ask, read, use
from tests.support.tasks import kinds

PARIS = ZoneInfo("Europe/Paris")


async def create(engine, *steps, agent="scripted", **fields):
    goal = await engine.create_goal(NewGoal(agent, "Keep at it", input=list(steps), **fields))
    await engine.settle()
    return goal


async def cycles(engine, goal):
    await engine.settle()
    return await engine.db.select(Task, goal_id=goal.id, order="cycle")


async def states(engine, goal):
    return [cycle.state for cycle in await cycles(engine, goal)]


async def fresh(engine, goal):
    await engine.settle()
    return await engine.db.get(Goal, goal.id)


def set_clock(engine, moment):
    engine.clock.offset += from_datetime(moment) - engine.clock.now()


async def test_every_seconds_counts_from_the_end_of_the_last_cycle_and_the_first_starts_at_once(engine):
    goal = await create(engine, ask(), every_seconds=600)
    await engine.advance(6000)
    (first,) = await cycles(engine, goal)
    assert (await refused(engine, engine.run_goal(goal.id), "INVALID_STATE")).blockers == (first.id,)
    await engine.reply((await engine.waits(first.id))[0], "Yes")
    await engine.advance(500)
    assert await states(engine, goal) == ["COMPLETED"]
    await engine.advance(100)
    assert [(each.cycle, each.state) for each in await cycles(engine, goal)] == [(1, "COMPLETED"), (2, "WAITING")]


async def test_a_week_of_downtime_or_a_long_cycle_starts_one_cycle_on_two_servers(engine, world, db_url):
    set_clock(engine, datetime(2040, 1, 1, 0, 30, tzinfo=PARIS))
    goal = await create(engine, ask(), cron="0 * * * *")
    assert await states(engine, goal) == []
    await engine.running.kill()
    engine.clock.offset += 7 * 86_400_000_000
    async with TestEngine(world.app, db_url, clock=engine.clock) as one:
        async with TestEngine(world.app, db_url, clock=engine.clock, work=False) as other:
            for done in range(1, 4):
                await asyncio.gather(one.settle(), other.settle())
                await asyncio.gather(one.advance(timedelta(hours=2)), other.advance(timedelta(hours=2)))
                assert await states(one, goal) == ["COMPLETED"] * (done - 1) + ["WAITING"]
                await other.answer_question((await one.waits((await fresh(one, goal)).cycle_id))[0].id, "Yes")
        await one.reply((await one.waits((await fresh(one, goal)).cycle_id))[0], "Yes")
        assert await states(one, goal) == ["COMPLETED"] * 4


@pytest.mark.parametrize("change", [datetime(2040, 3, 25), datetime(2040, 10, 28)])
async def test_a_daily_cron_fires_once_a_day_across_a_clock_change(engine, change):
    set_clock(engine, (change - timedelta(days=1)).replace(tzinfo=PARIS))
    goal = await create(engine, cron="30 2 * * *", timezone="europe/paris ")
    for _ in range(3):
        set_clock(engine, to_datetime((await fresh(engine, goal)).next_cycle_at))
        await engine.settle()
        await engine.advance(timedelta(hours=1))  # In autumn it is half past two again.
    starts = [to_datetime(cycle.created_at).astimezone(PARIS) for cycle in await cycles(engine, goal)]
    middle = "03:00" if change.month == 3 else "02:30"
    assert [f"{start:%d %H:%M}" for start in starts] == [
        f"{change.day + offset} {time}" for offset, time in [(-1, "02:30"), (0, middle), (1, "02:30")]
    ]


@pytest.mark.parametrize("cron", ["0 2 * * *", "30 2 * * *", "0 3 * * *", "@daily"])
def test_from_any_minute_around_a_clock_change_a_daily_cron_has_one_time_each_day(cron):
    for change in (datetime(2040, 3, 24, tzinfo=PARIS), datetime(2040, 10, 27, tzinfo=PARIS)):
        moments = range(first := from_datetime(change), first + 50 * 3_600_000_000, 600_000_000)
        times = {after: next_by_cron(cron, "Europe/Paris", after) for after in moments}
        assert all(after < at for after, at in times.items())
        days = sorted(to_datetime(at).astimezone(PARIS).day for at in set(times.values()))
        assert days == list(range(days[0], days[0] + len(days)))


async def test_cycles_that_share_a_budget_stop_when_it_is_spent_and_the_others_start_afresh(engine, world):
    shared = await create(engine, read("shared", tokens=6), every_seconds=60, limits=Limits(10))
    own = await create(
        engine, read("own", tokens=6), read("own"), every_seconds=60, limits=Limits(10), share_budget=False
    )
    for _ in range(3):
        await engine.advance(61)
    first, _, held = await cycles(engine, shared)
    assert (held.attempts, await kinds(engine, held), world.effects) == (0, ["BUDGET"], {"shared": 2, "own": 8})
    assert [await tokens(engine, cycle) for cycle in await cycles(engine, own)] == [(6, 0, 4)] * 4
    await engine.delete_task(first.id)
    assert await tokens(engine, shared) == (12, 0, 0)
    await engine.set_budget(shared.id, Limits(13))
    assert (await states(engine, shared), await tokens(engine, shared)) == (["COMPLETED"] * 2, (18, 0, 0))
    await engine.advance(61)
    await engine.close_goal(shared.id)
    assert (await states(engine, shared), world.effects["shared"]) == (["COMPLETED", "COMPLETED", "CANCELLED"], 3)


async def test_a_cycle_sees_the_previous_outcome_and_can_achieve_the_goal(world, db_url):
    @world.app.agent()
    async def counter(ctx):
        tally = (await ctx.previous_outcome.files[0].read()).decode() + "|" if ctx.previous_outcome else "|"
        return Outcome.deliverable(tally, files=[await ctx.write_file("tally", tally)], goal_achieved=tally == "|||")

    async with TestEngine(world.app, db_url) as engine:
        goal = await create(engine, agent="counter", max_cycles=3)
        assert (await fresh(engine, goal)).next_cycle_at is None
        for _ in range(3):
            await engine.run_goal(goal.id)
            await engine.settle()
        assert [cycle.outcome.summary for cycle in await cycles(engine, goal)] == ["|", "||", "|||"]
        assert (await fresh(engine, goal)).state == "ACHIEVED"
        await refused(engine, engine.run_goal(goal.id), "INVALID_STATE")


async def test_a_goal_closes_when_its_last_cycle_ends(engine):
    goal = await create(engine, every_seconds=60, max_cycles=2)
    for _ in range(3):
        await engine.advance(61)
    ended = await fresh(engine, goal)
    assert (ended.state, ended.next_cycle_at, await states(engine, goal)) == ("CLOSED", None, ["COMPLETED"] * 2)


async def test_an_update_from_a_stale_revision_is_refused(engine):
    goal = await create(engine)
    await engine.update_goal(goal.id, {"expected_revision": 1, "objective": "Keep at it"})
    assert (await engine.update_goal(goal.id, {"expected_revision": 1, "objective": "Mine"})).revision == 2
    stale = engine.update_goal(goal.id, {"expected_revision": 1, "objective": "Theirs"})
    assert (await refused(engine, stale, "DEFINITION_CONFLICT")).field == "expectedRevision"


async def test_a_limit_on_cycles_that_would_close_the_goal_at_once_is_refused(engine):
    goal = await create(engine, every_seconds=60)
    await engine.advance(61)
    for most in (1, 2):
        refusal = await refused(engine, engine.update_goal(goal.id, {"max_cycles": most}), "INVALID_INPUT")
        assert refusal.field == "maxCycles"
    await engine.update_goal(goal.id, {"max_cycles": 3})
    await engine.advance(61)
    assert (await fresh(engine, goal)).state_reason == "Cycle 3 was the last that it allows."


async def test_three_failed_cycles_in_a_row_pause_the_goal(engine):
    goal = await create(engine, read("mishap"), every_seconds=60)
    for step in [read("mishap"), use(), *[read("mishap")] * 4]:
        await engine.update_goal(goal.id, {"input": [step]})
        await engine.advance(61)
    assert await states(engine, goal) == ["FAILED", "FAILED", "COMPLETED", "FAILED", "FAILED", "FAILED"]
    assert (await fresh(engine, goal)).state == "PAUSED"
    assert "3 failed cycles in a row" in (await fresh(engine, goal)).state_reason
    await refused(engine, engine.retry_task((await cycles(engine, goal))[0].id), "INVALID_STATE")
    await engine.resume_goal(goal.id)
    assert (len(await cycles(engine, goal)), (await fresh(engine, goal)).state) == (7, "ACTIVE")


async def test_a_pause_skips_cron_starts_and_neither_it_nor_closing_stops_a_cycle(engine):
    set_clock(engine, datetime(2040, 1, 1, 12, tzinfo=PARIS))
    goal = await create(engine, ask(), cron=" 0  9 * * * ")
    await engine.pause_goal(goal.id)
    await engine.advance(timedelta(days=3))
    await engine.resume_goal(goal.id)
    assert await states(engine, goal) == []
    await engine.advance(timedelta(days=1))
    await engine.pause_goal(goal.id)
    await engine.close_goal(goal.id)
    await engine.reply((await engine.waits((await fresh(engine, goal)).cycle_id))[0], "Yes")
    await engine.advance(timedelta(days=3))
    assert (await states(engine, goal), (await fresh(engine, goal)).state) == (["COMPLETED"], "CLOSED")


async def test_an_update_applies_from_the_next_cycle_and_a_bad_one_changes_nothing(engine):
    goal = await create(engine, ask(), cron="0 9 1 1 *")
    await engine.run_goal(goal.id)
    await engine.settle()
    for changes, field in [
        ({"objective": "Other", "cron": "0 25 * * *"}, "cron"),
        ({"cron": "0 0 30 2 *"}, "cron"),
        ({"timezone": "../Paris"}, "timezone"),
        ({"every_seconds": 5}, "everySeconds"),
        ({"cron": None, "every_seconds": 0}, "everySeconds"),
        ({"max_cycles": 0}, "maxCycles"),
        ({"objective": None}, "objective"),
    ]:
        assert (await refused(engine, engine.update_goal(goal.id, changes), "INVALID_INPUT")).field == field
    await refused(engine, engine.close_goal(goal.id, viewer=Viewer("eve", Role.MEMBER)), "NOT_FOUND")
    await engine.update_goal(goal.id, {"objective": "Other", "cron": None, "every_seconds": 60})
    await engine.cancel_task((await fresh(engine, goal)).cycle_id)
    await engine.advance(61)
    assert [cycle.title for cycle in await cycles(engine, goal)] == ["Keep at it", "Other"]


async def test_a_goal_sent_twice_under_one_key_is_made_once(engine):
    first, second = [await create(engine, every_seconds=60, limits=Limits(cost=1), idempotency_key="k") for _ in "ab"]
    assert (first.id, len(await engine.db.select(Task))) == (second.id, 1)
    await refused(engine, create(engine, every_seconds=61, idempotency_key="k"), "IDEMPOTENCY_CONFLICT")
