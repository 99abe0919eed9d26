"""Calls: their errors, their retries and their keys."""

import asyncio
import threading

import pytest
from pydantic import SecretStr

from consigne import Effect, EffectUnknown, Rejected, Verification, current_call
from consigne.engine.calls import retry
from consigne.engine.rules import calls
from tests.support.client import until
from tests.support.latches import Held, Latch
from tests.support.tasks import attempts, begin, call_states, events, kinds, respond, summary, wait_of


@pytest.fixture
def no_pauses(monkeypatch):
    monkeypatch.setattr(retry.random, "uniform", lambda low, high: 0.001)


async def outcome_of(call):
    try:
        return await call
    except (Rejected, EffectUnknown) as error:
        return f"{type(error).__name__}: {error}"


async def test_an_effect_starts_after_its_intent_and_is_seen_after_its_result(app, start):
    steps = []

    @app.tool()
    async def send() -> str:
        steps.append("sent")
        return "receipt"

    @app.agent()
    async def sender(ctx):
        await ctx.progress("About to send")
        steps.append(await ctx.call(send))
        return "done"

    engine = await start()
    intent = Held(engine, calls.begin)
    task = await begin(engine, "sender")
    await intent.reached()
    await until(lambda: events(engine, task, "PROGRESS"))
    assert steps == []
    intent.release()
    result = Held(engine, calls.end)
    await result.reached()
    assert await call_states(engine, task) == ["STARTED"]
    assert steps == ["sent"]
    result.release()
    await engine.settle()

    assert steps == ["sent", "receipt"]
    assert (await engine.calls(task.id))[0].effect == "EXTERNAL"


@pytest.mark.logs_errors("a faulty write")
async def test_a_failed_background_write_ends_the_attempt_before_any_effect(app, start, monkeypatch):
    sent, record = [], calls.record

    def fails_once(*arguments):
        monkeypatch.setattr(calls, "record", record)
        raise OSError("a faulty write")

    @app.tool(effect=Effect.READ)
    async def look() -> int:
        return len(sent)

    @app.tool()
    async def send() -> None:
        sent.append(1)

    @app.agent()
    async def sender(ctx):
        await ctx.call(look)
        await ctx.progress("Looked")
        await ctx.call(send)
        return "done"

    monkeypatch.setattr(calls, "record", fails_once)
    engine = await start()
    task = await engine.submit("sender")

    assert [attempt.state for attempt in await attempts(engine, task)] == ["ABANDONED", "COMPLETED"]
    assert [event.number for event in await events(engine, task, "PROGRESS")] == [2]
    assert [call.attempt for call in await engine.calls(task.id)] == [2, 2]
    assert sent == [1]


async def test_bad_arguments_and_a_tools_rejection_can_be_corrected(app, start):
    ran = []

    @app.tool()
    async def send(count: int) -> str:
        ran.append(count)
        if count > 9:
            raise Rejected("too many", retry_after=0)
        return "sent"

    @app.agent()
    async def sender(ctx):
        tried = [ctx.call(send, "x"), ctx.call(send), ctx.call(send, 10), ctx.call(send, 1)]
        return "\n".join([await outcome_of(call) for call in tried])

    engine = await start()
    task = await engine.submit("sender")
    wrong, missing, refused, corrected = (await summary(engine, task)).split("\n")

    assert wrong.startswith("Rejected: Bad arguments for send: count")
    assert missing.startswith("Rejected: Bad arguments for send: missing")
    assert (refused, corrected, ran) == ("Rejected: too many", "sent", [10, 1])
    assert await call_states(engine, task) == ["REJECTED"] * 3 + ["SUCCEEDED"]


