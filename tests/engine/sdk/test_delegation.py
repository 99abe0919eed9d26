"""Children and outcomes."""

import asyncio
import sys

import pytest

from consigne import ApprovalKind, Contract, DelegationFailed, FollowUp, Outcome, Rejected
from consigne.models import Task, ids
from tests.support.latches import Latch
from tests.support.refusals import raises_refusal
from tests.support.tasks import begin, kinds, reaches, respond, state, summary, wait_of


async def test_a_parent_resumes_with_its_own_state_and_its_childs_outcome(app, start_both):
    @app.agent()
    async def writer(ctx):
        text = f"{(await ctx.inputs[0].read()).decode()} {ctx.input['tone']} {await ctx.ask('Title?')}"
        return Outcome.deliverable("Written", files=[await ctx.write_file("out.txt", text)], data={"words": 3})

    @app.agent()
    async def editor(ctx):
        own = await ctx.ask("Your name?")
        notes = await ctx.write_file("notes.txt", "notes")
        child = await ctx.delegate("writer", "Write", contribution="A draft", input={"tone": "dry"}, files=[notes])
        outcome = await child.outcome()
        return f"{own}: {outcome.kind} {outcome.data} {(await outcome.files[0].read()).decode()}"

    engine = await start_both()
    task = await engine.submit("editor")
    await respond(engine, task, "QUESTION", "Ada")
    (child,) = await engine.children(task.id)
    assert (child.parent_id, child.agent, child.contribution) == (task.id, "writer", "A draft")
    assert (await wait_of(engine, task, "COLLEAGUE")).subject_id == child.id
    await respond(engine, child, "QUESTION", "title")

    assert await summary(engine, task) == "Ada: DELIVERABLE {'words': 3} notes dry title"
    assert len(await engine.children(task.id)) == 1


async def test_a_child_that_fails_or_is_cancelled_raises_in_its_parent(app, start_both):
    @app.agent()
    async def child(ctx):
        assert ctx.request != "fail", "out of ink"
        await ctx.sleep(1000)

    @app.agent()
    async def parent(ctx):
        children = [await ctx.delegate("child", request) for request in ("fail", "by parent", "by person")]
        await children[1].cancel()
        errors = await asyncio.gather(*(each.outcome() for each in children), return_exceptions=True)
        assert [(type(error), error.child_id) for error in errors] == [(DelegationFailed, c.task_id) for c in children]
        return "\n".join(map(str, errors))

    engine = await start_both()
    task = await engine.submit("parent")
    await engine.cancel_task((await engine.children(task.id))[2].id, "Too slow")
    await engine.settle()
    told = await summary(engine, task)

    assert all(cause in told for cause in ("out of ink", "Its parent cancelled it", "Too slow"))


async def test_a_delegation_that_cannot_be_made_is_rejected(app, start):
    @app.agent(input_type=int)
    async def child(ctx):
        return "done"

    @app.agent()
    async def parent(ctx):
        with pytest.raises(Rejected, match="nobody"):
            await ctx.delegate("nobody", "Work")
        with pytest.raises(Rejected, match="input"):
            await ctx.delegate("child", "Work", input="seven")
        return "coped"

    engine = await start()
    task = await engine.submit("parent")
    assert (await summary(engine, task), await engine.children(task.id)) == ("coped", [])


async def test_a_parent_completes_only_after_the_children_that_it_never_awaited(app, start_both):
    @app.agent()
    async def child(ctx):
        assert await ctx.ask("Succeed?")
        return "done"

    @app.agent()
    async def parent(ctx):
        for _ in range(2):
            await ctx.delegate("child", "The same request")
        return "early"

    engine = await start_both()
    task = await engine.submit("parent")
    for each, answer in zip((await engine.children(task.id))[::-1], (True, False), strict=True):
        assert (await state(engine, task), await kinds(engine, task)) == ("WAITING", ["COLLEAGUE"])
        await respond(engine, each, "QUESTION", answer)

    assert await summary(engine, task) == "early"


async def test_a_failing_parent_is_stopping_until_its_children_have_stopped(app, start):
    latch = Latch()

    @app.tool()
    async def send() -> None:
        await latch

    @app.agent()
    async def child(ctx):
        await ctx.call(send)
        await ctx.call(send)

    @app.agent()
    async def parent(ctx):
        await ctx.delegate("child", "Send")
        await ctx.wait_for_signal("fail")
        raise ValueError("broken")

    engine = await start()
    task = await begin(engine, "parent")
    await latch.reached()
    await engine.signal_task(task.id, "fail")
    await reaches(engine, task, "STOPPING")
    latch.open()
    await reaches(engine, task, "FAILED")

    assert ([each.state for each in await engine.children(task.id)], latch.entered) == (["CANCELLED"], 1)


