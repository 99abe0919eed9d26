"""Calls whose effect is unknown."""

import asyncio
import threading

import pytest
from pydantic import BaseModel, field_validator

from consigne import Effect, EffectUnknown, NewAmendment, Rejected, Verdict, Verification, current_call
from consigne.engine.calls import threads
from consigne.engine.replay.attempt_writer import AttemptWriter
from tests.support.client import until
from tests.support.latches import Latch
from tests.support.refusals import raises_refusal
from tests.support.tasks import (
    begin,
    call_states,
    kinds,
    late_replies,
    questions,
    reaches,
    respond,
    state,
    summary,
    wait_of,
)

NO = Verification(False)


class Post:
    """A tool `send` whose first `failures` runs end in an error after they may have acted."""

    def __init__(self, app, failures=1, **options):
        self.runs, self.keys = [], []

        @app.tool(**options)
        async def send(text: str) -> str:
            self.runs.append(text)
            self.keys.append(current_call().key)
            if len(self.runs) <= failures:
                raise OSError("connection reset")
            return f"sent {text}"

        self.send = send


def sender(app, post):
    @app.agent(amendable=True)
    async def sender(ctx):
        return await ctx.call(post.send, "a")


@pytest.mark.parametrize(
    ("verdict", "result", "runs"), [(Verification(True, "by hand"), "by hand", 1), (NO, "sent a", 2)]
)
async def test_an_uncaught_unknown_effect_waits_for_a_verdict(app, start_both, verdict, result, runs):
    sender(app, post := Post(app))
    engine = await start_both()
    task = await engine.submit("sender")
    wait = await wait_of(engine, task, "VERIFICATION")
    assert task.state == "WAITING"
    assert "connection reset" in wait.reason
    await engine.reply(wait, verdict)

    assert await summary(engine, task) == result
    assert post.keys == [post.keys[0]] * runs


async def test_no_restart_amendment_or_pause_runs_an_unknown_call_again(app, start):
    sender(app, post := Post(app))
    engine = await start()
    task = await engine.submit("sender")
    wait = await wait_of(engine, task, "VERIFICATION")
    await engine.crash()
    await engine.amend_task(task.id, NewAmendment(1, "Hurry"))
    await engine.settle()
    await engine.pause_task(task.id)
    await engine.resume_task(task.id)
    await engine.advance(10**6)

    assert (await wait_of(engine, task, "VERIFICATION")).id == wait.id
    assert post.runs == ["a"]


async def test_did_not_happen_allows_one_run_and_no_more(app, start):
    sender(app, post := Post(app, failures=2))
    engine = await start()
    task = await engine.submit("sender")
    await respond(engine, task, "VERIFICATION", NO)

    assert await kinds(engine, task) == ["VERIFICATION"]
    assert await call_states(engine, task) == ["REJECTED", "UNKNOWN"]
    assert post.runs == ["a", "a"]


@pytest.mark.parametrize(
    ("again", "verdict", "result", "runs"),
    [
        ("a", Verification(True, "by hand"), "by hand, sent a", ["a", "a"]),
        ("a", NO, "sent a, sent a", ["a", "a", "a"]),
        ("b", NO, "sent b, sent b", ["a", "b", "b"]),
    ],
)
async def test_a_new_call_of_the_tool_is_held_until_the_verdict(app, start_both, again, verdict, result, runs):
    post, other = Post(app), Post(app, failures=0, name="other")

    @app.agent()
    async def stubborn(ctx):
        try:
            await ctx.call(post.send, "a")
        except EffectUnknown:
            await ctx.call(other.send, "complaint")
            return f"{await ctx.call(post.send, again)}, {await ctx.call(post.send, again)}"
        return "The caught error was not replayed."

    engine = await start_both()
    task = await engine.submit("stubborn")
    assert (post.runs, other.runs) == (["a"], ["complaint"])
    await respond(engine, task, "VERIFICATION", verdict)

    assert (await summary(engine, task), post.runs) == (result, runs)


