"""For real processes. A child stays in its phase until a file appears in the working folder."""

import asyncio
import os
from pathlib import Path

from consigne import App, Effect

app = App()


@app.tool(effect=Effect.READ)
async def stay(place: str, name: str) -> None:
    Path(f"{place}-{name}").write_text(str(os.getpid()))
    while not (Path(f"leave-{place}-{name}").exists() or Path(f"leave-{place}").exists()):
        await asyncio.sleep(0.05)


@app.agent()
async def racer(ctx):
    await ctx.call(stay, "line", ctx.request)
    async with ctx.phase("race", tokens=100):
        await ctx.call(stay, "phase", ctx.request)
    return "Done"


@app.agent()
async def starter(ctx):
    children = [await ctx.delegate("racer", str(number)) for number in range(50)]
    await asyncio.gather(*(child.outcome() for child in children))
    return "Done"


@app.agent()
async def spender(ctx):
    for _ in range(3):
        await ctx.record_usage(tokens=2**31, cost="0.000000001")
    return "Done"
