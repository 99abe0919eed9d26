"""What a task is asked, and how it comes to be."""

import asyncio
from datetime import UTC, datetime

from pydantic import BaseModel

from consigne import App, Contract, Message, NewFile, NewTask, Outcome, Role, Viewer
from consigne.models import Task
from tests.support.client import until
from tests.support.latches import Latch
from tests.support.refusals import raises_refusal
from tests.support.tasks import begin, kinds, reaches, state, summary

AWKWARD = "Ça va?\r\n\x00 日本語 שלום 🧑‍🚀 \\u0000 \\0 '; --  "


async def test_the_origin_is_stored_before_the_reply_and_reaches_the_agent_verbatim(app, start):
    seen = {}

    @app.agent()
    async def reader(ctx):
        seen.update(vars(ctx), messages=ctx.messages, input=ctx.input, brief=ctx.brief)
        seen["content"] = await ctx.inputs[0].read()
        return ctx.request

    message = Message("ada", AWKWARD, "m-1", datetime(2030, 1, 2, 3, 4, 5, 6, tzinfo=UTC))
    given = {"z": 2**80, "a": [AWKWARD, None, 1.5]}
    server = await start(work=False)
    task = await begin(
        server,
        "reader",
        AWKWARD,
        context="From the chat",
        input=given,
        messages=[message],
        files=[NewFile("a.bin", b"\x00\xff")],
        contract=Contract(deliverable="A memo", constraints=("Be brief",)),
    )
    await server.running.kill()
    worker = await start()
    await worker.settle()

    assert await summary(worker, task) == AWKWARD
    assert (seen["request"], seen["context"], seen["messages"]) == (AWKWARD, "From the chat", [message])
    assert list(seen["input"].items()) == list(given.items())
    assert seen["content"] == b"\x00\xff"
    assert all(part in seen["brief"] for part in (AWKWARD, "From the chat", "A memo", "Be brief"))


async def test_an_input_is_checked_at_creation_and_arrives_as_its_type(app, start):
    class Order(BaseModel):
        count: int

    @app.agent(input_type=Order)
    async def counter(ctx):
        return f"{type(ctx.input).__name__} {ctx.input.count}"

    engine = await start()
    with raises_refusal("INVALID_INPUT", "count"):
        await engine.submit("counter", input={"count": "many"})
    assert await summary(engine, await engine.submit("counter", input={"count": 3})) == "Order 3"


async def test_one_key_sent_at_once_to_two_servers_makes_one_task(app, start):
    @app.agent()
    async def idle(ctx):
        return "done"

    servers = [await start(), await start()]
    new = NewTask("idle", "once", idempotency_key="k")
    made = await asyncio.gather(*(server.create_task(new) for server in servers * 10))

    assert len({task.id for task in made}) == len(await servers[0].db.select(Task, owner="admin")) == 1
    with raises_refusal("IDEMPOTENCY_CONFLICT"):
        await servers[1].create_task(NewTask("idle", "twice", idempotency_key="k"))
    assert (await servers[0].create_task(new, viewer=Viewer("bob", Role.MEMBER))).id != made[0].id


async def test_a_new_task_in_a_conversation_leaves_the_others_alone(app, start):
    @app.agent()
    async def asker(ctx):
        return await ctx.ask("Well?")

    engine = await start()
    first = await engine.submit("asker", conversation_id="c")
    await engine.submit("asker", conversation_id="c")

    assert vars(await engine.get(first.id)) == vars(first)
    assert await kinds(engine, first) == ["QUESTION"]


async def test_a_known_agent_without_a_worker_is_offline_and_its_task_stays_queued(app, start):
    @app.agent()
    async def absent(ctx):
        return "here"

    await (await start()).running.stop()
    server = await start(App())
    with raises_refusal("UNKNOWN_AGENT", "nobody"):
        await server.submit("nobody")
    task = await server.submit("absent")
    assert task.state == "QUEUED"
    assert [(agent.name, online) for agent, online in await server.agents()] == [("absent", False)]

    await start()
    await reaches(server, task, "COMPLETED")
    assert [online for _, online in await server.agents()] == [True]


async def test_queued_tasks_start_by_priority_then_by_age(app, start):
    order = []

    @app.agent()
    async def noter(ctx):
        order.append(ctx.request)
        return "done"

    server = await start(work=False)
    for request, priority in [("low", -1), ("old", 0), ("new", 0), ("high", 5)]:
        await begin(server, "noter", request, priority=priority)
    await (await start(max_running_tasks=1)).settle()

    assert order == ["high", "old", "new", "low"]


async def test_an_agents_concurrency_holds_across_workers(app, start):
    latch, inside, most = Latch(), set(), []

    @app.tool()
    async def work(name: str) -> None:
        inside.add(name)
        most.append(len(inside))
        await latch
        await asyncio.sleep(0.005)
        inside.remove(name)

    @app.agent(concurrency=2)
    async def capped(ctx):
        await ctx.call(work, ctx.request)
        return Outcome.synthesis("done")

    engines = [await start(), await start()]
    tasks = [await begin(engines[n % 2], "capped", str(n)) for n in range(8)]
    await latch.reached(2)
    assert [await state(engines[0], task) for task in tasks].count("QUEUED") == 6
    latch.open()
    await until(lambda: len(most) == 8)

    assert max(most) == 2


async def test_the_result_of_a_tool_named_transcript_is_not_taken_for_the_turns_transcript(app, start):
    @app.tool(key=lambda video: video)
    async def transcript(video: str) -> str:
        return "Subtitles"

    @app.agent()
    async def viewer(ctx):
        await ctx.keep_transcript("Kept")
        for _ in range(2):
            await ctx.call(transcript, ctx.request)
        return str([turn.transcript for turn in await ctx.history()])

    engine = await start()
    await engine.submit("viewer", "first", conversation_id="c")

    assert await summary(engine, await engine.submit("viewer", "second", conversation_id="c")) == "['Kept']"
