import pytest

from consigne import Contract, Destination, Limits, NewAmendment, NewFile, Verification
from consigne.models import Delivery, File, Wait
from tests.engine.rules.budgets.accounts import account, run, start, tokens, tokens_become
from tests.support.client import until
from tests.support.refusals import refused
from tests.support.steps import act, ask, both, child, phase, read, use
from tests.support.tasks import kinds, settled_state


async def overrun(engine, world, dimension, steps):
    """Runs the steps under a limit of 10, which a first call, given to `steps`, exceeds."""
    world.done.clear()
    usage = {} if dimension == "seconds" else {dimension: 15}
    task = await start(engine, *steps(read("first", hold=True, **usage)), **{dimension: 10})
    await until(lambda: world.effects["first"])
    engine.clock.offset += 15_000_000
    world.gates.pop("first").set()
    await engine.settle()
    return task


@pytest.mark.parametrize("dimension", ["tokens", "cost", "seconds"])
async def test_a_phase_may_overrun_and_whatever_comes_next_waits_for_a_higher_limit(engine, world, dimension):
    def phases(first):
        inner = phase("nested", act("within"), child(use()), **{dimension: 1000})
        return phase("big", first, read("within"), inner, **{dimension: 5}), phase("next", read("after"))

    task = await overrun(engine, world, dimension, phases)
    (wait,) = await engine.waits(task.id)
    assert (wait.kind, wait.name, world.effects) == ("BUDGET", "next", {"first": 1, "within": 2})
    await engine.set_budget(task.id, Limits(**{dimension: 100}))
    assert (await settled_state(engine, task), world.effects["after"]) == ("COMPLETED", 1)

    for step in (read("after"), act("after"), child(read("after"))):
        task = await overrun(engine, world, dimension, lambda first, step=step: (first, step))
        assert (await kinds(engine, task), world.effects, await engine.children(task.id)) == (
            ["BUDGET"],
            {"first": 1},
            [],
        )
        await engine.set_budget(task.id, Limits())
        assert (await settled_state(engine, task), world.effects) == ("COMPLETED", {"first": 1, "after": 1})


async def test_a_phase_needs_something_left_and_room_in_each_limited_dimension(engine):
    for steps, limits, expected in [
        ([phase("exact", tokens=10, cost=99)], {"tokens": 10}, "COMPLETED"),
        ([phase("over", tokens=11)], {"tokens": 10}, "WAITING"),
        ([phase("dear", tokens=1, cost="0.000000002")], {"tokens": 10, "cost": "0.000000001"}, "WAITING"),
        ([use(tokens=10), phase("free")], {"tokens": 10}, "WAITING"),
        ([read("a")], {"cost": 0}, "WAITING"),
        ([use(tokens=20)], {"tokens": 10}, "COMPLETED"),
    ]:
        assert (await run(engine, *steps, **limits)).state == expected, steps


async def test_usage_draws_on_the_outer_reservation_and_what_is_left_admits_a_waiting_phase(engine, world):
    first = phase("first", use(tokens=10), phase("nested", read("held", hold=True, tokens=20), tokens=500), tokens=80)
    task = await start(engine, both([first], [child(phase("second", read("second"), tokens=60))]), tokens=100)
    await tokens_become(engine, task, 30, 50, 20)
    (wait,) = await until(lambda: engine.db.select(Wait, kind="BUDGET"))
    assert (wait.name, wait.needed.tokens, world.effects["second"]) == ("second", 60, 0)
    world.gates["held"].set()
    assert (await settled_state(engine, task), await tokens(engine, task)) == ("COMPLETED", (30, 0, 70))


async def test_a_waiting_phase_holds_nothing_and_resumes_with_what_remains(engine, world):
    for limit, reserved in [(100, 70), (50, 40), (5, 0)]:
        task = await run(engine, phase("p", use(tokens=10), ask(), read(f"{limit}", hold=True), tokens=80), tokens=100)
        assert await tokens(engine, task) == (10, 0, 90)
        if limit != 50:
            await engine.restart()
        await engine.set_budget(task.id, Limits(tokens=limit))
        await engine.answer_question((await engine.waits(task.id))[0].id, "Yes")
        await until(lambda limit=limit: world.effects[f"{limit}"])
        await tokens_become(engine, task, 10, reserved, max(limit - 10 - reserved, 0))
        world.gates[f"{limit}"].set()
        assert await settled_state(engine, task) == "COMPLETED"


