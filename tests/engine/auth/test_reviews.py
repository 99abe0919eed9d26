"""To whom questions, approvals and verdicts go, and what a reviewer may change."""

from decimal import Decimal

import pytest

from consigne import App, ApprovalKind, Contract, NewFile, NewTask, Refusal, Role, Verdict, Viewer, WaitKind
from consigne.engine.auth.viewer import ADMIN
from consigne.engine.input.types import HeldCallAnswer, RepeatAnswer
from consigne.models import File
from tests.engine.auth.agents import CUSTOMER, DIRECTOR, LEAD, LEADS, MEMBER, paid
from tests.support.refusals import refused

ASKS_FIRST = Contract(approvals=(ApprovalKind.EFFECTS,))


async def decide(engine, task_id, viewer, **options):
    (wait,) = await engine.waits(task_id)
    await engine.decide_approval(wait.id, True, viewer=viewer, **options)
    await engine.settle()
    return wait


async def test_a_question_is_closed_only_by_its_addressee_or_an_admin(engine, start):
    lead_as_customer = Viewer("lars", groups=["leads"])
    for addressee, outsiders, insider in [
        (LEADS, [(MEMBER, "FORBIDDEN"), (Viewer("ada", Role.MEMBER, groups=["leads"]), "FORBIDDEN")], LEAD),
        (LEADS, [(Viewer(LEADS, Role.MEMBER), "NOT_FOUND"), (DIRECTOR, "NOT_FOUND")], lead_as_customer),
        ("lena", [(CUSTOMER, "FORBIDDEN"), (Viewer("lena", Role.VIEWER), "NOT_FOUND")], ADMIN),
        (" ada ", [(LEAD, "NOT_FOUND")], CUSTOMER),
    ]:
        task_id = await start(CUSTOMER, "asker", input=addressee)
        (wait,) = await engine.waits(task_id)
        for viewer, code in outsiders:
            await refused(engine, engine.answer_question(wait.id, "No", viewer=viewer), code)
            assert not await engine.reads(viewer).can_resolve(wait)
        assert wait.id in [listed.id for listed in await engine.reads(insider).inbox()]
        await engine.answer_question(wait.id, "Yes", viewer=insider)
        await engine.settle()
        assert (await engine.db.get(type(wait), wait.id)).closed_by == insider.subject
        assert (await engine.outcome(task_id)).summary == "Yes"


async def test_a_reviewer_changes_the_arguments_and_a_replay_tells_the_agent_the_same(engine, start):
    task_id = await start(CUSTOMER, "payer", "A", input=150)
    (wait,) = await engine.waits(task_id)
    for wrong, field in [
        ({"order": "A", "amount": -1}, "arguments.amount"),
        ({"amount": 80}, "arguments"),
        ({"order": "A", "amount": 80, "ammount": 1}, "arguments"),
        ({"order": "A", "amount": 80, "to": {"city": 5}}, "arguments.to"),
        ([80], "arguments"),
    ]:
        refusal = await refused(
            engine, engine.decide_approval(wait.id, True, arguments=wrong, viewer=LEAD), "INVALID_INPUT"
        )
        assert refusal.field.startswith(field)
    right = {"order": "A", "amount": "80.50"}
    await refused(engine, engine.decide_approval(wait.id, False, arguments=right, viewer=LEAD), "INVALID_INPUT")
    await decide(engine, task_id, LEAD, arguments=right)
    await engine.decide_approval(wait.id, True, arguments=right, viewer=LEAD)  # The same reply again is harmless.
    with pytest.raises(Refusal, match="lena already approved it with other arguments"):
        await engine.decide_approval(wait.id, True)

    await engine.restart()
    await engine.signal_task(task_id, "finish")
    await engine.settle()
    outcome = await engine.outcome(task_id)
    assert (outcome.summary, outcome.data, paid) == ("ada", [["150", "80.50"]], [("A", Decimal("80.50"), "ada")])
    (call,) = await engine.calls(task_id)
    assert (call.proposed_arguments["amount"], call.arguments) == ("150", right)


