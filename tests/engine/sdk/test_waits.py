"""Questions, timers and signals."""

import asyncio
from datetime import date, datetime, timedelta

import pytest
from pydantic import BaseModel, field_validator

from consigne import Effect, Rejected, WaitExpired
from consigne.engine.clock import to_datetime
from consigne.models import Wait
from tests.resolvers.graph_world import admin_on
from tests.support.client import until
from tests.support.latches import Latch
from tests.support.refusals import raises_refusal
from tests.support.tasks import (
    attempts,
    begin,
    call_states,
    events,
    kinds,
    late_replies,
    questions,
    reaches,
    respond,
    state,
    summary,
    wait_of,
)


async def test_every_wait_says_why_and_until_when_holds_nothing_and_survives_a_crash(app, start):
    @app.tool(approval=True)
    async def send() -> None: ...

    @app.agent()
    async def sleeper(ctx):
        await ctx.sleep(9999)

    @app.agent()
    async def waiter(ctx):
        child = await ctx.delegate("sleeper", "Sleep", contribution="A rest")
        await asyncio.gather(
            ctx.ask("Colour?"), ctx.sleep(9999), ctx.wait_for_signal("paid"), ctx.call(send), child.outcome()
        )

    engine = await start(max_running_tasks=1)
    task = await engine.submit("waiter")
    await engine.crash()
    await engine.settle()
    waits = {wait.kind: f"{wait.reason} {wait.resumes_when}" for wait in await engine.waits(task.id)}

    assert (task.state, task.attempt_id) == ("WAITING", None)
    assert {(attempt.state, attempt.lease_expires_at) for attempt in await attempts(engine, task)} == {
        ("SUSPENDED", None)
    }
    told = {"QUESTION": "Colour?", "DEADLINE": "UTC", "SIGNAL": "paid", "APPROVAL": "send", "COLLEAGUE": "A rest"}
    assert waits.keys() == told.keys()
    assert all(words in waits[kind] for kind, words in told.items())


async def test_answers_in_reverse_order_after_a_restart_reach_their_branches_and_one_send_is_made(app, start_both):
    sent = []

    @app.tool()
    async def send() -> str:
        sent.append(1)
        return "sent"

    @app.agent()
    async def asker(ctx):
        return " ".join(await asyncio.gather(ctx.call(send), ctx.ask("Colour?"), ctx.ask("Size?")))

    engine = await start_both()
    task = await engine.submit("asker")
    await engine.restart()
    asked = await questions(engine, task)
    await engine.reply(asked["Size?"], "large")
    assert (await wait_of(engine, task, "QUESTION")).id == asked["Colour?"].id
    await engine.reply(asked["Colour?"], "red")

    assert (await summary(engine, task), sent) == ("sent red large", [1])


async def test_a_task_runs_until_its_calls_are_recorded_and_takes_answers_meanwhile(app, start):
    latch, answers = Latch(), []

    @app.tool()
    async def send() -> None:
        await latch

    @app.agent()
    async def asker(ctx):
        async def asking():
            answers.append(await ctx.ask("First?"))
            await ctx.ask("Second?")

        await asyncio.gather(ctx.call(send), asking())

    engine = await start()
    server = await start(work=False)
    task = await begin(engine, "asker")
    await latch.reached()
    (first,) = await until(lambda: engine.waits(task.id))
    await server.answer_question(first.id, "yes")
    await until(lambda: answers)
    assert await state(engine, task) == "RUNNING"
    latch.open()

    assert (await reaches(engine, task, "WAITING")).attempts == 1
    assert await call_states(engine, task) == ["SUCCEEDED"]


async def test_cancelling_a_branch_withdraws_its_wait(app, start_both):
    @app.agent()
    async def racer(ctx):
        asking = asyncio.create_task(ctx.ask("Still there?"))
        await ctx.sleep(10)
        asking.cancel()
        return await ctx.wait_for_signal("end")

    engine = await start_both()
    task = await engine.submit("racer")
    question = await wait_of(engine, task, "QUESTION")
    await engine.advance(10)
    assert await kinds(engine, task) == ["SIGNAL"]
    with raises_refusal("WAIT_CLOSED", "no longer waits"):
        await engine.answer_question(question.id, "yes")
    await respond(engine, task, "SIGNAL", "over")

    assert await summary(engine, task) == "over"
    assert len(await events(engine, task, "WAIT_OPENED")) == 3


async def test_a_discarded_run_can_start_and_record_nothing(app, start):
    sent = []

    @app.tool()
    async def send(why: str) -> None:
        sent.append(why)

    @app.agent()
    async def clinger(ctx):
        async def looping():
            while True:
                try:
                    return await ctx.ask("A?")
                except asyncio.CancelledError:
                    await asyncio.gather(ctx.progress("caught"), ctx.call(send, "except"), return_exceptions=True)

        try:
            await asyncio.gather(looping(), ctx.ask("B?"), return_exceptions=True)
            await ctx.call(send, "after")
        finally:
            await ctx.call(send, "finally")
        return "done"

    engine = await start(max_suspended_runs=0)
    task = await engine.submit("clinger")
    asked = await questions(engine, task)
    await engine.reply(asked["A?"], "a")
    assert (sent, await events(engine, task, "PROGRESS"), await state(engine, task)) == ([], [], "WAITING")
    await engine.reply(asked["B?"], "b")

    assert sent == ["after", "finally"]


