import asyncio

import pytest

from consigne import ApprovalKind, Contract, NewAmendment, NewFile, NewTask, Outcome, Refusal, Role, Viewer
from consigne.engine.rules import attempts
from consigne.models import Amendment, Origin, Task
from consigne.testing import TestEngine
from tests.engine.rules.steering.actions import action, foretold
from tests.support.client import until
from tests.support.refusals import refused
from tests.support.steps import act, ask, linger, read


async def amend(engine, task, text="In euros", **fields):
    await engine.amend_task(task.id, NewAmendment((await engine.get(task.id)).revision, text, **fields))
    await engine.settle()


async def test_of_two_amendments_on_two_servers_one_wins_and_the_origin_stays(engine, world, db_url):
    task = await engine.submit("scripted", input=[ask()], context="Background", files=[NewFile("a.txt", "a")])
    origin = vars((await engine.db.select(Origin))[0])
    async with TestEngine(world.app, db_url, work=False) as other:
        for revision in range(1, 6):
            results = await asyncio.gather(
                engine.amend_task(task.id, NewAmendment(revision, "left")),
                other.amend_task(task.id, NewAmendment(revision, "right")),
                return_exceptions=True,
            )
            (loser,) = [result for result in results if isinstance(result, Refusal)]
            assert (loser.code, loser.field) == ("DEFINITION_CONFLICT", "expectedRevision")
            last = (await engine.db.select(Amendment, order="id"))[-1]
            assert (last.revision, last.text) == (revision + 1, "left" if loser is results[1] else "right")
    assert [(each.id, each.revision) for each in await engine.db.select(Task)] == [(task.id, 6)]
    assert [vars(row) for row in await engine.db.select(Origin)] == [origin]


async def test_each_refusal_changes_nothing_and_is_foretold(engine):
    new = NewAmendment(1, "More", files=[NewFile("b.txt", "b")], idempotency_key="key")
    cancelled = await engine.submit("scripted", input=[ask()])
    await engine.cancel_task(cancelled.id)
    for task, code in [
        (await engine.submit("scripted", input=[act("a")]), "TASK_FINISHED"),
        (await engine.submit("scripted", input=["fail"]), "TASK_FINISHED"),
        (cancelled, "TASK_FINISHED"),
        (await engine.submit("rigid", input=[ask()]), "AGENT_CANNOT_AMEND"),
        # This one has started, and waits for a verification.
        (await engine.submit("opaque", input=["fail"]), "AGENT_CANNOT_AMEND"),
    ]:
        await foretold(engine, task, "AMEND", engine.amend_task(task.id, new), code)
    task = await engine.submit("scripted", input=[ask()], contract=Contract(deliverable="A report"))
    for viewer, code in [(Viewer("admin", Role.VIEWER), "FORBIDDEN"), (Viewer("eve", Role.MEMBER), "NOT_FOUND")]:
        await foretold(engine, task, "AMEND", engine.amend_task(task.id, new, viewer=viewer), code, viewer)
    assert await action(engine, task, "AMEND") is None
    for bad, code in [
        (NewAmendment(2, "More"), "DEFINITION_CONFLICT"),
        (NewAmendment(1, "More", "A slide deck"), "DELIVERABLE_CHANGED"),
        (NewAmendment(1, " \r\n"), "INVALID_INPUT"),
        (NewAmendment(1, "More", files=[NewFile("a", "a"), NewFile("b", upload_id="nothing")]), "NOT_FOUND"),
    ]:
        await refused(engine, engine.amend_task(task.id, bad), code)
    assert (await engine.amend_task(task.id, new)).revision == 2


async def test_the_deliverable_is_compared_without_letter_case_or_spacing(engine):
    task = await engine.submit("scripted", input=[ask()], contract=Contract(deliverable="Résumé of Q3"))
    for named in ["  RÉSUMÉ\u00a0of\n q3 ", "re\u0301sume\u0301 of Q3", "", None]:
        await amend(engine, task, deliverable=named)
    assert (await engine.get(task.id)).revision == 5
    await refused(engine, engine.amend_task(task.id, NewAmendment(5, "x", "Résumé of Q4")), "DELIVERABLE_CHANGED")


