"""Sources and approvals."""

import asyncio

import pytest

from consigne import ApprovalKind, Contract, Declined, Effect, NewAmendment, Rejected
from tests.support.refusals import raises_refusal
from tests.support.tasks import call_states, kinds, late_replies, respond, state, summary, wait_of


def approving(*moments):
    return {"contract": Contract(approvals=tuple(map(ApprovalKind, moments)))}


async def test_a_call_to_a_source_that_the_contract_does_not_list_never_runs(app, start):
    ran = []

    async def body(name: str) -> None:
        ran.append(name)

    sources = {"mail": {}, "search": {"source": "web", "effect": Effect.READ}, "model": {"source": None}}
    tools = [app.tool(name, **options)(body) for name, options in sources.items()]

    @app.agent()
    async def user(ctx):
        errors = await asyncio.gather(*(ctx.call(tool, tool.name) for tool in tools), return_exceptions=True)
        assert all(isinstance(error, Rejected) and "source" in str(error) for error in errors if error)
        return "done"

    engine = await start()
    allowed = {None: {*sources}, (): {"model"}, ("mail", "search"): {"mail", "model"}, ("web",): {"search", "model"}}
    for listed, names in allowed.items():
        ran.clear()
        task = await engine.submit("user", contract=Contract(sources=listed))
        assert (task.state, set(ran)) == ("COMPLETED", names)
        assert (await call_states(engine, task)).count("REJECTED") == 3 - len(names)


async def test_each_effect_is_approved_once_with_its_arguments_and_a_refusal_is_declined(app, start_both):
    paid = []

    @app.tool(effect=Effect.READ)
    async def look() -> None: ...

    @app.tool(effect=Effect.IDEMPOTENT)
    async def pay(amount: int) -> None:
        paid.append(amount)

    @app.agent()
    async def payer(ctx):
        await ctx.call(look)
        await ctx.call(pay, 5)
        with pytest.raises(Declined) as refusal:
            await ctx.call(pay, 5)
        await ctx.sleep(1)
        return refusal.value.note

    engine = await start_both()
    task = await engine.submit("payer", **approving("EFFECTS"))
    first = await wait_of(engine, task, "APPROVAL")
    assert (first.approval.tool, first.approval.arguments, paid) == ("pay", {"amount": 5}, [])
    await engine.reply(first, True)
    await engine.reply(first, True)
    with raises_refusal("WAIT_CLOSED"):
        await engine.reply(first, False)
    await respond(engine, task, "APPROVAL", False, note="Once is enough")
    await engine.advance(1)

    assert (await summary(engine, task), paid) == ("Once is enough", [5])
    assert len(await late_replies(engine, task)) == 1


@pytest.mark.parametrize("key", [None, "invoice-7"])
async def test_a_tools_own_approval_does_not_cover_other_arguments(app, start, key):
    paid = []

    @app.tool(approval=True)
    async def pay(amount: int) -> None:
        paid.append(amount)

    @app.agent(amendable=True)
    async def payer(ctx):
        await ctx.call(pay.options(key=key), 5000 if ctx.amendments else 5)
        return "paid"

    engine = await start()
    task = await engine.submit("payer")
    await engine.pause_task(task.id)
    await respond(engine, task, "APPROVAL", True)
    await engine.amend_task(task.id, NewAmendment(1, "More"))
    await engine.resume_task(task.id)
    await engine.settle()

    assert ((await wait_of(engine, task, "APPROVAL")).approval.arguments, paid) == ({"amount": 5000}, [])


async def test_each_version_of_the_agents_plan_is_approved(app, start_both):
    @app.agent()
    async def planner(ctx):
        with pytest.raises(Declined) as refusal:
            await ctx.set_plan(["Guess"])
        await ctx.set_plan([refusal.value.note])
        await ctx.mark_step(refusal.value.note)
        return str([(step.title, str(step.state)) for step in (await ctx.plan()).steps])

    engine = await start_both()
    task = await engine.submit("planner", **approving("PLAN"))
    await respond(engine, task, "APPROVAL", False, note="Measure")
    assert (await wait_of(engine, task, "APPROVAL")).approval.kind == "PLAN"
    await respond(engine, task, "APPROVAL", True)

    assert await summary(engine, task) == "[('Measure', 'DONE')]"


async def test_a_refused_outcome_amends_the_task_and_each_revisions_result_is_approved(app, start_both):
    @app.agent(amendable=True)
    async def writer(ctx):
        return ctx.amendments[0].text if ctx.amendments else "Draft"

    engine = await start_both()
    task = await engine.submit("writer", **approving("OUTCOME"))
    assert ((await wait_of(engine, task, "APPROVAL")).approval.outcome.summary, task.outcome) == ("Draft", None)
    await respond(engine, task, "APPROVAL", False, note="Shorter")
    await engine.pause_task(task.id)
    await respond(engine, task, "APPROVAL", True)
    await engine.amend_task(task.id, NewAmendment(2, "Changes nothing"))
    await engine.resume_task(task.id)
    await engine.settle()
    await respond(engine, task, "APPROVAL", True)

    assert await summary(engine, task) == "Shorter"


async def test_a_refused_outcome_that_cannot_be_amended_fails_for_good(app, start_both):
    @app.agent()
    async def writer(ctx):
        return "Draft"

    engine = await start_both()
    task = await engine.submit("writer", **approving("OUTCOME"))
    await respond(engine, task, "APPROVAL", False, note="No")

    assert (await state(engine, task), (await engine.get(task.id)).failure.message) == ("FAILED", "No")
    assert await kinds(engine, task) == []
    with raises_refusal("INVALID_STATE", "final"):
        await engine.retry_task(task.id)


async def test_a_retry_asks_again_for_an_approval_whose_refusal_failed_the_task(app, start):
    @app.tool(approval=True)
    async def pay() -> str:
        return "paid"

    @app.agent()
    async def payer(ctx):
        await ctx.set_plan(["Pay"])
        return await ctx.call(pay)

    engine = await start()
    task = await engine.submit("payer", **approving("PLAN"))
    for _ in ("the plan", "the call"):
        await respond(engine, task, "APPROVAL", False)
        await engine.retry_task(task.id)
        await engine.settle()
        await respond(engine, task, "APPROVAL", True)

    assert await summary(engine, task) == "paid"