async def test_a_child_inherits_the_contract_and_can_only_tighten_it(app, start):
    @app.agent()
    async def child(ctx):
        return "done"

    @app.agent()
    async def parent(ctx):
        await ctx.delegate("child", "Plain")
        await ctx.delegate("child", "Own", contract=Contract("A list", ("b", "c"), ("Be quick",), (ApprovalKind.PLAN,)))
        return "done"

    engine = await start()
    approvals = ApprovalKind.OUTCOME, ApprovalKind.EFFECTS
    task = await engine.submit("parent", contract=Contract("A memo", ("a", "b"), ("Be kind",), approvals))

    assert [each.contract for each in await engine.children(task.id)] == [
        Contract(None, ("a", "b"), ("Be kind",), (ApprovalKind.EFFECTS,)),
        Contract("A list", ("b",), ("Be kind", "Be quick"), (ApprovalKind.EFFECTS, ApprovalKind.PLAN)),
    ]


async def test_hundreds_of_parents_waiting_on_children_finish_on_four_slots(app, start):
    @app.agent()
    async def child(ctx):
        most.append(len(engine.running.worker.running))
        return ctx.request

    @app.agent()
    async def parent(ctx):
        return (await (await ctx.delegate("child", ctx.request)).outcome()).summary

    # Fewer runs fit in memory than wait, so some parents are resumed and the others replayed.
    engine, most = await start(max_running_tasks=4), []
    tasks = await asyncio.gather(*(begin(engine, "parent", str(n)) for n in range(300)))
    await engine.settle(240)
    finished = await engine.db.select(Task, id__in=[task.id for task in tasks], state="COMPLETED")

    assert {task.id: task.outcome.summary for task in finished} == {task.id: str(n) for n, task in enumerate(tasks)}
    assert len(most) == 300 and max(most) <= 4


async def test_a_completed_task_has_one_of_four_outcomes(app, start):
    outcomes = {
        "DELIVERABLE": Outcome.deliverable("Here", data=0),
        "SYNTHESIS": "Found",
        "PREPARED_DECISION": Outcome.prepared_decision("Choose"),
        "IMPOSSIBILITY": Outcome.impossibility("Sold out"),
    }

    @app.agent()
    async def ender(ctx):
        return outcomes[ctx.request]

    engine = await start()
    assert [(await engine.submit("ender", kind)).outcome.kind for kind in outcomes] == list(outcomes)
    with pytest.raises(ValueError, match="at least one file"):
        Outcome.deliverable("Nothing")


async def test_whatever_an_agent_raises_fails_its_task_and_the_traceback_goes_to_the_log(app, start, caplog):
    @app.agent()
    async def broken(ctx):
        if ctx.request == "exit":
            sys.exit(3)
        raise {"error": KeyError("sku"), "cancelled": asyncio.CancelledError()}[ctx.request]

    engine = await start()
    failures = [(await engine.submit("broken", request)).failure for request in ("error", "exit", "cancelled")]

    assert [failure.code for failure in failures] == ["AGENT_ERROR"] * 3
    assert failures[0].message == "KeyError: 'sku'"
    assert "Traceback" in caplog.text and "in broken" in caplog.text


async def test_a_follow_up_starts_nothing_until_accepted_and_then_once(app, start):
    @app.agent()
    async def archiver(ctx):
        return ctx.request

    @app.agent()
    async def proposer(ctx):
        return Outcome.synthesis("Done", follow_ups=[FollowUp("Archive it", agent="archiver")])

    engine, other = await start(), await start()
    task = await engine.submit("proposer")
    assert len(await engine.db.select(Task, owner="admin")) == 1
    follow_up = ids.numbered("followup", task.id, 0)
    made = await asyncio.gather(*(each.accept_follow_up(follow_up) for each in (engine, other) * 3))

    assert len(await engine.db.select(Task, owner="admin")) == 2
    assert {(each.id, each.parent_id) for each in made} == {(made[0].id, None)}
    assert (await reaches(engine, made[0], "COMPLETED")).outcome.summary == "Archive it"
    with raises_refusal("NOT_FOUND"):
        await engine.accept_follow_up(ids.numbered("followup", task.id, 1))


async def test_a_parent_names_its_delegate_by_the_function_too(app, start):
    @app.agent(name="renamed")
    async def child(ctx):
        return "Done"

    @app.agent()
    async def parent(ctx):
        with pytest.raises(TypeError, match=r"consigne\.Contract"):
            await ctx.delegate(child, "Go", contract={"sources": []})
        return (await (await ctx.delegate(child, "Go")).outcome()).summary

    engine = await start()
    assert await summary(engine, await engine.submit("parent")) == "Done"


async def test_the_rows_that_parallel_branches_need_are_loaded_together(app, start):
    @app.agent()
    async def asker(ctx):
        await ctx.ask("Start?")
        await asyncio.gather(*(ctx.ask(f"Question {number}?") for number in range(200)))

    engine = await start()
    task = await engine.submit("asker")
    await engine.restart()  # Or the whole tree would be in memory.
    await respond(engine, task, "QUESTION", "Yes")

    assert len(await engine.waits(task.id)) == 200
    assert engine.db.writer.statements_run < 50