async def test_an_amendment_sent_twice_under_one_key_counts_once(engine):
    task = await engine.submit("scripted", input=[ask()])
    new = NewAmendment(1, "More", idempotency_key="key")
    assert [each.revision for each in await asyncio.gather(*(engine.amend_task(task.id, new) for _ in "ab"))] == [2, 2]
    await engine.settle()
    other = NewAmendment(2, "Other", idempotency_key="key")
    await refused(engine, engine.amend_task(task.id, other), "IDEMPOTENCY_CONFLICT")


@pytest.mark.parametrize("ending", ["complete", "fail"])
async def test_an_amendment_on_either_side_of_the_ending_is_seen_or_refused(world, db_url, ending):
    @world.app.agent(amendable=True)
    async def ender(ctx):
        await ctx.call(world.tools["pay"], "once")
        if ending == "fail":
            raise ValueError(f"saw {len(ctx.amendments)}")
        return f"saw {len(ctx.amendments)}"

    async with TestEngine(world.app, db_url) as engine:
        submit, endings = engine.store.committer.submit, asyncio.Queue()

        def hold_endings(operation):
            (endings.put_nowait if operation.rule is getattr(attempts, ending) else submit)(operation)

        for amendment_first in (True, False):
            world.done.clear()
            engine.store.committer.submit = hold_endings
            task = await engine.create_task(NewTask("ender", "Go"))
            held = await endings.get()  # The run is over, and knows of no amendment.
            engine.store.committer.submit = submit
            if amendment_first:
                await engine.amend_task(task.id, NewAmendment(1, "More"))
                submit(held)
            else:
                submit(held)
                with pytest.raises(Refusal, match="finished"):
                    await engine.amend_task(task.id, NewAmendment(1, "More"))
            await engine.settle()
            task = await engine.get(task.id)
            said = task.failure.message if ending == "fail" else task.outcome.summary
            assert said.endswith(f"saw {int(amendment_first)}")
            assert (task.revision, world.done) == (1 + amendment_first, ["once"])


async def test_a_call_in_flight_is_recorded_before_the_replay_and_not_repeated(engine, world):
    task = await engine.create_task(NewTask("scripted", "Go", input=[read("price"), act("pay"), linger()]))
    await until(world.entered.is_set)
    await engine.amend_task(task.id, NewAmendment(1, "In euros"))
    assert (await engine.db.select(Amendment))[0].applied_at is None
    world.release.set()
    await engine.settle()
    assert "In euros" in (await engine.outcome(task.id)).data
    assert world.done == ["price", "pay", "lingered"]
    assert (await engine.db.select(Amendment))[0].applied_at is not None


async def test_an_open_approval_stays_open_and_no_effect_is_repeated(engine, world):
    task = await engine.submit(
        "scripted", input=[act("first"), act("second")], contract=Contract(approvals=(ApprovalKind.EFFECTS,))
    )
    await engine.reply((await engine.waits(task.id))[0])
    (approval,) = await engine.waits(task.id)
    await amend(engine, task)
    assert [(wait.id, wait.since) for wait in await engine.waits(task.id)] == [(approval.id, approval.since)]
    assert world.done == ["first"]
    await engine.reply(approval)
    assert world.done == ["first", "second"]
    assert "In euros" in (await engine.outcome(task.id)).data