@pytest.mark.parametrize("effect", [Effect.EXTERNAL, Effect.IDEMPOTENT])
async def test_a_call_left_in_doubt_by_a_cancelled_branch_is_not_repeated_blindly(app, start_both, effect):
    latch, keys = Latch(), []

    @app.tool(effect=effect)
    async def send() -> str:
        keys.append(current_call().key)
        await latch
        if len(keys) == 1:
            raise OSError("lost")
        return "sent"

    @app.agent()
    async def impatient(ctx):
        sending = asyncio.create_task(ctx.call(send))
        await ctx.wait_for_signal("give up")
        sending.cancel()
        await ctx.ask("Again?")
        return await ctx.call(send)

    engine = await start_both()
    task = await begin(engine, "impatient")
    await latch.reached()
    await engine.signal_task(task.id, "give up")
    await until(lambda: questions(engine, task))
    latch.open()
    await engine.settle()
    await respond(engine, task, "QUESTION", "yes")
    if effect is Effect.EXTERNAL:
        await respond(engine, task, "VERIFICATION", Verification(True, "sent"))

    assert await summary(engine, task) == "sent"
    assert keys == [keys[0]] * (1 if effect is Effect.EXTERNAL else 2)


async def test_a_finished_childs_unknown_call_holds_the_tool_in_its_tree_alone(app, start):
    post = Post(app)

    @app.agent()
    async def careless(ctx):
        try:
            return await ctx.call(post.send, ctx.request)
        except EffectUnknown:
            return "gave up"

    @app.agent()
    async def parent(ctx):
        await (await ctx.delegate("careless", "a")).outcome()
        return await ctx.call(post.send, "a")

    engine = await start()
    task = await engine.submit("parent")
    assert await summary(engine, await engine.submit("careless", "elsewhere")) == "sent elsewhere"
    await respond(engine, task, "VERIFICATION", Verification(True, "the child's"))
    question = await wait_of(engine, task, "APPROVAL")
    await engine.reply(question, same_as=question.approval.unreached_ids[0])

    assert (await summary(engine, task), post.runs) == ("the child's", ["a", "elsewhere"])


async def test_a_caught_error_replays_as_that_error_and_the_verdict_as_its_own_entry(app, start):
    post, seen = Post(app), []

    @app.agent()
    async def careful(ctx):
        try:
            await ctx.call(post.send, "a")
        except EffectUnknown as error:
            seen.append(str(error))
            verdict = await ctx.verify(error)
            await ctx.sleep(1)
            return repr(verdict)

    engine = await start(max_suspended_runs=0)
    task = await engine.submit("careful")
    await respond(engine, task, "VERIFICATION", Verification(True, "r-1"))
    await engine.advance(1)

    assert await summary(engine, task) == repr(Verification(True, "r-1"))
    assert seen == [seen[0]] * 3


async def test_two_branches_left_unknown_by_a_crash_each_get_their_own_verdict(app, start_both):
    latch, runs = Latch(), []

    @app.tool()
    async def send(text: str) -> str:
        runs.append(text)
        await latch
        return f"sent {text}"

    @app.agent()
    async def both(ctx):
        return ", ".join(await asyncio.gather(ctx.call(send, "a"), ctx.call(send, "b")))

    engine = await start_both()
    task = await begin(engine, "both")
    await latch.reached(2)
    await engine.crash()
    latch.open()
    await engine.settle()
    first, second = await engine.calls(task.id)
    assert await kinds(engine, task) == ["VERIFICATION"] * 2
    await engine.verify_call(first.id, Verdict.DID_NOT_HAPPEN)
    await engine.settle()
    assert runs == ["a", "b"]
    await engine.verify_call(second.id, Verdict.HAPPENED, "by hand")
    await engine.settle()

    assert (await summary(engine, task), runs) == ("sent a, by hand", ["a", "b", "a"])