async def test_changed_arguments_are_held_to_the_tools_own_types_key_and_approval(engine, start):
    task_id = await start(CUSTOMER, "payer", "A", input=150)
    for arguments, complaint in [({"order": "A", "amount": 13}, "unlucky"), ({"order": "B", "amount": 1}, "key")]:
        await decide(engine, task_id, LEAD, arguments=arguments)
        (again,) = await engine.waits(task_id)
        assert complaint in again.reason and again.addressee == LEADS
    await decide(engine, task_id, LEAD, arguments={"order": "A", "amount": 5000})
    await engine.crash()
    (higher,) = await engine.waits(task_id)
    assert (higher.addressee, paid) == ("group:directors", [])
    await refused(engine, engine.decide_approval(higher.id, True, viewer=LEAD), "FORBIDDEN")
    await decide(engine, task_id, DIRECTOR)
    assert paid == [("A", 5000, "ada")]


async def test_a_call_that_did_not_happen_runs_again_with_the_changed_arguments(engine, start):
    task_id = await start(CUSTOMER, "payer", "lost", input=150)
    await decide(engine, task_id, LEAD, arguments={"order": "lost", "amount": 120})
    (wait,) = await engine.waits(task_id)
    assert (wait.kind, wait.addressee) == (WaitKind.VERIFICATION, LEADS)
    for owner in (CUSTOMER, MEMBER):
        await refused(engine, engine.verify_call(wait.subject_id, Verdict.DID_NOT_HAPPEN, viewer=owner), "FORBIDDEN")
    await engine.verify_call(wait.subject_id, Verdict.DID_NOT_HAPPEN, viewer=LEAD)
    await engine.settle()
    assert [amount for _, amount, _ in paid] == [120, 120]


async def test_the_owner_gives_its_own_approval_and_never_the_tools(engine, start):
    task_id = await start(CUSTOMER, "payer", "A", input=150, contract=ASKS_FIRST)
    (own,) = await engine.reads(CUSTOMER).waits(task_id)
    assert (own.approval.tool, own.approval.arguments) == ("pay", None)
    more = {"order": "A", "amount": 999}
    await refused(engine, engine.decide_approval(own.id, True, arguments=more, viewer=CUSTOMER), "FORBIDDEN")
    await decide(engine, task_id, CUSTOMER)
    (review,) = await engine.waits(task_id)
    await refused(engine, engine.decide_approval(review.id, True, viewer=CUSTOMER), "FORBIDDEN")
    await decide(engine, task_id, LEAD)
    assert paid == [("A", 150, "ada")]


async def test_an_owner_who_raises_the_amount_meets_the_tools_approval(engine, start):
    task_id = await start(MEMBER, "unreviewed", "A", input=50, contract=ASKS_FIRST)
    own = await decide(engine, task_id, MEMBER, arguments={"order": "A", "amount": 500})
    (review,) = await engine.waits(task_id)
    assert (review.kind, review.id != own.id, paid) == ("APPROVAL", True, [])


async def test_without_reviewers_a_requesters_approvals_go_to_admins_and_a_members_to_itself(engine, start):
    task_id = await start(CUSTOMER, "unreviewed", "A", input=150, contract=ASKS_FIRST)
    (wait,) = await engine.waits(task_id)
    await refused(engine, engine.decide_approval(wait.id, True, viewer=CUSTOMER), "FORBIDDEN")
    await decide(engine, task_id, ADMIN)
    await decide(engine, await start(MEMBER, "unreviewed", "B", input=150), MEMBER)
    assert [order for order, _, _ in paid] == ["A", "B"]


async def test_an_approval_that_a_parent_asks_of_its_child_goes_to_the_inherited_reviewers(engine, start):
    (child,) = await engine.children(await start(CUSTOMER, "careful", contract=ASKS_FIRST))
    (wait,) = await engine.waits(child.id)
    await refused(engine, engine.decide_approval(wait.id, True, viewer=CUSTOMER), "FORBIDDEN")
    await refused(engine, engine.cancel_task(child.id, viewer=CUSTOMER), "FORBIDDEN")
    await decide(engine, child.id, LEAD)
    assert len(paid) == 1


