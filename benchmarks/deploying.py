"""`check`, forks and limits on calls: `python -m benchmarks.deploying [TASKS]`."""

import asyncio
import sys
import time

import uvloop

from benchmarks.databases import KINDS, databases
from consigne import App, Effect, NewTask
from consigne.models import Entry, Task

app = App()
starts = []


@app.tool(effect=Effect.READ)
async def read(number: int) -> int:
    return number


@app.tool()
async def act(number: int) -> None: ...


@app.tool(effect=Effect.READ, rate="100/s")
async def paced(number: int) -> None:
    starts.append(time.monotonic())


@app.tool(effect=Effect.READ, concurrency=20)
async def pooled(number: int) -> None: ...


@app.agent()
async def waiter(ctx):
    for number in range(int(ctx.request)):
        await ctx.call(act, await ctx.call(read, number))
    return await ctx.ask("Go on?")


@app.agent()
async def caller(ctx):
    await ctx.call(app.registry.tools[ctx.request], 0)
    return "done"


async def _timed(label, work):
    wall, processor = time.perf_counter(), time.process_time()
    result = await work
    print(f"  {label}: {time.perf_counter() - wall:.2f} s, {time.process_time() - processor:.2f} s of processor")
    return result


async def _measure(db, tasks):
    async with app.start(db) as engine:
        long = await engine.create_task(NewTask("waiter", str(tasks)))
        await asyncio.gather(*(engine.create_task(NewTask("waiter", "5")) for _ in range(tasks)))
        while (await engine.db.count_each(Task, "state")).get("WAITING", 0) <= tasks:
            await asyncio.sleep(0.1)
        report = await _timed(f"check {tasks} tasks of 10 calls, and one of {2 * tasks}", app.check(db))
        assert not report.groups
        (first,) = await engine.db.select(Entry, task_id=long.id, order="id", limit=1)
        fork = await _timed(f"fork a task with {tasks} effects", engine.fork_task(long.id, first.id))
        await engine.cancel_task(fork.id)

        starts.clear()
        for tool in ("read", "pooled", "paced"):
            running = asyncio.gather(*(engine.run("caller", tool) for _ in range(tasks)))
            await _timed(f"{tasks} tasks that call {tool}", running)
        closest = min((later - earlier for earlier, later in zip(starts, starts[100:], strict=False)), default=0)
        print(f"  shortest time for 101 calls at 100/s: {closest:.3f} s")


if __name__ == "__main__":
    for kind in KINDS:
        print(kind)
        with databases(kind) as new_database:
            uvloop.run(_measure(new_database(), int(sys.argv[1]) if sys.argv[1:] else 1000))
