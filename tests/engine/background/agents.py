"""Agents for the tests of worker processes."""

import asyncio
import os
import time
from pathlib import Path

from consigne import App, Effect
from consigne.engine.background.timers import Timers
from consigne.models.db.sqlite import Sqlite

if Path("broken").exists():
    raise RuntimeError("a broken deployment")

if os.environ.get("NO_POLLING"):
    Sqlite.listen = Timers._poll = lambda *_: asyncio.sleep(0)

app = App()


@app.tool(effect=Effect.READ)
async def hold(name: str) -> int:
    """Returns the process's id once the file NAME.go exists."""
    await asyncio.to_thread(Path(f"{name}.pid").write_text, str(os.getpid()))
    while not await asyncio.to_thread(Path(f"{name}.go").exists):
        await asyncio.sleep(0.01)
    return os.getpid()


@app.tool(effect=Effect.READ)
async def block(name: str) -> None:
    Path(f"{name}.pid").write_text(str(os.getpid()))
    time.sleep(600)


@app.agent()
async def holder(ctx):
    return str(await ctx.call(hold, ctx.request))


@app.agent()
async def blocker(ctx):
    await ctx.call(block, ctx.request)
