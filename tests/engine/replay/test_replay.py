"""What a replay hands back, and what happens when it leaves the recorded path."""

import asyncio
import random
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal

import pytest

from consigne import App, Declined, Effect, EffectUnknown, NewAmendment, Rejected
from consigne.models import File
from tests.support.tasks import events, respond, state, summary, wait_of


@dataclass
class Quote:
    price: Decimal
    at: datetime
    tags: tuple[str, ...]
    scan: bytes


async def test_a_replay_sees_the_same_values_and_errors_and_repeats_nothing(app, start):
    runs, ran = [], []
    quote = Quote(Decimal("1.10"), datetime(2030, 1, 1, tzinfo=UTC), ("a",), b"\xff\x00")

    @app.tool(effect=Effect.READ)
    async def typed() -> Quote:
        ran.append("typed")
        return quote

    @app.tool()
    async def untyped(how):
        ran.append(how)
        if how == "refuse":
            raise Rejected("no", retry_after=7)
        if how == "break":
            raise OSError("lost")
        return (len(ran), {1: quote.at})

    @app.agent()
    async def reader(ctx):
        runs.append(seen := [await ctx.call(typed), await ctx.call(untyped, "a"), await ctx.call(untyped, how="a")])
        for how in ("refuse", "break"):
            with pytest.raises((Rejected, EffectUnknown)) as caught:
                await ctx.call(untyped, how)
            seen.append((caught.type, caught.value.args, vars(caught.value)))
        for _ in range(2):
            await ctx.progress("Working")
            await ctx.record_usage(tokens=3)
        seen += [await ctx.now(), await ctx.remember("dice", random.random), await ctx.files(), await ctx.plan()]
        seen += [await ctx.write_file("a.txt", "one"), await ctx.set_plan(["Wait"])]
        await ctx.ask("Again?")
        await ctx.progress("Working")
        return "done"

    engine = await start(max_suspended_runs=0)
    task = await engine.submit("reader")
    await respond(engine, task, "QUESTION", "yes")
    counted = ["PROGRESS", "USAGE_RECORDED", "FILE_ADDED", "PLAN_CHANGED", "WAIT_OPENED"]

    assert await summary(engine, task) == "done"
    assert runs[0] == runs[1] and runs[0][0] == quote and runs[0][1] != runs[0][2]
    assert ran == ["typed", "a", "a", "refuse", "break"]
    assert [len(await events(engine, task, kind)) for kind in counted] == [3, 2, 1, 1, 2]
    assert len(await engine.db.select(File, task_id=task.id)) == 1


def deployment(sent, steps):
    """An app whose agent takes these steps, then asks a question. A step is `verb:argument`."""
    app = App()

    @app.tool()
    async def send(text: str) -> None:
        sent.append(text)

    @app.tool(effect=Effect.READ)
    async def read(text: str) -> None: ...

    @app.agent()
    async def child(ctx):
        if ctx.request != "idle":
            await ctx.call(send, ctx.request)
        return await ctx.wait_for_signal("end")

    @app.agent()
    async def agent(ctx):
        verbs = {
            "send": lambda text: ctx.call(send, text),
            "keyed": lambda text: ctx.call(send.options(key="k"), text),
            "read": lambda text: ctx.call(read, text),
            "child": lambda text: ctx.delegate("child", text),
            "ask": ctx.ask,
        }
        try:
            for step in steps.split():
                verb, argument = step.split(":")
                await verbs[verb](argument)
        except Declined as refusal:
            if refusal.note == "Fail":
                raise
            return refusal.note
        return "done"

    return app


async def redeployed(start, before, after):
    engine = await start(deployment(sent := [], f"{before} ask:Go?"))
    task = await engine.submit("agent")
    engine.app = deployment(sent, after)
    await engine.restart()
    await respond(engine, task, "QUESTION", "yes")
    return engine, task, sent


@pytest.mark.parametrize(
    ("before", "after", "sends"),
    [
        ("send:a send:b read:x", "read:y send:b send:a ask:Go? send:c", "abc"),
        ("keyed:a", "keyed:b send:c", "ac"),
        ("send:a", "read:x", "a"),
    ],
)
async def test_reordered_steps_changed_reads_and_keyed_calls_are_no_divergence(start, before, after, sends):
    engine, task, sent = await redeployed(start, before, after)
    assert (await summary(engine, task), sent) == ("done", list(sends))


async def test_changed_arguments_stop_at_a_divergence_and_one_yes_sets_all_aside(start_both):
    engine, task, sent = await redeployed(start_both, "send:a send:b send:c", "send:a send:x ask:More? send:y")
    wait = await wait_of(engine, task, "APPROVAL")
    assert (wait.approval.kind, wait.approval.tool, wait.approval.arguments) == ("DIVERGENCE", "send", {"text": "x"})
    assert list(wait.approval.unreached_ids) == [call.id for call in await engine.calls(task.id)][1:]
    assert sent == list("abc")
    await engine.reply(wait, True)
    await respond(engine, task, "QUESTION", "yes")

    assert (await summary(engine, task), sent) == ("done", list("abcxy"))


@pytest.mark.parametrize("new", ["send:x", "child:x"])
async def test_a_refused_divergence_sends_nothing(start, new):
    engine, task, sent = await redeployed(start, "send:a", new)
    await respond(engine, task, "APPROVAL", False, note="Already sent")

    assert (await summary(engine, task), sent, await engine.children(task.id)) == ("Already sent", ["a"], [])


@pytest.mark.parametrize("new", ["send:x", "child:x"])
async def test_a_retry_does_not_get_round_a_refused_divergence(start, new):
    engine, task, sent = await redeployed(start, "send:a", new)
    await respond(engine, task, "APPROVAL", False, note="Fail")
    await engine.retry_task(task.id)
    await engine.settle()

    assert (sent, (await wait_of(engine, task, "APPROVAL")).approval.kind) == (["a"], "DIVERGENCE")


async def test_unreached_children_are_cancelled_and_their_effects_shown(start_both):
    engine, task, sent = await redeployed(start_both, "child:idle child:a", "send:x")
    _, acting = children = await engine.children(task.id)
    wait = await wait_of(engine, task, "APPROVAL")

    assert ([child.state for child in children], sent) == (["CANCELLED"] * 2, ["a"])
    assert wait.approval.unreached_ids == ((await engine.calls(acting.id))[0].id,)


@pytest.mark.parametrize("after", ["send:x", "read:x"])
async def test_an_unreached_child_without_effects_is_cancelled_without_asking(start, after):
    engine, task, _ = await redeployed(start, "child:idle", after)

    assert await state(engine, task) == "COMPLETED"
    assert [child.state for child in await engine.children(task.id)] == ["CANCELLED"]


async def test_a_new_effect_lets_a_longer_branch_catch_up(app, start):
    sent = []

    @app.tool()
    async def send(text: str) -> None:
        sent.append(text)

    @app.agent(amendable=True)
    async def both(ctx):
        async def short():
            for amendment in ctx.amendments:
                await ctx.call(send, amendment.text)

        async def long():
            for number in range(20):
                await ctx.now()
                await ctx.call(send, str(number))

        await asyncio.gather(short(), long())
        return await ctx.ask("Done?")

    engine = await start()
    task = await engine.submit("both")
    await engine.amend_task(task.id, NewAmendment(1, "last"))
    await engine.settle()
    await respond(engine, task, "QUESTION", "done")

    assert (await summary(engine, task), sent) == ("done", [*map(str, range(20)), "last"])