class Appointment(BaseModel):
    day: date

    @field_validator("day")
    @classmethod
    def is_a_weekday(cls, day):
        assert day.weekday() < 5, "not at the weekend"
        return day


async def test_a_bad_answer_is_refused_and_the_question_stays_open(app, start_both):
    @app.agent()
    async def asker(ctx):
        colour = await ctx.ask("Colour?", choices=["Dark red", "Blue"])
        return f"{colour} {(await ctx.ask('When?', answer_type=Appointment)).day!r}"

    engine = await start_both()
    task = await engine.submit("asker")
    for bad in ("green", 1, None):
        with raises_refusal("INVALID_INPUT", "Dark red, Blue"):
            await respond(engine, task, "QUESTION", bad)
    await respond(engine, task, "QUESTION", " dark RED\n")
    for bad in ({}, {"day": "soon"}, "2030-01-07"):
        with raises_refusal("INVALID_INPUT"):
            await respond(engine, task, "QUESTION", bad)
    await respond(engine, task, "QUESTION", {"day": "2030-01-06"})
    assert "not at the weekend" in (await wait_of(engine, task, "QUESTION")).reason
    await respond(engine, task, "QUESTION", {"day": "2030-01-07"})

    assert await summary(engine, task) == "Dark red datetime.date(2030, 1, 7)"
    assert await late_replies(engine, task) == []


async def test_the_first_answer_wins_and_a_late_one_leaves_the_result_as_it_was(app, start):
    @app.agent()
    async def asker(ctx):
        return await ctx.ask("Colour?")

    engines = [await start(), await start()]
    task = await engines[0].submit("asker")
    wait = await wait_of(engines[0], task, "QUESTION")
    colours = ["red", "blue"]
    replies = await asyncio.gather(
        *(engine.answer_question(wait.id, colour) for engine, colour in zip(engines, colours, strict=True)),
        return_exceptions=True,
    )
    winner, loser = colours[::-1] if isinstance(replies[0], Exception) else colours
    engine = engines[0]
    finished = await reaches(engine, task, "COMPLETED")
    await engine.answer_question(wait.id, winner)
    with raises_refusal("WAIT_CLOSED"):
        await engine.answer_question(wait.id, "green")

    assert finished.outcome.summary == winner
    assert vars(await engine.get(task.id)) == vars(finished) | {"late_replies": 2}
    assert [(late.author, late.content) for late in await late_replies(engine, task)] == [
        ("admin", f'"{loser}"'),
        ("admin", '"green"'),
    ]


async def test_each_timeout_raises_in_its_branch(app, start_both):
    @app.agent()
    async def sleeper(ctx):
        await ctx.sleep(100)
        return "rested"

    @app.agent()
    async def impatient(ctx):
        child = await ctx.delegate("sleeper", "Sleep")
        waits = ctx.ask("A?", timeout=10), ctx.wait_for_signal("s", timeout=timedelta(seconds=20)), child.outcome(30)
        errors = await asyncio.gather(*waits, return_exceptions=True)
        assert all(isinstance(error, WaitExpired) for error in errors)
        return (await child.outcome()).summary

    engine = await start_both()
    task, left = await engine.submit("impatient"), []
    for _ in range(3):
        await engine.advance(10)
        left.append(await kinds(engine, task))
    await engine.advance(70)

    assert left == [["COLLEAGUE", "SIGNAL"], ["COLLEAGUE"], ["COLLEAGUE"]]
    assert await summary(engine, task) == "rested"


async def test_a_task_sleeps_for_seven_days_across_restarts(app, start):
    week = timedelta(days=7)

    @app.agent()
    async def sleeper(ctx):
        before = await ctx.now()
        await ctx.sleep(week)
        await ctx.sleep_until(before)
        await ctx.sleep(0)
        return str((await ctx.now() - before).days)

    engine = await start()
    task = await engine.submit("sleeper")
    wait = await wait_of(engine, task, "DEADLINE")
    assert wait.until - wait.since == week.total_seconds() * 10**6
    for revive in (engine.restart, engine.crash, engine.restart):
        await engine.advance(timedelta(days=2))
        await revive()
        await engine.settle()
        shown = await (await admin_on(engine)).task(task.id, "state nextResumeAt")
        assert (shown["state"], datetime.fromisoformat(shown["nextResumeAt"])) == ("WAITING", to_datetime(wait.until))
    await engine.advance(timedelta(days=1))

    assert await summary(engine, task) == "7"


