"""For real processes. Each tool leaves a file in the working folder."""

import time
from pathlib import Path

from consigne import App

app = App()


@app.tool()
def hang() -> None:
    Path("hanging").touch()
    time.sleep(600)


@app.agent(amendable=True)
async def slow(ctx):
    await ctx.call(hang)
    return "Done"


@app.agent(amendable=True)
async def asker(ctx):
    await ctx.ask("Go on?", addressee=ctx.context)
    return ctx.brief


@app.agent()
async def quick(ctx):
    return "Done"
