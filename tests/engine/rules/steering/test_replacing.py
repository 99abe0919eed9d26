import asyncio

import pytest

from consigne import Limits, NewAmendment, NewFile, NewGoal, NewTask, Outcome, Refusal, Role, Verification, Viewer
from consigne.models import Task, Tree, ids
from consigne.testing import TestEngine
from tests.engine.rules.steering.actions import action, foretold
from tests.support.client import until
from tests.support.refusals import refused
from tests.support.scripts import LINGERING
from tests.support.steps import act, ask, child, linger, use, write
from tests.support.tasks import kinds

NEXT = NewTask("scripted", "Go", input=[act("successor")])


async def test_an_idle_task_is_replaced_at_once_and_linked_both_ways(engine, world):
    ana = Viewer("ana", Role.MEMBER)
    old = await engine.create_task(NewTask("rigid", "Go", input=[ask(addressee="ana")]), viewer=ana)
    await engine.settle()
    assert await action(engine, old, "REPLACE") is None
    new = await engine.replace_task(old.id, 1, NEXT)
    await engine.settle()
    old, new = await engine.get(old.id), await engine.get(new.id)
    assert (old.state, old.stop_proof.kind, old.replaced_by_id) == ("REPLACED", "NOT_RUNNING", new.id)
    assert (new.state, new.replaces_id, new.owner) == ("COMPLETED", old.id, "ana")
    assert (await engine.waits(old.id), world.done) == ([], ["successor"])


async def test_each_refusal_names_its_blockers_changes_nothing_and_is_foretold(engine):
    parent = await engine.submit("scripted", input=[child(ask())])
    (delegated,) = await engine.children(parent.id)
    signalled, elsewhere = (
        await engine.submit("scripted", input=["signal"]),
        await engine.submit("scripted", input=[ask(addressee="bob")]),
    )
    doubtful, replaced = (
        await engine.submit("scripted", input=[act("mishap")]),
        await engine.submit("scripted", input=[ask()]),
    )
    successor = await engine.replace_task(replaced.id, 1, NEXT)
    goal = await engine.create_goal(NewGoal("scripted", "Go", input=[ask()], every_seconds=60))
    for task, code, blockers in [
        (await engine.submit("scripted", input=[act("a")]), "TASK_FINISHED", []),
        (delegated, "INVALID_STATE", []),
        (await engine.get(goal.cycle_id), "INVALID_STATE", []),
        (replaced, "ALREADY_REPLACED", [successor]),
        (parent, "ACTIVE_CHILD", [delegated]),
        (signalled, "EXTERNAL_WAIT", await engine.waits(signalled.id)),
        (elsewhere, "EXTERNAL_WAIT", await engine.waits(elsewhere.id)),
        (doubtful, "UNVERIFIED_EFFECT", await engine.calls(doubtful.id)),
    ]:
        refusal = await foretold(engine, task, "REPLACE", engine.replace_task(task.id, 1, NEXT), code)
        assert list(refusal.blockers) == [each.id for each in blockers]
    task = await engine.submit("scripted", input=[ask()])
    confined = Viewer("admin", Role.MEMBER, task.id)
    await foretold(
        engine, task, "REPLACE", engine.replace_task(task.id, 1, NEXT, viewer=confined), "FORBIDDEN", confined
    )
    for revision, new, code, field in [
        (2, NEXT, "DEFINITION_CONFLICT", "expectedRevision"),
        (1, NewTask("nobody", "Go"), "UNKNOWN_AGENT", "task.agent"),
        (
            1,
            NewTask("scripted", "Go", input=[], files=[NewFile("a", upload_id="none")]),
            "NOT_FOUND",
            "task.files.0.uploadId",
        ),
    ]:
        assert (await refused(engine, engine.replace_task(task.id, revision, new), code)).field == field