async def test_a_short_sleep_ends_by_itself(app, start):
    @app.agent()
    async def napper(ctx):
        await ctx.sleep(0.02)
        return "awake"

    engine = await start()
    await reaches(engine, await begin(engine, "napper"), "COMPLETED")


async def test_signals_are_kept_and_consumed_once_in_order(app, start_both):
    @app.agent()
    async def listener(ctx):
        await ctx.ask("Ready?")
        return str([await ctx.wait_for_signal("n", payload_type=int) for _ in range(4)])

    engine = await start_both()
    task = await engine.submit("listener")
    await engine.signal_task(task.id, "other", 0)
    for payload, key in [(1, "a"), (1, "a"), (2, None), (2, None)]:
        await engine.signal_task(task.id, "n", payload, idempotency_key=key)
    await respond(engine, task, "QUESTION", "yes")
    with raises_refusal("INVALID_INPUT"):
        await respond(engine, task, "SIGNAL", "three")
    await respond(engine, task, "SIGNAL", 3)

    assert await summary(engine, task) == "[1, 2, 2, 3]"
    with raises_refusal("TASK_FINISHED"):
        await engine.signal_task(task.id, "n", 4)


async def test_a_long_queue_of_signals_keeps_the_order_of_each_name(app, start):
    names = ["rare" if number % 70 == 0 else "common" for number in range(150)]

    @app.agent()
    async def listener(ctx):
        await ctx.ask("Ready?")
        return str([await ctx.wait_for_signal(name) for name in sorted(names, reverse=True)])

    engine = await start()
    task = await engine.submit("listener")
    await asyncio.gather(*(engine.signal_task(task.id, name, number) for number, name in enumerate(names)))
    await respond(engine, task, "QUESTION", "yes")

    assert await summary(engine, task) == str(sorted(range(150), key=lambda number: names[number] == "common"))


async def test_an_early_signal_that_does_not_fit_is_rejected_in_the_agent(app, start):
    @app.agent()
    async def listener(ctx):
        await ctx.sleep(1)
        with pytest.raises(Rejected, match="does not fit"):
            await ctx.wait_for_signal("n", payload_type=int)
        return str(await ctx.wait_for_signal("n", payload_type=int))

    engine = await start()
    task = await engine.submit("listener")
    for payload in ("one", 2):
        await engine.signal_task(task.id, "n", payload)
    await engine.advance(1)

    assert await summary(engine, task) == "2"


async def test_a_signal_whose_branch_lost_a_race_goes_to_the_next_wait(app, start_both):
    @app.agent()
    async def racer(ctx):
        listening = asyncio.create_task(ctx.wait_for_signal("n"))
        await ctx.ask("Stop?")
        listening.cancel()
        await ctx.sleep(1)
        return f"{await ctx.wait_for_signal('n')} {await ctx.wait_for_signal('n')}"

    engine = await start_both()
    task = await engine.submit("racer")
    await engine.pause_task(task.id)
    await respond(engine, task, "QUESTION", "yes")
    for payload in (1, 2):
        await engine.signal_task(task.id, "n", payload)
    await engine.resume_task(task.id)
    await engine.settle()
    await engine.advance(1)

    assert await summary(engine, task) == "1 2"


async def test_a_run_kept_in_memory_is_not_replayed_unless_another_worker_went_on_with_it(app, start):
    runs = []

    @app.agent()
    async def counter(ctx):
        runs.append(1)
        return "".join([await ctx.ask("Next?") for _ in range(6)])

    first = await start()
    task = await first.submit("counter")
    for answer in "abc":
        await respond(first, task, "QUESTION", answer)
    assert len(runs) == 1
    second = await start()
    for engine, answer in [(second, "d"), (first, "e"), (second, "f")]:
        await engine.answer_question((await until(lambda: first.waits(task.id)))[0].id, answer)

    assert (await reaches(first, task, "COMPLETED")).outcome.summary == "abcdef"
    assert len(await first.db.select(Wait, task_id=task.id)) == 6


async def test_a_fork_from_a_call_that_timed_out_asks_the_later_questions_again(app, start):
    @app.tool(effect=Effect.READ)
    async def quote() -> str:
        if busy:
            raise Rejected("Busy", retry_after=600)
        return "Quoted"

    @app.agent()
    async def clerk(ctx):
        before = await ctx.ask("Which supplier?")
        try:
            result = await asyncio.wait_for(ctx.call(quote), 60)
        except TimeoutError:
            result = "Late"
        return f"{before} {result} {await ctx.ask('Order?')}"

    engine, busy = await start(), True
    task = await engine.submit("clerk")
    await respond(engine, task, "QUESTION", "North")
    await engine.advance(61)
    await respond(engine, task, "QUESTION", "No")
    busy = False
    fork = await engine.fork_task(task.id, (await engine.calls(task.id))[0].id)
    await engine.settle()

    assert list(await questions(engine, fork)) == ["Order?"]
    await respond(engine, fork, "QUESTION", "Yes")
    assert [await summary(engine, each) for each in (task, fork)] == ["North Late No", "North Quoted Yes"]