async def test_replaying_a_finished_phase_reserves_nothing_for_it_or_for_those_nested_in_it(engine):
    task = await run(engine, phase("outer", phase("inner", read("a", tokens=10), tokens=5), tokens=5), ask(), tokens=10)
    await engine.restart()
    await engine.reply((await engine.waits(task.id))[0], "Yes")
    assert (await settled_state(engine, task), await tokens(engine, task)) == ("COMPLETED", (10, 0, 0))


async def test_a_waiting_phase_goes_on_when_an_amendment_makes_it_small_enough(engine):
    task = await run(engine, phase("p", tokens=50), amended=[phase("p", tokens=5)], tokens=10)
    await engine.amend_task(task.id, NewAmendment(1, "Keep it short"))
    assert await settled_state(engine, task) == "COMPLETED"


async def test_a_phase_goes_on_after_a_verdict_however_much_it_has_used(engine, world):
    task = await run(engine, phase("p", act("mishap", tokens=20), read("after"), tokens=5), tokens=10)
    assert (await kinds(engine, task), await tokens(engine, task)) == (["VERIFICATION"], (20, 0, 0))
    await engine.reply((await engine.waits(task.id))[0], Verification(True))
    assert (await settled_state(engine, task), world.effects["after"]) == ("COMPLETED", 1)


async def test_a_limit_set_on_a_running_task_holds_its_next_call(engine, world):
    task = await start(engine, read("first", hold=True, tokens=5), read("after"))
    await until(lambda: world.effects["first"])
    await engine.set_budget(task.id, Limits(tokens=5))
    await until(lambda: engine.running.worker.running[task.id].limits)
    world.gates["first"].set()
    assert (await settled_state(engine, task), await kinds(engine, task), world.effects["after"]) == (
        "WAITING",
        ["BUDGET"],
        0,
    )


async def test_a_paused_task_takes_no_room_until_it_is_resumed(engine):
    task = await run(engine, phase("p", tokens=50), tokens=10)
    await engine.pause_task(task.id)
    await engine.set_budget(task.id, Limits(tokens=50))
    assert (await settled_state(engine, task), await tokens(engine, task)) == ("PAUSED", (0, 0, 50))
    await engine.resume_task(task.id)
    assert await settled_state(engine, task) == "COMPLETED"


async def test_an_agent_that_cannot_be_replayed_is_admitted_once_as_a_whole(engine, world):
    task = await run(engine, use(tokens=9), read("a"), phase("p", read("a"), tokens=9), agent="opaque", tokens=0)
    assert (await kinds(engine, task), world.effects) == (["BUDGET"], {})
    await engine.set_budget(task.id, Limits(tokens=1))
    assert (await settled_state(engine, task), world.effects) == ("COMPLETED", {"a": 2})


async def test_a_send_needs_no_admission(engine, world):
    world.app.transport("van")(lambda file, to: "receipt")
    await engine.restart()
    contract, files = Contract(deliver_to=(Destination("van"),)), [NewFile("a", "a")]
    await engine.submit("scripted", input=[read("a")], files=files, contract=contract, limits=Limits(tokens=0))
    await engine.deliver_file((await engine.db.select(File))[0].id)
    await engine.settle()
    assert ([each.state for each in await engine.db.select(Delivery)], world.effects) == (["SENT"], {})


async def test_parallel_phases_share_the_seconds_that_their_attempt_runs(engine, world):
    branches = ([phase(name, read(name, hold=True), seconds=20)] for name in "ab")
    task = await start(engine, both(*branches, [read("c", hold=True), read("d", hold=True)]), seconds=100)
    await until(lambda: len(world.effects) == 3)
    engine.clock.offset += 10_000_000
    world.gates["c"].set()
    await until(lambda: world.effects["d"])
    row = await account(engine, task)
    assert row.recorded.micros >= 10_000_000
    assert row.recorded.micros + row.reserved.micros >= 40_000_000


async def test_limits_are_set_on_an_unfinished_or_failed_root_only(engine):
    parent, done = await run(engine, child(ask())), await run(engine)
    await refused(engine, engine.set_budget((await engine.children(parent.id))[0].id, Limits(1)), "INVALID_STATE")
    await refused(engine, engine.set_budget(done.id, Limits(1)), "TASK_FINISHED")
    for name, bad in [("tokens", -1), ("cost", "-0.1"), ("cost", "NaN"), ("cost", "1,5"), ("seconds", float("inf"))]:
        refusal = await refused(engine, engine.set_budget(parent.id, Limits(**{name: bad})), "INVALID_INPUT")
        assert refusal.field == f"limits.{name}"
    failed = await run(engine, read("mishap"), tokens=1)
    assert (failed.state, (await engine.set_budget(failed.id, Limits(cost=2))).limits) == (
        "FAILED",
        (None, 2 * 10**9, None),
    )