async def test_a_cancelled_childs_unknown_call_blocks_replacement_until_it_is_verified(engine):
    parent = await engine.submit("scripted", input=[child(act("mishap"))])
    (delegated,) = await engine.children(parent.id)
    await engine.pause_task(parent.id)
    await engine.cancel_task(delegated.id)
    await foretold(engine, parent, "REPLACE", engine.replace_task(parent.id, 1, NEXT), "UNVERIFIED_EFFECT")
    await engine.reply((await engine.waits(delegated.id))[0], Verification(False))
    assert (await engine.finished((await engine.replace_task(parent.id, 1, NEXT)).id)).state == "COMPLETED"


async def test_simultaneous_replacements_make_one_successor(engine, world, db_url):
    async with TestEngine(world.app, db_url, work=False) as other:
        old = await engine.submit("scripted", input=[ask()])
        both = (each.replace_task(old.id, 1, NEXT) for each in (engine, other))
        results = await asyncio.gather(*both, return_exceptions=True)
        assert [result.code for result in results if isinstance(result, Refusal)] == ["ALREADY_REPLACED"]
        old, keyed = (
            await engine.submit("scripted", input=[ask()]),
            NewTask("scripted", "Go", input=[], idempotency_key="key"),
        )
        first, second = await asyncio.gather(*(each.replace_task(old.id, 1, keyed) for each in (engine, other)))
        assert first.id == second.id
    await engine.settle()
    assert len(await engine.db.select(Task)) == 4
    await refused(engine, engine.replace_task(old.id, 2, keyed), "IDEMPOTENCY_CONFLICT")


@pytest.mark.parametrize("tool", LINGERING)
async def test_no_successor_in_a_chain_starts_while_the_first_tasks_call_runs(engine, world, tool):
    old = await engine.create_task(NewTask("scripted", "Go", input=[linger(tool), act("never")]))
    await until(world.entered.is_set)
    middle = await engine.replace_task(old.id, 1, NewTask("scripted", "Go", input=[act("middle")]))
    assert (middle.state, await kinds(engine, middle)) == ("WAITING", ["PREDECESSOR"])
    last = await engine.replace_task(middle.id, 1, NEXT)
    await engine.amend_task(last.id, NewAmendment(1, "Hurry"))
    await engine.finished((await engine.create_task(NewTask("scripted", "Go", input=[]))).id)
    assert [wait.subject_id for wait in await engine.waits(last.id)] == [old.id]
    assert ((await engine.get(last.id)).attempts, world.done) == (0, [])
    with pytest.raises(Refusal, match="proof of stop"):
        await engine.delete_task(middle.id)
    world.release.set()
    await engine.finished(last.id)
    assert world.done == ["lingered", "successor"]
    assert (await engine.get(old.id)).stop_proof.kind == "WORKER_ACKNOWLEDGED"


async def test_a_thread_that_outlives_the_grace_period_holds_the_successor_even_once_verified(world, db_url):
    async with TestEngine(world.app, db_url, grace_seconds=0) as engine:
        old = await engine.create_task(NewTask("scripted", "Go", input=[linger("linger_in_thread")]))
        await until(world.entered.is_set)
        new = await engine.replace_task(old.id, 1, NEXT)
        assert (await engine.finished(old.id)).stop_proof is None
        await engine.reply((await engine.waits(old.id))[0], Verification(True, "lingered"))
        assert (await kinds(engine, new), world.done) == (["PREDECESSOR"], [])
        world.release.set()
        await engine.finished(new.id)
        assert world.done == ["lingered", "successor"]


async def test_a_call_cut_short_by_the_stop_must_be_verified_first(world, db_url):
    async with TestEngine(world.app, db_url, grace_seconds=0) as engine:
        old = await engine.create_task(NewTask("scripted", "Go", input=[linger()]))
        await until(world.entered.is_set)
        new = await engine.replace_task(old.id, 1, NEXT)
        await engine.settle()
        assert (await engine.get(old.id)).stop_proof.kind == "WORKER_ACKNOWLEDGED"
        assert await kinds(engine, new) == ["PREDECESSOR"]
        await engine.reply((await engine.waits(old.id))[0], Verification(False))
        assert world.done == ["successor"]


