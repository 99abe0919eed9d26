"""Input in a form that Python accepts but the annotations do not list: it is understood or refused, never misread."""

from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

import pytest
from pydantic import BaseModel, SecretStr

from consigne import ApprovalKind, Contract, Destination, FollowUp, NewGoal, NewTask, Outcome, Rejected
from consigne.engine.errors import Refusal
from consigne.engine.sdk.definitions import TransportDefinition
from tests.support.refusals import raises_refusal
from tests.support.tasks import respond, summary, wait_of


async def test_a_single_value_in_a_contract_is_a_list_of_one(app, start):
    @app.transport()
    async def post(file, to): ...

    @app.agent()
    async def idle(ctx):
        return "done"

    engine = await start()
    given = Contract("A memo", "web", "Be brief", ApprovalKind.EFFECTS, Destination("post"))
    task = await engine.submit("idle", contract=given)

    assert task.contract == Contract("A memo", ("web",), ("Be brief",), (ApprovalKind.EFFECTS,), (Destination("post"),))


async def test_a_childs_contract_keeps_approvals_from_a_generator(app, start):
    @app.agent()
    async def child(ctx):
        return " ".join(ctx.contract.approvals)

    @app.agent()
    async def parent(ctx):
        contract = Contract(approvals=(ApprovalKind(name) for name in ["EFFECTS"]))
        return (await (await ctx.delegate(child, "Go", contract=contract)).outcome()).summary

    engine = await start()
    assert await summary(engine, await engine.submit("parent")) == "EFFECTS"


async def test_a_single_pattern_of_recipients_admits_nobody_else(app, start):
    async def send(file, to): ...

    @app.agent()
    async def idle(ctx):
        return "done"

    app.add_transport(TransportDefinition("post", send, recipients="*@example.com"))
    engine = await start()

    await engine.submit("idle", contract=Contract(deliver_to=(Destination("post", "ada@example.com"),)))
    with raises_refusal("TRANSPORT_NOT_AUTHORIZED"):
        await engine.submit("idle", contract=Contract(deliver_to=(Destination("post", "bob@example.org"),)))


async def test_choices_from_a_generator_are_kept(app, start):
    @app.agent()
    async def asker(ctx):
        return await ctx.ask("Which?", choices=(name.title() for name in ("north", "south")))

    engine = await start()
    task = await engine.submit("asker")

    assert (await wait_of(engine, task, "QUESTION")).question.choices == ("North", "South")
    with raises_refusal("INVALID_INPUT"):
        await respond(engine, task, "QUESTION", "West")


async def test_a_file_is_written_only_from_text_or_bytes(app, start):
    @app.agent()
    async def writer(ctx):
        for content in ({"total": 3}, {"a", "b"}, None, [{"total": 3}], [1, 2]):
            with pytest.raises(TypeError, match="A file's content is"):
                await ctx.write_file("report.json", content)
        file = await ctx.write_file("mixed", ["a\ud83d", b"b", memoryview(b"cdef").cast("H")])
        return (await file.read()).decode()

    engine = await start()
    assert await summary(engine, await engine.submit("writer")) == "a\ufffdbcdef"


async def test_an_outcome_of_an_unknown_kind_fails_its_task_at_once(app, start):
    @app.agent()
    async def ender(ctx):
        return Outcome("done", "Ordered")

    task = await (await start()).submit("ender")

    assert (task.attempts, task.failure.message) == (1, "ValueError: 'done' is not a valid OutcomeKind")


@pytest.mark.parametrize(
    ("field", "given"),
    [("context", {"city": "Oslo"}), ("channel", 7), ("title", 7), ("idempotency_key", 7), ("priority", 1.5)],
)
async def test_a_field_of_the_wrong_type_is_refused_by_name(app, start, field, given):
    @app.agent()
    async def idle(ctx):
        return "done"

    engine = await start()
    with pytest.raises(Refusal, match=f"(?i){field.replace('_', '')} must be"):
        await engine.submit("idle", **{field: given})


async def test_a_contribution_and_a_follow_ups_agent_have_to_be_text(app, start):
    @app.agent()
    async def parent(ctx):
        with pytest.raises(Rejected, match="contribution must be text; got list"):
            await ctx.delegate(parent, "Go", contribution=["Figures"])
        return Outcome.synthesis("Done", follow_ups=[FollowUp("Again", parent)])

    engine = await start()
    task = await engine.finished((await engine.submit("parent")).id)
    assert "A follow-up takes its agent's name; got function" in task.failure.message


