"""What an effect whose result no agent has had holds back, and what the held call does afterwards."""

import asyncio
from contextlib import suppress

import pytest

from consigne import (
    Declined,
    DelegationFailed,
    Effect,
    EffectUnknown,
    FollowUp,
    NewGoal,
    NewTask,
    Outcome,
    Role,
    Verdict,
    Verification,
    Viewer,
    WaitExpired,
    current_call,
)
from consigne.engine.input.types import HeldCallAnswer, RepeatAnswer
from consigne.engine.replay.attempt_writer import AttemptWriter
from consigne.models import Entry, Task, Wait, ids
from tests.support.client import until
from tests.support.latches import Latch
from tests.support.refusals import raises_refusal
from tests.support.tasks import begin, kinds, respond, state, summary, wait_of

HAPPENED, DID_NOT_HAPPEN = Verification(True, "first receipt"), Verification(False)
HOUR = 3600


class Till:
    """A tool `pay` whose first reply is lost."""

    def __init__(self, app, *, loses_first_reply=True, **options):
        self.paid, self.keys = [], []

        @app.tool(**options)
        async def pay(invoice: str, memo: str = "") -> str:
            self.paid.append(invoice)
            self.keys.append(current_call().key)
            if loses_first_reply and len(self.paid) == 1:
                raise ConnectionResetError("reply lost")
            return f"receipt {len(self.paid)}"

        @app.agent()
        async def careless(ctx):
            with suppress(EffectUnknown):
                return await ctx.call(pay, ctx.request)
            return Outcome.synthesis("gave up", follow_ups=[FollowUp("7")])

        @app.agent()
        async def clerk(ctx):
            return await ctx.call(pay, ctx.request)

        self.pay = pay


def retrier(app, till, *later_calls, pause=0):
    """An agent that loses the reply for invoice 7, and then makes these calls."""

    @app.agent()
    async def retrier(ctx):
        with suppress(EffectUnknown):
            await ctx.call(till.pay, "7", "")
        await asyncio.sleep(pause)
        try:
            return ", ".join([await ctx.call(till.pay, *arguments) for arguments in later_calls])
        except Declined as refusal:
            return refusal.note


async def same_action(engine, task):
    wait = await wait_of(engine, task, "APPROVAL")
    assert wait.approval.kind == "REPEAT"
    await engine.reply(wait, same_as=wait.approval.unreached_ids[0])


async def test_somebody_is_asked_even_if_the_agent_catches_the_error_and_completes(app, start):
    Till(app)
    engine = await start()
    task = await engine.submit("careless", "7")
    assert (task.state, await kinds(engine, task)) == ("COMPLETED", ["VERIFICATION"])
    await respond(engine, task, "VERIFICATION", HAPPENED)

    assert (await summary(engine, task), await kinds(engine, task)) == ("gave up", [])


async def test_somebody_is_asked_while_the_agent_waits_for_something_else(app, start):
    retrier(app, Till(app), pause=30 * 24 * HOUR)
    engine = await start()
    assert await kinds(engine, await engine.submit("retrier")) == ["DEADLINE", "VERIFICATION"]


async def test_the_retry_gets_the_earlier_result_once_however_long_the_verdict_takes(app, start_both):
    retrier(app, till := Till(app), ("7", ""), ("7", ""))
    engine = await start_both()
    task = await engine.submit("retrier")
    await engine.advance(48 * HOUR)
    await respond(engine, task, "VERIFICATION", HAPPENED)

    assert (await summary(engine, task), till.paid) == ("first receipt, receipt 2", ["7", "7"])