async def test_an_attempt_that_was_abandoned_earlier_is_no_proof_of_stop(engine, world, db_url):
    old = await engine.create_task(NewTask("scripted", "Go", input=[linger("linger_reading_in_thread")]))
    await until(world.entered.is_set)
    await engine.running.kill()
    async with TestEngine(world.app, db_url, work=False) as server:
        await server.advance(31)
        assert (await server.get(old.id)).state == "QUEUED"
        new = await server.replace_task(old.id, 1, NEXT)
        assert (new.state, await action(server, old, "CONFIRM_STOP")) == ("WAITING", None)
        await refused(server, server.confirm_stop(old.id, " "), "INVALID_INPUT")
        proof = (await server.confirm_stop(old.id, "The machine is off")).stop_proof
        assert (proof.kind, proof.by, proof.note) == ("CONFIRMED_BY_PERSON", "admin", "The machine is off")
        assert (await server.get(new.id)).state == "QUEUED"
        await foretold(server, old, "CONFIRM_STOP", server.confirm_stop(old.id, "Again"), "INVALID_STATE")


async def test_a_successor_reads_and_hands_on_the_files_of_all_its_predecessors(world, db_url):
    @world.app.agent()
    async def heir(ctx):
        files = await ctx.files()
        return Outcome.deliverable("Kept", data=[(await file.read()).decode() for file in files], files=files)

    async with TestEngine(world.app, db_url) as engine:
        first = await engine.submit(
            "scripted", input=[write("draft.txt"), ask()], files=[NewFile("brief.txt", "The brief")]
        )
        second = await engine.replace_task(first.id, 1, NewTask("scripted", "Go", input=[write("notes.txt"), ask()]))
        await engine.settle()
        last = await engine.replace_task(second.id, 1, NewTask("heir", "Go"))
        await engine.settle()
        await engine.delete_task(first.id)
        await engine.settle()
        outcome = await engine.outcome(last.id)
        assert outcome.data == ["The brief", "Text of draft.txt", "Text of notes.txt"]
        assert [(await engine.read_file(file.id)).decode() for file in outcome.files] == outcome.data


async def test_a_successor_takes_over_limits_and_usage_unless_it_has_its_own_limits(engine, world):
    async def budget(task):
        tree = await engine.db.get(Tree, ids.tree_of(task.id))
        return tree.limits.tokens, tree.recorded.tokens

    old = await engine.create_task(NewTask("scripted", "Go", input=[use(tokens=3), linger()], limits=Limits(tokens=10)))
    await until(world.entered.is_set)
    middle = await engine.replace_task(old.id, 1, NEXT)
    heir = await engine.replace_task(middle.id, 1, NEXT)
    world.release.set()  # The call records more usage after the replacement.
    await engine.settle()
    assert (await budget(heir), await kinds(engine, heir)) == ((10, 10), ["BUDGET"])
    fresh = await engine.replace_task(
        heir.id, 1, NewTask("scripted", "Go", input=[use(tokens=1), act("a")], limits=Limits(tokens=5))
    )
    await engine.settle()
    assert (await budget(fresh), (await engine.get(fresh.id)).state) == ((5, 1), "COMPLETED")


async def test_a_worker_that_wakes_after_its_lease_expired_can_still_acknowledge(world, db_url):
    async with TestEngine(world.app, db_url) as engine:
        old = await engine.create_task(NewTask("scripted", "Go", input=[linger("linger_in_thread")]))
        await until(world.entered.is_set)
        new = await engine.replace_task(old.id, 1, NEXT)
        engine.clock.offset += 31_000_000
        world.release.set()  # It usually returns before any sweep has noticed the expiry.
        await until(lambda: engine.get(new.id), lambda task: task.finished, timeout=10)
        assert (await engine.get(old.id)).stop_proof.kind == "WORKER_ACKNOWLEDGED"
        assert world.done == ["lingered", "successor"]