async def test_the_probe_is_asked_first_with_the_calls_arguments_and_key(app, start):
    asked, findings = [], [Verification(True, "found"), NO, None, OSError("probe down"), Verification(True, 5)]

    def probe(text):
        asked.append((text, current_call().key))
        if isinstance(finding, Exception):
            raise finding
        return finding

    sender(app, post := Post(app, probe=probe, settles_in=0))
    engine, results = await start(), []
    for finding in findings:  # noqa: B007
        post.runs.clear()
        task = await engine.submit("sender")
        assert asked[-1] == ("a", post.keys[-1])
        results.append(task.outcome.summary if task.outcome else (await wait_of(engine, task, "VERIFICATION")).note)

    assert results[:3] == ["found", "sent a", "The probe cannot tell."]
    assert "probe down" in results[3]
    assert "valid string" in results[4]


async def test_a_tool_that_keeps_failing_goes_to_a_person_whatever_its_probe_says(app, start):
    sender(app, post := Post(app, failures=50, probe=lambda text: NO, settles_in=0))
    engine = await start()
    task = await engine.submit("sender")

    assert await kinds(engine, task) == ["VERIFICATION"]
    assert len(post.runs) == 4


@pytest.mark.parametrize("end", ["crash", "timeout"])
async def test_a_probes_no_does_not_count_while_the_run_may_still_be_going(app, start, end):
    latch = Latch()

    async def probe():
        return NO

    @app.tool(probe=probe, settles_in=0, timeout=0.01 if end == "timeout" else None)
    async def send() -> None:
        await latch

    @app.agent()
    async def sender(ctx):
        await ctx.call(send)

    engine = await start()
    task = await begin(engine, "sender")
    await latch.reached()
    if end == "crash":
        await engine.crash()
    await engine.settle()

    assert "not known to have ended" in (await wait_of(engine, task, "VERIFICATION")).note
    assert latch.entered == 1


async def test_the_first_verdict_wins_and_must_fit_the_tools_result(app, start):
    sender(app, Post(app))
    engine = await start()
    task = await engine.submit("sender")
    (call,) = await engine.calls(task.id)
    with raises_refusal("INVALID_INPUT", "does not fit"):
        await engine.verify_call(call.id, Verdict.HAPPENED, {"not": "text"})
    for _ in range(2):
        await engine.verify_call(call.id, Verdict.HAPPENED, "first")
    with raises_refusal("WAIT_CLOSED"):
        await engine.verify_call(call.id, Verdict.DID_NOT_HAPPEN)
    await engine.settle()

    assert await summary(engine, task) == "first"
    assert len(await late_replies(engine, task)) == 1
    assert (await engine.calls(task.id))[0].verification.by == "admin"


class Receipt(BaseModel):
    number: str

    @field_validator("number")
    @classmethod
    def starts_with_r(cls, number):
        assert number.startswith("R"), "starts with R"
        return number


@pytest.mark.parametrize("way", ["uncaught", "verify", "repeat"])
async def test_a_result_that_the_tools_own_type_refuses_is_asked_for_again(app, start, way):
    errors = set()

    @app.tool()
    async def pay() -> Receipt:
        raise OSError("lost")

    @app.agent()
    async def payer(ctx):
        try:
            return (await ctx.call(pay)).number
        except EffectUnknown as error:
            errors.add(str(error))
            if way == "uncaught":
                raise
            return ((await ctx.verify(error)).result if way == "verify" else await ctx.call(pay)).number

    engine = await start(max_suspended_runs=0)
    task = await engine.submit("payer")
    await respond(engine, task, "VERIFICATION", Verification(True, {"number": "7"}))
    assert "starts with R" in (await wait_of(engine, task, "VERIFICATION")).note
    await respond(engine, task, "VERIFICATION", Verification(True, {"number": "R7"}))

    assert await summary(engine, task) == "R7"
    assert len(errors) == 1