@pytest.mark.parametrize(("arguments", "pause"), [(("7", ""), HOUR + 1), (("7", "again"), 0)])
@pytest.mark.parametrize(
    ("answer", "result"), [("new", "receipt 2"), ("same", "first receipt"), ("no", "Paid already")]
)
async def test_a_later_or_reworded_call_is_put_to_a_person(app, start, arguments, pause, answer, result):
    retrier(app, till := Till(app), arguments, pause=pause)
    engine = await start(max_suspended_runs=0)
    task = await engine.submit("retrier")
    await engine.advance(pause)
    await respond(engine, task, "VERIFICATION", HAPPENED)
    wait, (earlier,) = await wait_of(engine, task, "APPROVAL"), await engine.calls(task.id)
    assert (wait.approval.kind, wait.approval.unreached_ids, till.paid) == ("REPEAT", (earlier.id,), ["7"])
    with raises_refusal("INVALID_INPUT", "one of the earlier calls"):
        await engine.decide_approval(wait.id, True, same_as=task.id)
    with raises_refusal("INVALID_INPUT", "approve must be true"):
        await engine.decide_approval(wait.id, False, same_as=earlier.id)
    await engine.reply(wait, answer != "no", note="Paid already", same_as=earlier.id if answer == "same" else None)

    assert (await summary(engine, task), len(till.paid)) == (result, 2 if answer == "new" else 1)
    with raises_refusal("WAIT_CLOSED", "admin already"):
        await engine.decide_approval(wait.id, True, same_as=earlier.id if answer == "new" else None)


@pytest.mark.parametrize(
    ("answer", "result"),
    [(RepeatAnswer.NEW_ACTION, "receipt 2"), (RepeatAnswer.SAME_ACTION, "first receipt"), (RepeatAnswer.REFUSE, "No")],
)
async def test_one_reply_gives_the_verdict_and_answers_for_the_held_call(app, start_both, answer, result):
    retrier(app, Till(app), ("7", "again"))
    engine = await start_both()
    task = await engine.submit("retrier")
    wait = await wait_of(engine, task, "VERIFICATION")
    assert wait.approval.arguments == {"invoice": "7", "memo": "again"}
    held_call = HeldCallAnswer(wait.id, answer)
    await engine.verify_call(wait.subject_id, Verdict.HAPPENED, "first receipt", "No", held_call=held_call)
    await engine.settle()

    assert await summary(engine, task) == result


async def test_one_yes_covers_other_invoices_but_neither_the_retry_nor_a_rewording(app, start_both):
    retrier(app, till := Till(app), ("8", ""), ("9", ""), ("10", "x"), ("7", "again"), ("7", ""))
    engine = await start_both()
    task = await engine.submit("retrier")
    await respond(engine, task, "VERIFICATION", HAPPENED)
    await respond(engine, task, "APPROVAL", True)
    assert till.paid == ["7", "8", "9", "10"]
    await respond(engine, task, "APPROVAL", True)

    assert (await summary(engine, task)).endswith("receipt 5, first receipt")


async def test_a_refusal_does_not_let_the_next_rewording_through(app, start):
    till = Till(app)

    @app.agent()
    async def stubborn(ctx):
        for number in range(3):
            with suppress(Exception):
                return await ctx.call(till.pay, "7", str(number))
        return "gave up"

    engine = await start()
    task = await engine.submit("stubborn")
    await respond(engine, task, "VERIFICATION", HAPPENED)
    for _ in range(2):
        await respond(engine, task, "APPROVAL", False)

    assert (await summary(engine, task), till.paid) == ("gave up", ["7"])


async def test_keys_decide_and_nobody_is_asked(app, start_both):
    till = Till(app, key=lambda invoice, memo: invoice)
    retrier(app, till, ("8", ""), ("7", "again"), ("7", "and again"), pause=2 * HOUR)
    engine = await start_both()
    task = await engine.submit("retrier")
    await engine.advance(2 * HOUR)
    await respond(engine, task, "VERIFICATION", HAPPENED)

    assert (await summary(engine, task), till.paid) == ("receipt 2, first receipt, first receipt", ["7", "8"])


async def test_a_key_still_means_once_after_the_agent_has_read_the_verdict(app, start_both):
    once = (till := Till(app)).pay.options(key="rent")

    @app.agent()
    async def careful(ctx):
        try:
            await ctx.call(once, "7")
        except EffectUnknown as error:
            await ctx.verify(error)
        return await ctx.call(once, "7")

    engine = await start_both()
    task = await engine.submit("careful")
    await respond(engine, task, "VERIFICATION", HAPPENED)

    assert (await summary(engine, task), till.paid) == ("first receipt", ["7"])