async def test_each_kind_of_tool_is_retried_and_reported_by_its_own_rule(app, start, no_pauses):
    errors = {"error": OSError("down"), "no": Rejected("no"), "later": Rejected("busy", retry_after=0)}
    keys = []

    async def body(error: str) -> None:
        keys.append(current_call().key)
        if error == "timeout":
            await asyncio.sleep(60)
        raise errors[error]

    tools = {effect: app.tool(effect, effect=effect, retries=2, timeout=0.02)(body) for effect in Effect}

    @app.agent()
    async def caller(ctx):
        effect, error = ctx.request.split()
        return (await outcome_of(ctx.call(tools[effect], error))).partition(":")[0]

    expected = {
        "READ error": ("Rejected", 3),
        "READ timeout": ("Rejected", 3),
        "READ no": ("Rejected", 1),
        "READ later": ("Rejected", 3),
        "IDEMPOTENT error": ("EffectUnknown", 3),
        "IDEMPOTENT timeout": ("EffectUnknown", 3),
        "IDEMPOTENT no": ("Rejected", 1),
        "IDEMPOTENT later": ("Rejected", 3),
        "EXTERNAL error": ("EffectUnknown", 1),
        "EXTERNAL timeout": ("EffectUnknown", 1),
        "EXTERNAL no": ("Rejected", 1),
        "EXTERNAL later": ("Rejected", 1),
    }
    engine, found = await start(), {}
    for case in expected:
        keys.clear()
        found[case] = await summary(engine, await engine.submit("caller", case)), len(keys)
        assert len(set(keys)) == 1
    assert found == expected


async def test_the_pause_between_tries_grows_and_varies(app, start):
    @app.tool(effect=Effect.READ, retries=20)
    async def flaky() -> None:
        raise Rejected("busy", retry_after=5)

    @app.agent()
    async def caller(ctx):
        await ctx.call(flaky)

    engine = await start()
    task, pauses = await engine.submit("caller"), []
    for _ in range(4):
        wait = await wait_of(engine, task, "RETRY")
        pauses.append(wait.until - wait.since)
        await engine.advance(6)

    assert 5_000_000 <= pauses[0] <= pauses[1] <= pauses[2]
    assert len(set(pauses)) == 4


@pytest.mark.parametrize("effect", [Effect.READ, Effect.IDEMPOTENT])
async def test_a_long_delay_is_a_retry_wait_that_holds_no_lease(app, start_both, effect):
    keys = []

    @app.tool(effect=effect)
    async def limited() -> str:
        keys.append(current_call().key)
        if len(keys) == 1:
            raise Rejected("rate limit", retry_after=60)
        return "through"

    @app.agent()
    async def caller(ctx):
        return await ctx.call(limited)

    engine = await start_both()
    task = await engine.submit("caller")
    assert (task.state, task.attempt_id) == ("WAITING", None)
    assert "rate limit" in (await wait_of(engine, task, "RETRY")).reason
    await engine.advance(50)
    assert len(keys) == 1
    await engine.advance(11)

    assert await summary(engine, task) == "through"
    assert keys == [keys[0]] * 2


async def test_an_idempotent_call_stays_unknown_until_a_try_succeeds_under_the_same_key(app, start_both, no_pauses):
    keys, script = [], [OSError("lost"), Rejected("no"), None, None]

    @app.tool(effect=Effect.IDEMPOTENT)
    async def put() -> str:
        keys.append(current_call().key)
        if error := script.pop(0):
            raise error
        return "stored"

    @app.agent()
    async def caller(ctx):
        first = await outcome_of(ctx.call(put))
        await ctx.wait_for_signal("again")
        second, third = await ctx.call(put), await ctx.call(put)
        await ctx.sleep(1)
        return f"{first.partition(':')[0]} {second} {third}"

    engine = await start_both()
    task = await engine.submit("caller")
    assert await call_states(engine, task) == ["UNKNOWN"]
    await respond(engine, task, "SIGNAL")
    await engine.advance(1)

    assert await summary(engine, task) == "EffectUnknown stored stored"
    assert await call_states(engine, task) == ["SUCCEEDED"] * 3
    assert keys[0] == keys[1] == keys[2] != keys[3]