@pytest.mark.parametrize("key", [None, "once"])
async def test_a_goal_keeps_what_it_is_given_as_iterators(app, start, key):
    @app.agent()
    async def idle(ctx):
        return "done"

    def given(approval):
        return {"input": iter([1, 2]), "contract": Contract(approvals=iter([approval]))}

    engine = await start()
    new = NewGoal("idle", "Watch", labels=iter(["shop"]), idempotency_key=key, **given(ApprovalKind.EFFECTS))
    goal = await engine.create_goal(new)
    assert (goal.labels, goal.input, goal.contract.approvals) == (("shop",), [1, 2], (ApprovalKind.EFFECTS,))

    goal = await engine.update_goal(goal.id, given(ApprovalKind.PLAN))
    assert (goal.input, goal.contract.approvals) == ([1, 2], (ApprovalKind.PLAN,))

    nested = NewGoal("idle", "Watch", input={"ids": iter([1, 2])}, idempotency_key=key and "twice")
    assert (await engine.create_goal(nested)).input == {"ids": [1, 2]}


@pytest.mark.parametrize("wrap", [lambda items: items, lambda items: {"ids": items}], ids=["alone", "nested"])
async def test_a_key_that_comes_again_with_another_iterator_is_a_conflict(app, start, wrap):
    @app.agent()
    async def asker(ctx):
        return await ctx.ask("Go on?")

    def create(value):
        return engine.create_task(NewTask("asker", "Ask", input=wrap(iter([value])), idempotency_key="first"))

    def signal(value):
        return engine.signal_task(task.id, "login", iter([SecretStr(value)]), idempotency_key="second")

    engine = await start()
    task = await create("a")
    await signal("a")
    for send in (create, signal):
        assert (await send("a")).id == task.id
        with raises_refusal("IDEMPOTENCY_CONFLICT"):
            await send("b")


@pytest.mark.parametrize("approve", ["no", 1, None])
async def test_an_approval_takes_only_true_or_false(app, start, approve):
    sent = []

    @app.transport()
    async def post(file, to):
        sent.append(file.name)

    @app.agent()
    async def writer(ctx):
        return Outcome.deliverable("Written", files=[await ctx.write_file("memo.txt", "Hello")])

    engine = await start()
    contract = Contract(approvals=(ApprovalKind.DELIVERY,), deliver_to=(Destination("post"),))
    wait = await wait_of(engine, await engine.submit("writer", contract=contract), "APPROVAL")
    with raises_refusal("INVALID_INPUT", "True or False"):
        await engine.decide_approval(wait.id, approve)
    await engine.settle()

    assert sent == []


async def test_a_child_gets_the_input_that_a_generator_gives(app, start):
    @app.agent()
    async def child(ctx):
        return str(ctx.input)

    @app.agent()
    async def parent(ctx):
        return (await (await ctx.delegate(child, "Go", input=(n * n for n in (2, 3)))).outcome()).summary

    engine = await start()
    assert await summary(engine, await engine.submit("parent")) == "[4, 9]"


async def test_a_child_gets_the_iterators_inside_its_input(app, start):
    @dataclass
    class Order:
        ids: list[int]

    @app.agent(input_type=dict[str, list[Order]])
    async def child(ctx):
        return str(ctx.input["orders"][0].ids)

    @app.agent()
    async def parent(ctx):
        orders = (Order(map(int, text)) for text in ["12"])
        return (await (await ctx.delegate(child, "Go", input={"orders": orders})).outcome()).summary

    engine = await start()
    assert await summary(engine, await engine.submit("parent")) == "[1, 2]"


@dataclass(frozen=True)
class Priced:
    ids: list[int]
    price: int = 5

    def __post_init__(self):
        object.__setattr__(self, "price", self.price * 100)


class Row(NamedTuple):
    ids: list[int]


class Open(BaseModel, extra="allow"):
    pass


@pytest.mark.parametrize("holder", [Priced, Row, Open, lambda ids: deque([ids])])
async def test_an_input_with_an_iterator_arrives_like_one_with_a_list(app, start, holder):
    received = []

    @app.agent()
    async def child(ctx):
        received.append(ctx.input)
        return "done"

    @app.agent()
    async def parent(ctx):
        for ids in [1, 2], iter([1, 2]):
            await (await ctx.delegate(child, "Go", input=holder(ids=ids))).outcome()
        return "done"

    engine = await start()
    await summary(engine, await engine.submit("parent"))
    with_list, with_iterator = received
    assert with_iterator == with_list


async def test_a_goals_input_that_contains_itself_is_refused(app, start):
    @app.agent()
    async def idle(ctx):
        return "done"

    (circle := []).append(circle)
    with raises_refusal("INVALID_INPUT", "contains itself"):
        await (await start()).create_goal(NewGoal("idle", "Watch", input=circle))