async def test_a_verdict_that_the_agent_has_read_has_no_bearing_on_later_calls(app, start_both):
    till = Till(app)

    @app.agent()
    async def tenant(ctx):
        for _ in range(12):
            try:
                await ctx.call(till.pay, "rent")
            except EffectUnknown as error:
                await ctx.verify(error)
        return "paid"

    engine = await start_both()
    task = await engine.submit("tenant")
    await respond(engine, task, "VERIFICATION", HAPPENED)

    assert (await summary(engine, task), len(till.paid)) == ("paid", 12)


@pytest.mark.parametrize(("pause", "asked"), [(0, False), (2 * HOUR, True)])
async def test_an_idempotent_call_shares_its_key_only_with_its_retry(app, start, pause, asked):
    retrier(app, till := Till(app, effect=Effect.IDEMPOTENT, retries=0), ("7", ""), pause=pause)
    engine = await start()
    task = await engine.submit("retrier")
    await engine.advance(pause)
    if asked:
        await respond(engine, task, "VERIFICATION", HAPPENED)
        await respond(engine, task, "APPROVAL", True)

    assert (await state(engine, task), await kinds(engine, task)) == ("COMPLETED", [])
    assert len(set(till.keys)) == 1 + asked


async def test_a_call_whose_branch_timed_out_holds_its_retry_while_it_runs(app, start_both):
    latch = Latch()

    @app.tool()
    async def pay() -> int:
        await latch
        return latch.entered

    @app.agent()
    async def impatient(ctx):
        paying = asyncio.create_task(ctx.call(pay))
        await ctx.wait_for_signal("too slow")
        paying.cancel()
        return str([await ctx.call(pay), await ctx.call(pay)])

    engine = await start_both()
    task = await begin(engine, "impatient")
    await latch.reached()
    await engine.signal_task(task.id, "too slow")
    await until(lambda: engine.db.select(Wait, kind="RETRY"))
    latch.open()
    await engine.settle()

    assert await summary(engine, task) == "[1, 2]"


async def test_siblings_are_held_only_if_their_arguments_are_the_same(app, start):
    till = Till(app)

    @app.agent()
    async def manager(ctx):
        for invoice in ("7", "8", "7"):
            await ctx.delegate("clerk", invoice)
            await ctx.sleep(1)
        return "done"

    engine = await start()
    task = await engine.submit("manager")
    for _ in range(3):
        await engine.advance(1)
    first, other, twin = await engine.children(task.id)
    assert ([first.state, other.state, twin.state], till.paid) == (["WAITING", "COMPLETED", "WAITING"], ["7", "8"])
    await respond(engine, first, "VERIFICATION", HAPPENED)  # The first child reads the verdict too.
    await same_action(engine, twin)

    assert (await summary(engine, twin), till.paid) == ("first receipt", ["7", "8"])


async def test_a_finished_childs_effect_holds_all_calls_and_one_yes_releases_them(app, start):
    till = Till(app)

    @app.agent()
    async def manager(ctx):
        await (await ctx.delegate("careless", "7")).outcome()
        for invoice in ("8", "9", "10"):
            await ctx.delegate("clerk", invoice)
        return "done"

    engine = await start()
    task = await engine.submit("manager")
    first, second, *_ = await engine.children(task.id)
    await respond(engine, first, "VERIFICATION", HAPPENED)
    assert till.paid == ["7"]
    await respond(engine, second, "APPROVAL", True)

    assert (await summary(engine, task), len(till.paid)) == ("done", 4)