async def test_waits_reached_again_stay_others_are_withdrawn_and_answers_stay_in_the_brief(world, db_url):
    @world.app.agent(amendable=True)
    async def asker(ctx):
        if ctx.amendments:
            await ctx.ask("Kept?")
            return Outcome.synthesis(ctx.brief, data=[(await file.read()).decode() for file in ctx.inputs])
        await ctx.ask("Which colour?")
        await asyncio.gather(ctx.ask("Kept?"), ctx.ask("Dropped?"), ctx.sleep(1000))
        return "Never amended"

    async with TestEngine(world.app, db_url) as engine:
        task = await engine.submit("asker", "Paint it", files=[NewFile("a.txt", "first")])
        await engine.reply((await engine.waits(task.id))[0], "Teal")
        before = {wait.question.text: wait for wait in await engine.waits(task.id) if wait.question}
        await amend(engine, task, "Matt\r\nfinish \0 🎨", files=[NewFile("a.txt", "second")])
        assert [wait.id for wait in await engine.waits(task.id)] == [before["Kept?"].id]
        with pytest.raises(Refusal, match="no longer waits"):
            await engine.reply(before["Dropped?"], "Yes")
        await engine.reply(before["Kept?"], "Yes")
        outcome = await engine.outcome(task.id)
        assert all(part in outcome.summary for part in ("Paint it", "Which colour?", "Teal", "Matt\r\nfinish \0 🎨"))
        assert outcome.data == ["first", "second"]


async def test_a_signal_that_the_new_run_does_not_reach_is_queued_again(world, db_url):
    @world.app.agent(amendable=True)
    async def listener(ctx):
        if len(ctx.amendments) == 1:
            await ctx.ask("Never mind the signal?")
        payloads = [await ctx.wait_for_signal("go", timeout=1000 + len(ctx.amendments)) for _ in "ab"]
        return Outcome.synthesis("Heard", data=payloads)

    async with TestEngine(world.app, db_url) as engine:
        task = await engine.submit("listener")
        await engine.reply((await engine.waits(task.id))[0], "first")
        await amend(engine, task)
        await engine.signal_task(task.id, "go", "second")
        await amend(engine, task)
        assert (await engine.outcome(task.id)).data == ["first", "second"]


async def test_an_amendment_lifts_neither_a_verification_nor_a_pause(world, db_url):
    @world.app.agent(amendable=True)
    async def turner(ctx):
        await (ctx.ask("Instead?") if ctx.amendments else ctx.call(world.tools["pay"], "once", "lost reply"))
        return "Done"

    async with TestEngine(world.app, db_url) as engine:
        task = await engine.submit("turner")
        (verification,) = await engine.waits(task.id)
        await engine.pause_task(task.id)
        await amend(engine, task)
        assert (await engine.get(task.id)).state == "PAUSED"
        await engine.resume_task(task.id)
        await engine.settle()
        first, second = await engine.waits(task.id)
        assert (first.id, first.kind, second.kind) == (verification.id, "VERIFICATION", "QUESTION")


async def test_an_approved_outcome_does_not_end_a_task_that_was_amended_since(engine):
    task = await engine.submit("scripted", input=[act("a")], contract=Contract(approvals=(ApprovalKind.OUTCOME,)))
    (stale,) = await engine.waits(task.id)
    await asyncio.gather(engine.decide_approval(stale.id, True), engine.amend_task(task.id, NewAmendment(1, "More")))
    await engine.settle()
    (fresh,) = await engine.waits(task.id)
    assert "More" in fresh.approval.outcome.data
    await engine.reply(fresh, False, note="Shorter")
    await engine.reply((await engine.waits(task.id))[0])
    assert "Shorter" in (await engine.outcome(task.id)).data


async def test_a_crash_at_any_commit_loses_no_accepted_amendment(engine, world):
    for commit in range(2, 100):
        world.done.clear()
        task = await engine.submit("scripted", input=[act("pay"), ask()])
        (question,) = await engine.waits(task.id)
        engine.crash_at(commit)
        await amend(engine, task)
        crashed = engine.crashed
        engine.crash_at(10**9)
        await engine.reply(question, "Yes")
        assert "In euros" in (await engine.outcome(task.id)).data
        assert world.done == ["pay"]
        if not crashed:
            break
    assert commit > 2
