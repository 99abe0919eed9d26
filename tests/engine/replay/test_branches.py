"""Random programs of parallel branches: every replay sees what the run before it saw, in the same order."""

import asyncio
import os
import random
from collections import Counter, defaultdict
from functools import partial
from itertools import cycle

from consigne import Effect, Rejected, Verdict, current_call
from consigne.models import Wait
from tests.support.tasks import begin

PROGRAMS = int(os.environ.get("BRANCH_PROGRAMS", 25))
LEAVES = ["read", "read", "put", "send", "send", "refused", "ask", "ask", "signal", "sleep", "now", "file", "child"]
LEAVES += ["nap", "long nap"]


def program(dice, depth=3):
    if depth == 0 or (depth < 3 and dice.random() < 0.25):
        return dice.choice(LEAVES), dice.choice("ab")  # Few names, so that branches make identical calls.
    form = dice.choice(["series", "series", "gather", "group", "race", "deep", "pool", "lock", "timeout", "wait"])
    return form, [program(dice, depth - 1) for _ in range(dice.randint(2, 3))]


async def nested(work, depth):
    await (asyncio.gather(nested(work, depth - 1)) if depth else work())


async def holding(lock, work, *arguments):
    async with lock:
        await work(*arguments)


async def pool(jobs):
    queue = asyncio.Queue()
    for job in jobs:
        queue.put_nowait(job)

    async def work():
        while True:
            await (await queue.get())()
            queue.task_done()

    workers = [asyncio.create_task(work()) for _ in range(2)]
    try:
        await queue.join()
    finally:
        for worker in workers:
            worker.cancel()


def declare(app, dice, runs, effects):
    async def body(name: str, seen: int) -> float:
        if name not in ("read", "put"):
            effects[current_call().key] += 1
        await asyncio.sleep(dice.choice([0, 0, 0.001, 0.004]))
        if name == "refused":
            raise Rejected("no")
        return dice.random()

    kinds = {"read": Effect.READ, "put": Effect.IDEMPOTENT, "send": Effect.EXTERNAL, "refused": Effect.EXTERNAL}
    tools = {name: app.tool(name, effect=effect)(body) for name, effect in kinds.items()}

    @app.agent()
    async def child(ctx):
        return ctx.request

    @app.agent()
    async def branching(ctx):
        runs[ctx.task_id].append(seen := [])

        async def leaf(kind, name):
            if kind in tools:
                try:  # An argument that depends on all that came before turns any change of order into a divergence.
                    return await ctx.call(tools[kind], kind, len(seen) if name == "a" else 0)
                except Rejected:
                    return None
            if kind == "file":
                return await (await ctx.write_file(name, str(len(seen)))).read()
            if kind == "child":
                return (await (await ctx.delegate("child", name)).outcome()).summary
            if kind.endswith("nap"):
                return await asyncio.sleep(dice.random() / 200 if kind == "nap" else 3)
            waits = {"ask": ctx.ask, "signal": ctx.wait_for_signal, "sleep": lambda _: ctx.sleep(5)}
            return await (ctx.now() if kind == "now" else waits[kind](name))

        async def walk(node, path):
            form, parts = node
            if form in LEAVES:
                seen.append((path, form, await leaf(form, parts)))
            elif form == "deep":
                await nested(partial(walk, ("gather", parts), path), depth=10)
            elif form == "pool":
                await pool([partial(walk, part, f"{path}{number}") for number, part in enumerate(parts)])
            elif form == "lock":
                lock = asyncio.Lock()
                await asyncio.gather(*(holding(lock, walk, part, f"{path}{n}") for n, part in enumerate(parts)))
            elif form == "timeout":
                try:
                    async with asyncio.timeout(0.003 if len(parts) == 2 else 3):
                        await walk(("series", parts), path)
                except TimeoutError:
                    seen.append((path, "timed out"))
            elif form == "series":
                for number, part in enumerate(parts):
                    await walk(part, f"{path}{number}")
            elif form == "group":
                async with asyncio.TaskGroup() as group:
                    for number, part in enumerate(parts):
                        group.create_task(walk(part, f"{path}{number}"))
            elif form == "gather":
                await asyncio.gather(*(walk(part, f"{path}{number}") for number, part in enumerate(parts)))
            else:
                racers = [asyncio.create_task(walk(part, f"{path}{number}")) for number, part in enumerate(parts)]
                try:
                    timeout = 0.002 if form == "wait" else None
                    await asyncio.wait(racers, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
                    seen.append((path, "won", [racer.result() is None for racer in racers if racer.done()]))
                finally:
                    for racer in racers:
                        racer.cancel()

        await walk(program(random.Random(ctx.request)), "")
        await ctx.wait_for_signal("end")
        await ctx.call(tools["send"], "last", len(seen))
        return "done"


async def play(app, start, *, crashing):
    """Runs the programs to their end, and returns what each run of each task saw."""
    dice, runs, effects = random.Random(7), defaultdict(list), Counter()
    declare(app, dice, runs, effects)
    engine, restarts = await start(), cycle([False, True])
    tasks = [await begin(engine, "branching", str(seed)) for seed in range(PROGRAMS)]
    await engine.settle()
    while waits := await engine.db.select(Wait, state="OPEN", order="id"):
        assert {wait.approval.kind for wait in waits if wait.kind == "APPROVAL"} <= {"REPEAT"}
        if next(restarts):
            await engine.restart()
        replies = []
        for wait in waits:
            if wait.kind == "QUESTION" and dice.random() < 0.6:
                replies.append(engine.answer_question(wait.id, dice.random()))
            elif wait.kind == "SIGNAL" and dice.random() < 0.6:
                replies.append(engine.signal_task(wait.task_id, wait.name, dice.random()))
            elif wait.kind == "APPROVAL":
                replies.append(engine.decide_approval(wait.id, True))
            elif wait.kind == "VERIFICATION":
                replies.append(engine.verify_call(wait.subject_id, Verdict.HAPPENED, 0.5))
        for reply in await asyncio.gather(*replies, return_exceptions=True):
            assert not isinstance(reply, Exception) or reply.code == "WAIT_CLOSED"  # Its branch has lost a race.
        if crashing:
            await asyncio.sleep(dice.random() / 50)
            await engine.crash()
        await engine.settle()
        await engine.advance(2)

    assert [(await engine.outcome(task.id)).summary for task in tasks] == ["done"] * PROGRAMS
    assert set(effects.values()) == {1}
    return runs


async def test_every_replay_sees_the_branches_in_the_same_order_and_none_diverges(app, start_both):
    runs = await play(app, start_both, crashing=False)

    assert sum(map(len, runs.values())) > PROGRAMS
    for *earlier, last in runs.values():
        assert [seen for seen in earlier if seen != last[: len(seen)]] == []


async def test_crashes_among_the_branches_cause_no_divergence_and_repeat_no_effect(app, start):
    runs = await play(app, start, crashing=True)

    assert sum(map(len, runs.values())) > PROGRAMS