@pytest.mark.parametrize("fate", ["fails", "cancelled", "timed out", "wait_for", "pays late"])
async def test_work_delegated_again_asks_about_what_the_lost_child_did(app, start, fate):
    till = Till(app, loses_first_reply=False)

    @app.agent()
    async def unreliable(ctx):
        await ctx.sleep(100 * (fate == "pays late"))
        receipt = await ctx.call(till.pay, "7")
        if fate == "fails":
            raise RuntimeError("The printer is out of paper.")
        await ctx.sleep(100)
        return receipt

    @app.agent()
    async def manager(ctx):
        child = await ctx.delegate("unreliable", "7")
        with suppress(DelegationFailed, WaitExpired, TimeoutError):
            await (asyncio.wait_for(child.outcome(), 10) if fate == "wait_for" else child.outcome(timeout=10))
        return (await (await ctx.delegate("clerk", "7")).outcome()).summary

    engine = await start()
    task = await engine.submit("manager")
    if fate == "cancelled":
        await engine.cancel_task((await engine.children(task.id))[0].id)
    await engine.advance(10)
    await engine.advance(100)
    await same_action(engine, (await engine.children(task.id))[0 if fate == "pays late" else 1])
    await engine.advance(100)

    assert (await summary(engine, task), till.paid) == ("receipt 1", ["7"])


@pytest.mark.parametrize("fate", ["is cancelled with its parent", "fails by itself"])
async def test_a_retry_does_not_forget_that_a_child_was_given_up_on(app, start, fate):
    till, bugs = Till(app, loses_first_reply=False), {"manager", fate}

    @app.agent()
    async def slow(ctx):
        await ctx.sleep(20)
        assert "fails by itself" not in bugs
        await ctx.sleep(100)
        return await ctx.call(till.pay, "7")

    @app.agent()
    async def manager(ctx):
        with suppress(WaitExpired):
            await (await ctx.delegate("slow", "7")).outcome(timeout=10)
        receipt = (await (await ctx.delegate("clerk", "7")).outcome()).summary
        await ctx.sleep(30)
        assert "manager" not in bugs
        return receipt

    engine = await start()
    task = await engine.submit("manager")
    for seconds in (10, 15, 30):
        await engine.advance(seconds)
    bugs.clear()
    await engine.retry_task(task.id)
    for seconds in (0, 200):
        await engine.advance(seconds)
    await same_action(engine, (await engine.children(task.id))[0])

    assert (await summary(engine, task), till.paid) == ("receipt 1", ["7"])


async def test_a_child_that_is_awaited_again_is_not_lost(app, start):
    till = Till(app, loses_first_reply=False)

    @app.agent()
    async def slow(ctx):
        await ctx.sleep(100)
        return await ctx.call(till.pay, "7")

    @app.agent()
    async def manager(ctx):
        child = await ctx.delegate("slow", "7")
        with suppress(WaitExpired):
            await child.outcome(timeout=10)
        await child.outcome()
        return await ctx.call(till.pay, "7")

    engine = await start()
    task = await engine.submit("manager")
    for seconds in (10, 100):
        await engine.advance(seconds)

    assert await summary(engine, task) == "receipt 2"


async def next_in_conversation(engine):
    await engine.submit("careless", "7", conversation_id="chat")
    return await engine.submit("clerk", "7", conversation_id="chat")


async def follow_up(engine):
    first = await engine.submit("careless", "7")
    return await engine.accept_follow_up(ids.numbered("followup", first.id, 0))


async def next_cycle(engine):
    goal = await engine.create_goal(NewGoal("careless", "7", every_seconds=60, max_cycles=2))
    await engine.settle()
    await engine.advance(61)
    return (await engine.db.select(Task, goal_id=goal.id, order="place"))[-1]


@pytest.mark.parametrize("related_task", [next_in_conversation, follow_up, next_cycle])
@pytest.mark.parametrize("happened", [True, False])
async def test_a_related_task_is_held_and_then_asked(app, start, related_task, happened):
    till = Till(app)
    engine = await start()
    task = await related_task(engine)
    await engine.settle()
    assert (await state(engine, task), till.paid) == ("WAITING", ["7"])
    await respond(engine, task, "VERIFICATION", HAPPENED if happened else DID_NOT_HAPPEN)
    if happened:
        await same_action(engine, task)

    assert await summary(engine, task) == ("first receipt" if happened else "receipt 2")


async def test_a_successor_is_asked_about_an_effect_that_its_predecessor_never_saw(app, start):
    latch = Latch()

    @app.tool()
    async def pay() -> int:
        await latch
        return latch.entered

    @app.agent()
    async def payer(ctx):
        return str(await ctx.call(pay))

    engine = await start()
    task = await begin(engine, "payer")
    await latch.reached()
    successor = await engine.replace_task(task.id, 1, NewTask("payer", "Again"))
    await until(lambda: engine.running.worker.running[task.id].discarded)
    latch.open()
    await engine.settle()
    await same_action(engine, successor)

    assert (await summary(engine, successor), latch.entered) == ("1", 1)


