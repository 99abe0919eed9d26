"""Input in a form that Python accepts but the annotations do not list: it is understood or refused, never misread."""

import pytest

from consigne import ApprovalKind, Contract, Destination, FollowUp, Outcome, Rejected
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
