"""The rules on access hold through deployments, delegation, forks, follow-ups and repeated requests."""

import pytest

from consigne import App, ApprovalKind, Contract, Effect, FollowUp, Limits, NewTask, Outcome, Role
from consigne.models import Tree, ids
from consigne.testing import TestEngine
from tests.engine.auth.agents import CUSTOMER, EVERYONE, LEAD, LEADS, MEMBER, graph_as
from tests.resolvers.graph_world import admin_on
from tests.support.refusals import refused

app = App()
asks_the_leads = [True]


@app.tool(effect=Effect.READ)
async def look() -> str:
    return "seen"


@app.tool(approval="group:directors")
async def sign() -> None: ...


@app.tool()
async def credit(account: str) -> str:
    return account


@app.agent(callers=EVERYONE, reviewers=LEADS)
async def screener(ctx):
    if asks_the_leads:
        await ctx.ask("Is this customer a fraud?", addressee=LEADS)
    return await ctx.ask("Anything else?")


@app.agent(callers=[], reviewers="group:auditors")
async def back_office(ctx):
    await ctx.call(look)
    await ctx.wait_for_signal("go")


@app.agent(callers=EVERYONE, reviewers=LEADS)
async def front_desk(ctx):
    first = await ctx.delegate(back_office, "Before the approval")
    await ctx.call(sign)
    await ctx.delegate(back_office, "After the approval")
    await first.outcome()


@app.agent(callers=EVERYONE, reviewers=LEADS)
async def creditor(ctx):
    return await ctx.call(credit, ctx.owner)


@app.agent(callers=EVERYONE, reviewers=LEADS, limits=Limits(tokens=100))
async def spender(ctx):
    await ctx.call(look)
    async with ctx.phase("dear", tokens=500):
        return Outcome.synthesis("Spent", follow_ups=[FollowUp("Again")])


@pytest.fixture
async def engine(db_url):
    asks_the_leads[:] = [True]
    async with TestEngine(app, db_url) as engine:
        yield engine


async def test_a_dropped_answer_tells_a_requester_nothing_of_a_reviewers_question(engine, start):
    task_id = await start(CUSTOMER, "screener")
    await engine.reply((await engine.waits(task_id))[0], "Yes, a known fraud")
    asks_the_leads.clear()
    await engine.restart()
    await engine.reply((await engine.waits(task_id))[0], "No")

    admin = await admin_on(engine)
    selection = "unusedAnswers { question answer } events(first: 100) { nodes { ... on StateChanged { note } } }"
    assert (await admin.task(task_id, selection))["unusedAnswers"][0]["answer"] == "Yes, a known fraud"
    seen = await (await graph_as(admin, "ada", "REQUESTER")).task(task_id, selection)
    assert seen["unusedAnswers"] == [] and "fraud" not in str(seen)


async def test_whoever_reviews_a_task_can_read_all_that_it_delegated(engine, start):
    task_id = await start(CUSTOMER, "front_desk")
    await engine.reply((await engine.waits(task_id))[0], True)
    admin = await admin_on(engine)
    selection = "events(first: 100) { nodes { task { id } } } delegations { nodes { child { origin { request } } } }"
    for group in ("leads", "directors"):
        reviewer = await graph_as(admin, "lena", "MEMBER", groups=[group])
        assert await reviewer.task(task_id, selection) == await admin.task(task_id, selection)
    assert await (await graph_as(admin, "otto", "MEMBER", groups=["auditors"])).task(task_id, "id") is None


async def test_an_owner_cannot_rewrite_a_reviewed_agents_calls_by_asking_to_approve_them(engine, start):
    task_id = await start(MEMBER, "creditor", contract=Contract(approvals=(ApprovalKind.EFFECTS,)))
    (wait,) = await engine.waits(task_id)
    rewriting = engine.decide_approval(wait.id, True, arguments={"account": "bob"}, viewer=MEMBER)
    await refused(engine, rewriting, "INVALID_INPUT")
    await engine.decide_approval(wait.id, True, viewer=MEMBER)
    await engine.settle()
    assert (await engine.outcome(task_id)).summary == "ada"


async def test_a_limit_lifted_for_one_task_is_not_lifted_for_its_owners_forks_and_follow_ups(engine, start):
    async def limit_of(task):
        return (await engine.db.get(Tree, ids.tree_of(task.id))).limits.tokens

    task_id = await start(MEMBER, "spender")
    await engine.set_budget(task_id, Limits(tokens=1000), viewer=LEAD)
    await engine.settle()
    (call,) = await engine.calls(task_id)
    assert await limit_of(await engine.fork_task(task_id, call.id, viewer=MEMBER)) == 100
    assert await limit_of(await engine.accept_follow_up(ids.numbered("followup", task_id, 0), viewer=CUSTOMER)) == 100
    assert await limit_of(await engine.fork_task(task_id, call.id)) == 1000


async def test_a_repeated_request_shows_a_budget_only_to_a_viewer_who_still_sees_it(engine):
    task = await engine.create_task(NewTask("spender", "Go"), viewer=CUSTOMER)
    admin = await admin_on(engine)
    request = {"id": task.id, "limits": {"tokens": 200}, "idempotencyKey": "k"}
    for groups, budget in [(["leads"], {"limits": {"tokens": 200}})] * 2 + [([], None)]:
        lena = await graph_as(admin, "lena", Role.MEMBER, groups=groups)
        assert await lena.do("budgetSet", "budget { limits { tokens } }", **request) == {"budget": budget}