async def test_a_corrected_result_stands_if_a_slower_run_refuses_the_one_before_it(app, start, monkeypatch):
    reopen = AttemptWriter.reopen_verification

    @app.tool()
    async def pay() -> Receipt:
        raise OSError("lost")

    @app.agent()
    async def payer(ctx):
        return (await ctx.call(pay)).number

    async def reopen_after_the_correction(writer, call_id, *arguments):
        await reopen(writer, call_id, *arguments)  # As another task that the call holds back would.
        await writer._loop.pause_for(engine.verify_call(call_id, Verdict.HAPPENED, {"number": "R7"}))
        await reopen(writer, call_id, *arguments)

    monkeypatch.setattr(AttemptWriter, "reopen_verification", reopen_after_the_correction)
    engine = await start()
    task = await engine.submit("payer")
    await respond(engine, task, "VERIFICATION", Verification(True, {"number": "7"}))

    assert await kinds(engine, task) == []
    assert await summary(engine, task) == "R7"


async def test_a_thread_that_outlives_its_timeout_settles_its_call(app, start):
    go = threading.Event()

    @app.tool(timeout=0.01)
    def slow() -> str:
        go.wait(20)
        return "late but sure"

    @app.agent()
    async def caller(ctx):
        return await ctx.call(slow)

    engine = await start()
    task = await engine.submit("caller")
    assert await kinds(engine, task) == ["VERIFICATION"]
    go.set()
    await reaches(engine, task, "COMPLETED")

    assert await summary(engine, task) == "late but sure"


async def test_a_late_thread_that_leaves_its_work_to_a_coroutine_proves_nothing(app, start):
    release, sent = threading.Event(), []

    async def send() -> str:
        sent.append("reminder")
        return "sent"

    @app.tool(timeout=0.05)
    def slow() -> str:
        release.wait(20)
        return send()

    @app.agent()
    async def caller(ctx):
        return await ctx.call(slow)

    engine = await start()
    task = await engine.submit("caller")
    (verification,) = await engine.waits(task.id)
    release.set()
    await until(lambda: not threads.pool()._total)
    await engine.settle()
    assert sent == []
    await engine.verify_call(verification.subject_id, Verdict.DID_NOT_HAPPEN)
    await reaches(engine, task, "COMPLETED")

    assert (await summary(engine, task), sent) == ("sent", ["reminder"])


async def test_an_error_raised_again_after_its_call_proved_harmless_lets_the_call_run_again(app, start):
    go, runs = threading.Event(), []

    @app.tool(timeout=0.2)
    def slow() -> str:
        runs.append(1)
        if len(runs) == 1:
            go.wait(20)
            raise Rejected("nothing happened")
        return "second run"

    @app.agent()
    async def caller(ctx):
        try:
            return await ctx.call(slow)
        except EffectUnknown:
            await ctx.wait_for_signal("raise")
            raise

    async def settled():
        return await call_states(engine, task) == ["REJECTED"]

    engine = await start()
    task = await engine.submit("caller")
    go.set()
    await until(settled)
    await engine.signal_task(task.id, "raise")
    await engine.settle(5)

    assert await summary(engine, task) == "second run"


async def test_an_uncaught_unknown_idempotent_call_waits_for_a_verdict_too(app, start):
    sender(app, post := Post(app, effect=Effect.IDEMPOTENT, retries=0))
    engine = await start()
    task = await engine.submit("sender")
    await respond(engine, task, "VERIFICATION", NO)

    assert await state(engine, task) == "COMPLETED"
    assert post.keys == [post.keys[0]] * 2


async def test_an_unknown_effect_in_one_branch_leaves_the_others_questions_open(app, start_both):
    post, latch = Post(app), Latch()

    @app.tool(effect=Effect.READ)
    async def pause() -> None:
        await latch

    @app.agent()
    async def both(ctx):
        async def sending():
            await ctx.call(pause)
            return await ctx.call(post.send, "a")

        return " ".join(await asyncio.gather(ctx.ask("Colour?"), sending()))

    engine = await start_both()
    task = await begin(engine, "both")
    (question,) = await until(lambda: engine.waits(task.id))
    latch.open()
    await engine.settle()
    assert vars(await wait_of(engine, task, "QUESTION")) == vars(question)
    await engine.reply(question, "red")
    await respond(engine, task, "VERIFICATION", NO)

    assert await summary(engine, task) == "red sent a"