async def test_a_goal_asks_once_about_an_identical_call_of_a_finished_cycle(app, start):
    till = Till(app)
    engine = await start()
    goal = await engine.create_goal(NewGoal("careless", "7", every_seconds=60, max_cycles=3))
    await engine.settle()
    await engine.advance(61)
    second = (await engine.db.select(Task, goal_id=goal.id, order="place"))[-1]
    await respond(engine, second, "VERIFICATION", HAPPENED)
    await respond(engine, second, "APPROVAL", True)
    await engine.advance(61)

    assert len(till.paid) == 3


async def test_another_owners_conversation_and_an_unrelated_task_are_not_held(app, start):
    Till(app)
    engine = await start()
    await engine.submit("careless", "7", conversation_id="chat")
    others = await engine.create_task(NewTask("clerk", "7", conversation_id="chat"), viewer=Viewer("bob", Role.MEMBER))
    unrelated = await engine.submit("clerk", "7")

    assert [await state(engine, task) for task in (others, unrelated)] == ["COMPLETED"] * 2


async def test_a_held_call_goes_on_if_the_earlier_one_loses_its_reply_just_as_the_wait_opens(app, start, monkeypatch):
    paid, reply_lost, hold = [], asyncio.Event(), AttemptWriter.hold

    @app.tool()
    async def pay(invoice: str) -> str:
        paid.append(invoice)
        await reply_lost.wait()
        raise ConnectionResetError

    @app.agent()
    async def impatient(ctx):
        with suppress(TimeoutError):
            await asyncio.wait_for(ctx.call(pay, "A"), 0.01)
        return await ctx.call(pay, "A")

    async def lose_the_reply(call_id):
        reply_lost.set()
        await until(lambda: engine.db.get(Entry, call_id), lambda call: call.state == "UNKNOWN")

    async def hold_once_the_reply_is_lost(writer, call_id, *arguments):
        await writer._loop.pause_for(lose_the_reply(call_id))
        return await hold(writer, call_id, *arguments)

    monkeypatch.setattr(AttemptWriter, "hold", hold_once_the_reply_is_lost)
    engine = await start()
    task = await engine.submit("impatient")
    (wait,) = await engine.waits(task.id)
    await engine.verify_call(wait.subject_id, Verdict.HAPPENED, "Receipt")
    await engine.settle(5)
    assert (await summary(engine, task), paid) == ("Receipt", ["A"])


async def test_a_held_call_goes_on_if_another_is_cancelled_just_as_their_shared_wait_opens(app, start, monkeypatch):
    paid, branches, hold = [], {}, AttemptWriter.hold
    may_reply, both_held = asyncio.Event(), asyncio.Event()

    @app.tool(key=lambda invoice: invoice)
    async def pay(invoice: str) -> str:
        paid.append(invoice)
        await may_reply.wait()
        return f"Receipt {invoice}"

    @app.agent()
    async def impatient(ctx):
        with suppress(TimeoutError):
            await asyncio.wait_for(ctx.call(pay, "A"), 0.01)
        branches.update({invoice: asyncio.ensure_future(ctx.call(pay, invoice)) for invoice in "BC"})
        return await branches["C"]

    async def hold_and_cancel_the_other(writer, *arguments):
        wait = await hold(writer, *arguments)
        if asyncio.current_task() is branches["C"] and not both_held.is_set():
            branches["B"].cancel()  # As if its timeout had fired during that commit.
            await asyncio.wait([branches["B"]])
            both_held.set()
        return wait

    monkeypatch.setattr(AttemptWriter, "hold", hold_and_cancel_the_other)
    engine = await start()
    task = await begin(engine, "impatient")
    await both_held.wait()
    may_reply.set()
    await engine.settle(5)
    assert (await summary(engine, task), paid) == ("Receipt C", ["A", "C"])
