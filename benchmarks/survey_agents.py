"""An agent that times each operation of its context, for the survey."""

import asyncio
import random
import string
import time
from functools import cache

from benchmarks.agents import app
from consigne import Context, Effect, FollowUp, Outcome, current_call

REPEATS = 20


@cache
def text_of(size):
    """Made-up words, which compress about as well as prose. One repeated letter would flatter PostgreSQL."""
    chance = random.Random(0)
    words = ["".join(chance.choices(string.ascii_lowercase, k=chance.randint(2, 9))) for _ in range(5000)]
    frequencies = [1 / rank for rank in range(1, len(words) + 1)]
    return " ".join(chance.choices(words, frequencies, k=size // 3))[:size]


@app.tool(effect=Effect.READ)
async def fetch(size: int) -> str:
    return text_of(size)


@app.tool()
async def order(size: int) -> str:
    return text_of(size)


@app.tool(effect=Effect.READ)
async def echo(text: str) -> str:
    return text


@app.tool(effect=Effect.READ)
async def say(text: str) -> None:
    await current_call().stream(text)


@app.tool(effect=Effect.READ)
def threaded(text: str) -> str:
    return text


@app.tool()
async def send(text: str) -> str:
    return text


@app.tool(key=lambda text: text[:9])
async def send_once(text: str) -> None:
    pass


@app.tool(approval=lambda text: False)
async def send_unless_questioned(text: str) -> None:
    pass


@app.tool(effect=Effect.READ, rate="100000/s", concurrency=10)
async def limited(text: str) -> None:
    pass


@app.tool()
async def falter() -> None:
    raise TimeoutError


@app.tool(approval=True)
async def spend() -> None:
    pass


async def _phase(ctx, text):
    async with ctx.phase("work", tokens=1):
        pass


async def _call_with_timeout(ctx, text):
    async with asyncio.timeout(60):
        await ctx.call(echo, text[:30])


async def _file(ctx, text):
    await (await ctx.write_file("file", text)).read()


async def _child(ctx, text):
    await (await ctx.delegate("talker", "0", input=text)).outcome()


OPERATIONS = {
    "call (READ), text in the result only": lambda ctx, text: ctx.call(fetch, ctx.input),
    "call (EXTERNAL), text in the result only": lambda ctx, text: ctx.call(order, ctx.input),
    "call (READ)": lambda ctx, text: ctx.call(echo, text),
    "call (READ, in a thread)": lambda ctx, text: ctx.call(threaded, text),
    "call (EXTERNAL)": lambda ctx, text: ctx.call(send, text),
    "call (EXTERNAL, with a key)": lambda ctx, text: ctx.call(send_once, text),
    "call (EXTERNAL, with a rule for approval)": lambda ctx, text: ctx.call(send_unless_questioned, text),
    "call (READ, with limits)": lambda ctx, text: ctx.call(limited, text),
    "call under asyncio.timeout": _call_with_timeout,
    "call that streams": lambda ctx, text: ctx.call(say, text),
    "progress": lambda ctx, text: ctx.progress(text),
    "record_usage": lambda ctx, text: ctx.record_usage(tokens=1),
    "now": lambda ctx, text: ctx.now(),
    "remember": lambda ctx, text: ctx.remember("text", lambda: text),
    "unrecorded": lambda ctx, text: ctx.unrecorded(len, text),
    "history": lambda ctx, text: ctx.history(),
    "sleep": lambda ctx, text: ctx.sleep(0.001),
    "phase": _phase,
    "set_plan": lambda ctx, text: ctx.set_plan([f"{text[:9]} {n}" for n in range(min(len(text) // 10, 1000))]),
    "plan": lambda ctx, text: ctx.plan(),
    "mark_step": lambda ctx, text: ctx.mark_step("step-1", "ACTIVE"),
    "write_file, read": _file,
    "files": lambda ctx, text: ctx.files(),
    "delegate, outcome": _child,
}


@app.agent()
async def surveyor(ctx: Context) -> Outcome:
    """Reads the clock itself, which is sound only because nothing here makes it replay."""
    text, start = text_of(ctx.input), time.monotonic()
    for number in range(REPEATS):
        await OPERATIONS[ctx.request](ctx, f"{number:02} {text[3:]}")
    await ctx.plan()  # Commits what was written in the background.
    return Outcome.synthesis("Timed", data=(time.monotonic() - start) / REPEATS * 1000)


@app.agent()
async def stuck(ctx: Context) -> Outcome:
    """Stops as its request says, for a mutation to act on."""
    if ctx.request == "failure":
        await ctx.call(send, "Before the failure")
        raise ValueError("Asked to fail")
    if ctx.request != "file":
        await ctx.call(falter if ctx.request == "verification" else spend)
    return Outcome.deliverable("Done", files=[await ctx.write_file("file", "text")], follow_ups=[FollowUp("file")])