async def test_a_plain_function_runs_in_a_thread_and_reports_from_there(app, start):
    @app.tool()
    def crunch() -> bool:
        current_call().progress("Halfway", 0.5)
        return threading.current_thread() is threading.main_thread()

    @app.agent()
    async def caller(ctx):
        return str(await ctx.call(crunch))

    engine = await start()
    task = await engine.submit("caller")

    assert await summary(engine, task) == "False"
    assert [(event.text, event.fraction) for event in await events(engine, task, "PROGRESS")] == [("Halfway", 0.5)]


async def test_a_tool_gets_every_item_of_a_generator_and_cannot_change_the_agents_values(app, start):
    @app.tool()
    async def total(numbers: list[int]) -> int:
        numbers.append(100)
        return sum(numbers)

    @app.agent()
    async def caller(ctx):
        own = [1, 2]
        return f"{await ctx.call(total, own)} {own} {await ctx.call(total, (n for n in (3, 4)))}"

    engine = await start()
    assert await summary(engine, await engine.submit("caller")) == "103 [1, 2] 107"


async def test_a_key_means_once_in_the_task_whatever_the_arguments(app, start_both):
    sent = []

    @app.tool()
    async def remind(text: str) -> str:
        sent.append(text)
        return text

    @app.agent()
    async def chaser(ctx):
        once = remind.options(key="remind:INV-7")
        results = await asyncio.gather(ctx.call(once, "a"), ctx.call(once, "b"))
        await ctx.sleep(1)
        return "".join([*results, await ctx.call(once, "c"), await ctx.call(remind.options(key="other"), "d")])

    engine = await start_both()
    task = await engine.submit("chaser")
    await engine.advance(1)

    assert await summary(engine, task) == "aaad"
    assert sent == ["a", "d"]


@pytest.mark.parametrize("crash", [False, True])
async def test_a_key_also_covers_a_call_whose_branch_was_cancelled(app, start, crash):
    sent, latch = [], Latch()

    @app.tool()
    async def remind(text: str) -> str:
        sent.append(text)
        await latch
        return text

    @app.agent()
    async def chaser(ctx):
        once = remind.options(key="k")
        first = asyncio.create_task(ctx.call(once, "a"))
        await ctx.wait_for_signal("impatient")
        first.cancel()
        await ctx.progress("Trying again")
        return await ctx.call(once, "b")

    engine = await start()
    task = await begin(engine, "chaser")
    await latch.reached()
    await engine.signal_task(task.id, "impatient")
    await until(lambda: events(engine, task, "PROGRESS"))
    if crash:
        await engine.crash()
    latch.open()
    await engine.settle()
    if crash:
        await respond(engine, task, "VERIFICATION", Verification(True, "a"))

    assert (await summary(engine, task), sent) == ("a", ["a"])
    assert await kinds(engine, task) == []


async def test_misusing_the_context_fails_with_a_message_that_says_what_to_do(app, start):
    contexts = []

    @app.tool(effect=Effect.READ, retries=0)
    async def nested() -> None:
        await contexts[-1].progress("From a tool")

    @app.tool()
    async def sign_in(password: SecretStr) -> None: ...

    @app.agent()
    async def careless(ctx):
        contexts.append(ctx)
        await mistakes[ctx.request](ctx)

    mistakes = {
        "ctx.call(nested": lambda ctx: nested(),
        "@app.tool()": lambda ctx: ctx.call(print),
        "current_call()": lambda ctx: ctx.call(nested),
        "let the tool fetch it": lambda ctx: ctx.call(sign_in, SecretStr("hunter2")),
        "an agent or its name": lambda ctx: ctx.delegate(print, "again"),
        "list of titles": lambda ctx: ctx.set_plan("one step"),
        "list of one or more": lambda ctx: ctx.ask("Which?", choices="ab"),
        "Outcome or a str": lambda ctx: ctx.now(),
    }
    engine = await start()
    for advice in mistakes:
        assert advice in (await engine.submit("careless", advice)).failure.message
