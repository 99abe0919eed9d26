"""The agents that the benchmarks run. They use the public SDK and nothing else."""

import asyncio
import time

from benchmarks.workloads import message, pace
from consigne import App, Context, Effect, Outcome, current_call

app = App()


@app.tool(effect=Effect.READ)
async def look(step: int) -> int:
    return 1


@app.tool()
async def act(step: int) -> int:
    return 1


@app.tool(effect=Effect.READ)
async def linger(step: int) -> int:
    await asyncio.sleep(0.05)
    return 1


@app.tool(effect=Effect.READ)
async def emit(count: int, rate: int) -> None:
    start, call = time.monotonic(), current_call()
    for number in range(count):
        await pace(start, number, rate)
        await call.progress(message(number))


TOOLS = {tool.name: tool for tool in (look, act, linger)}


@app.agent()
async def steps(ctx: Context) -> Outcome:
    tool, count = ctx.request.split()
    return Outcome.synthesis("Done", data=sum([await ctx.call(TOOLS[tool], step) for step in range(int(count))]))


@app.agent()
async def parent(ctx: Context) -> Outcome:
    async def one() -> int:
        child = await ctx.delegate("steps", "look 1", contribution="One step")
        return (await child.outcome()).data

    return Outcome.synthesis("Done", data=sum(await asyncio.gather(*(one() for _ in range(int(ctx.request))))))


@app.agent()
async def looping_parent(ctx: Context) -> Outcome:
    children = [await ctx.delegate("steps", "look 1", contribution="One step") for _ in range(int(ctx.request))]
    return Outcome.synthesis("Done", data=sum([(await child.outcome()).data for child in children]))


@app.agent()
async def writer(ctx: Context) -> str:
    await ctx.call(emit, **await ctx.wait_for_signal("go"))
    return "Done"


@app.agent()
async def napper(ctx: Context) -> Outcome:
    """Suspends once for each of its waits."""
    for _ in range(int(ctx.request)):
        await ctx.sleep(0.001)
    return Outcome.synthesis("Done", data=int(ctx.request))


@app.agent()
async def talker(ctx: Context) -> Outcome:
    for number in range(int(ctx.request)):
        await ctx.progress(f"Message {number}")
    return Outcome.synthesis("Done", data=int(ctx.request))


@app.agent(amendable=True)
async def asker(ctx: Context) -> str:
    return await ctx.ask("Go on?", choices=["yes", "no"])
