"""A held call does not run unasked because the task that made the earlier call has been deleted."""

from contextlib import suppress

import pytest
from pydantic import BaseModel, field_validator

from consigne import EffectUnknown, NewAmendment, Verdict, Verification
from consigne.engine.rules import verification
from tests.support.latches import Held
from tests.support.refusals import raises_refusal
from tests.support.tasks import kinds, respond, state, summary, wait_of

HAPPENED = Verification(True, {"number": "R1"})


class Receipt(BaseModel):
    number: str

    @field_validator("number")
    @classmethod
    def starts_with_r(cls, number):
        assert number.startswith("R")
        return number


@pytest.fixture
def paid(app):
    """Declares `payer`, which pays its request and ignores a lost reply. Only the first reply is lost."""
    paid = []

    @app.tool()
    async def pay(invoice: str) -> Receipt:
        paid.append(invoice)
        if len(paid) == 1:
            raise ConnectionResetError
        return Receipt(number=f"R{len(paid)}")

    @app.agent(amendable=True)
    async def payer(ctx):
        with suppress(EffectUnknown):
            return (await ctx.call(pay, ctx.request)).number
        return "gave up"

    return paid


async def turns(engine, *invoices):
    """The first turn completes with an UNKNOWN call, which holds the later ones."""
    return [await engine.submit("payer", invoice, conversation_id="chat") for invoice in invoices]


@pytest.mark.parametrize("deleted_after", ["the verdict", "the question", "the answer that it is the same action"])
async def test_a_held_call_asks_a_person_if_the_earlier_call_is_deleted(paid, start_both, deleted_after):
    engine = await start_both()
    first, held = await turns(engine, "7", "7")
    (earlier,) = await engine.calls(first.id)
    if deleted_after == "the verdict":
        await engine.pause_task(held.id)
    await respond(engine, first, "VERIFICATION", HAPPENED)
    if deleted_after != "the verdict":
        await engine.pause_task(held.id)
    if deleted_after == "the answer that it is the same action":
        await respond(engine, held, "APPROVAL", same_as=earlier.id)
    await engine.delete_task(first.id)
    await engine.resume_task(held.id)
    await engine.settle()
    assert paid == ["7"]

    question = await wait_of(engine, held, "APPROVAL")
    assert question.approval.kind == "REPEAT"
    with raises_refusal("INVALID_INPUT", "has been deleted"):
        await engine.decide_approval(question.id, True, same_as=earlier.id)
    await engine.reply(question, True)
    assert (await summary(engine, held), paid) == ("R2", ["7", "7"])


async def test_an_open_question_outlasts_a_replay_after_its_earlier_call_is_deleted(paid, start):
    engine = await start()
    (first,) = await turns(engine, "7")
    await respond(engine, first, "VERIFICATION", HAPPENED)
    (later,) = await turns(engine, "7")
    question = await wait_of(engine, later, "APPROVAL")
    await engine.delete_task(first.id)
    await engine.amend_task(later.id, NewAmendment(1, "Hurry"))
    await engine.settle()

    assert paid == ["7"]
    assert (await wait_of(engine, later, "APPROVAL")).id == question.id
    await engine.reply(question, False)
    assert (await state(engine, later), paid) == ("FAILED", ["7"])


async def test_a_yes_about_a_deleted_call_answers_no_other_question(app, paid, start):
    @app.agent()
    async def batch(ctx):
        for invoice in ("8", "7"):
            await ctx.delegate("payer", invoice)
        return "done"

    engine = await start()
    (first,) = await turns(engine, "7")
    await respond(engine, first, "VERIFICATION", HAPPENED)
    other, same = await engine.children((await engine.submit("batch", conversation_id="chat")).id)
    await engine.delete_task(first.id)
    await respond(engine, other, "APPROVAL", True)

    assert (await kinds(engine, same), paid) == (["APPROVAL"], ["7", "8"])


async def test_a_call_that_is_deleted_just_before_its_verdict_is_reopened_leads_to_a_question(paid, start):
    engine = await start()
    first, held = await turns(engine, "7", "7")
    (earlier,) = await engine.calls(first.id)
    reopening = Held(engine, verification.reopen)
    await engine.verify_call(earlier.id, Verdict.HAPPENED, {"number": "fits the schema, but not the validator"})
    await reopening.reached()
    await engine.delete_task(first.id)
    reopening.release()
    await engine.settle()

    assert (await kinds(engine, held), paid) == (["APPROVAL"], ["7"])


async def test_the_question_about_a_deleted_call_does_not_claim_that_it_happened(paid, start):
    engine = await start()
    first, held = await turns(engine, "7", "7")
    await engine.pause_task(held.id)
    await respond(engine, first, "VERIFICATION", Verification(False))
    await engine.delete_task(first.id)
    await engine.resume_task(held.id)
    await engine.settle()

    reason = (await wait_of(engine, held, "APPROVAL")).reason
    assert "has been deleted" in reason and "did happen" not in reason
