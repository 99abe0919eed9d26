"""Agents whose effects are lines in a file, so that they can be counted from outside."""

import asyncio
import os
import random

from consigne import App, Effect, Outcome, current_call
from tests.chaos import ledger

app = App()


@app.tool()
async def pay(tag: str) -> str:
    # The pauses widen both windows: after the intent and before the effect, and between the effect and its record.
    ledger.write("began", tag, os.getpid())
    await asyncio.sleep(random.uniform(0, 0.1))
    ledger.write("paid", tag, os.getpid())
    await asyncio.sleep(random.uniform(0, 0.1))
    return tag


@app.tool(effect=Effect.IDEMPOTENT)
async def book(tag: str) -> None:
    ledger.write("booked", tag, current_call().key)


@app.tool(effect=Effect.READ)
async def look(tag: str) -> str:
    await asyncio.sleep(0.01)
    return tag


@app.agent()
async def packer(ctx):
    await ctx.progress("Packing")
    return await ctx.call(pay, ctx.request)


@app.agent()
async def order(ctx):
    """The request is a number. Every third order delegates, and every fifth sleeps."""
    number = int(ctx.request)
    await ctx.progress("Ordering")
    tag = await ctx.call(look, f"order-{number}")
    children = [await ctx.delegate("packer", f"parcel-{number}")] if number % 3 == 0 else []
    receipt, _ = await asyncio.gather(ctx.call(pay, tag), ctx.call(book, tag))
    if number % 5 == 0:
        await ctx.sleep(0.3)
    receipts = [receipt, *[(await child.outcome()).summary for child in children]]
    await ctx.progress("Ordered")
    return Outcome.synthesis(" ".join(receipts))


def payments_of(number):
    return [f"order-{number}", f"parcel-{number}"][: 2 if number % 3 == 0 else 1]