async def test_a_possible_repeat_is_never_a_requesters_to_decide(engine, start):
    task_id = await start(CUSTOMER, "stubborn")
    (wait,) = await engine.waits(task_id)
    held = HeldCallAnswer(wait.id, RepeatAnswer.NEW_ACTION)
    verdict = engine.verify_call(wait.subject_id, Verdict.HAPPENED, "sent", held_call=held, viewer=CUSTOMER)
    await refused(engine, verdict, "FORBIDDEN")
    assert [shown.approval for shown in await engine.reads(CUSTOMER).waits(task_id)] == [None]
    await engine.verify_call(wait.subject_id, Verdict.HAPPENED, "sent", viewer=LEAD)
    await engine.settle()
    (repeat,) = await engine.waits(task_id)
    assert (repeat.approval.kind, repeat.addressee) == (ApprovalKind.REPEAT, LEADS)
    await refused(engine, engine.decide_approval(repeat.id, True, viewer=CUSTOMER), "FORBIDDEN")


async def test_the_approver_of_a_child_reads_it_and_its_files_but_not_its_parent(engine, start):
    root_id = await start(Viewer("bob"), "delegator", input=5000, files=[NewFile("receipt.txt", b"Receipt")])
    (child,) = await engine.children(root_id)
    reads = engine.reads(DIRECTOR)
    assert [wait.task_id for wait in await reads.inbox()] == [child.id]
    assert await reads.task(child.id) and not await reads.task(root_id) and not await reads.tasks()
    assert [file.name for file in await engine.db.select(File) if await reads.get(File, file.id)] == ["receipt.txt"]


@pytest.mark.logs_errors("The approval function of badly_guarded failed")
async def test_an_approval_function_that_fails_lets_no_call_through(engine, start):
    task = await engine.get(await start(MEMBER, "careless"))
    assert "approval function of badly_guarded raised KeyError" in task.failure.message and paid == []


async def test_only_an_agents_callers_start_it(engine, start):
    partner = Viewer("pia", groups=["partners"])
    assert "delegator" in [agent.name for agent in await engine.reads(partner).agents()]
    await start(partner, "delegator", input=1)
    await start(ADMIN, "inner", input=1)
    for viewer, agent in [(MEMBER, "inner"), (MEMBER, "delegator"), (CUSTOMER, "unlimited"), (CUSTOMER, "missing")]:
        refusal = await refused(engine, engine.create_task(NewTask(agent, "Go"), viewer=viewer), "FORBIDDEN")
        assert "careless" not in refusal.message or viewer is MEMBER
    await refused(engine, engine.create_task(NewTask("asker", "Go", priority=9), viewer=CUSTOMER), "FORBIDDEN")


async def test_a_requester_lifts_only_its_own_pause(engine, start):
    task_id = await start(CUSTOMER, "asker")
    await engine.pause_task(task_id, viewer=CUSTOMER)
    await engine.resume_task(task_id, viewer=CUSTOMER)
    await engine.pause_task(task_id)
    await engine.settle()
    await refused(engine, engine.resume_task(task_id, viewer=CUSTOMER), "FORBIDDEN")


@pytest.mark.parametrize(
    "declare",
    [
        lambda app: app.tool(approval="group: ")(lambda: None),
        lambda app: app.tool(approval=["leads"])(lambda: None),
        lambda app: app.tool(approval=decide)(lambda: None),
        lambda app: app.agent(callers=[Role.VIEWER])(decide),
        lambda app: app.agent(reviewers=["lena"])(decide),
        lambda app: app.authenticate(lambda headers, cookies: None),
        lambda app: app.authenticate(decide),
        lambda app: Viewer("lena", groups="leads"),
        lambda app: Viewer(17),
    ],
)
def test_a_mistake_in_naming_people_is_refused_where_it_is_made(declare):
    with pytest.raises((TypeError, ValueError)):
        declare(App())
