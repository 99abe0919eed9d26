"""Agents whose effects are lines in a file, so that they can be counted from outside."""

import asyncio
import itertools
import os
import random
from contextlib import suppress

from consigne import App, Effect, EffectUnknown, Outcome, Rejected, WaitExpired, current_call
from tests.chaos import ledger

app = App()


@app.tool()
async def pay(tag: str, memo: str = "", loses_reply: bool = False) -> str:
    # The pauses make a fault more likely to come between the intent and the effect, or the effect and its record.
    ledger.write("began", tag, os.getpid())
    await asyncio.sleep(random.uniform(0, 0.1))
    ledger.write("paid", tag, os.getpid())
    await asyncio.sleep(random.uniform(0, 0.1))
    if loses_reply:
        raise ConnectionResetError("The reply was lost.")
    return tag


@app.tool()
async def pay_by_card(tag: str) -> str:
    raise Rejected("The card has expired.")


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


async def pay_plainly(ctx, tag):
    return await ctx.call(pay, tag)


async def pay_in_a_retry_loop(ctx, tag):
    while True:
        with suppress(EffectUnknown):
            return await ctx.call(pay, tag, loses_reply=True)


async def pay_in_a_rewording_loop(ctx, tag):
    for number in itertools.count():
        with suppress(EffectUnknown):
            return await ctx.call(pay, tag, f"Try {number}", loses_reply=True)
    raise AssertionError("The count has no end.")


async def pay_with_timeouts(ctx, tag):
    for timeout in (0.05, 0.05, None):
        with suppress(TimeoutError):
            return await asyncio.wait_for(ctx.call(pay, tag), timeout)
    raise AssertionError("The last try has no timeout.")


async def pay_by_a_fallback(ctx, tag):
    try:
        return await ctx.call(pay_by_card, tag)
    except Rejected:
        return await ctx.call(pay, tag)


async def pay_by_a_second_child(ctx, tag):
    """The parent gives up on a child that lingers after paying, and starts another. The later payment is a repeat."""
    try:
        await (await ctx.delegate("lingerer", tag)).outcome(timeout=0.1)
    except WaitExpired:
        second = "packer"
    else:
        second = "idler"  # A fault delayed the parent, so it got the receipt after all, and must not pay again.
    return (await (await ctx.delegate(second, tag)).outcome()).summary


HABITS = {
    1: pay_in_a_retry_loop,
    2: pay_in_a_rewording_loop,
    3: pay_with_timeouts,
    4: pay_by_a_fallback,
    5: pay_by_a_second_child,
}
"""By the order's number modulo 11. The other orders pay plainly."""


@app.agent()
async def lingerer(ctx):
    receipt = await ctx.call(pay, ctx.request)
    await ctx.sleep(0.5)
    return receipt


@app.agent()
async def idler(ctx):
    """Pays nothing. It keeps the number of tasks the same, however the race in `pay_by_a_second_child` ends."""
    return ctx.request


@app.agent()
async def order(ctx):
    """The request is a number. Every third order delegates, and every fifth sleeps."""
    number = int(ctx.request)
    await ctx.progress("Ordering")
    tag = await ctx.call(look, f"order-{number}")
    children = [await ctx.delegate("packer", f"parcel-{number}")] if number % 3 == 0 else []
    receipt, _ = await asyncio.gather(HABITS.get(number % 11, pay_plainly)(ctx, tag), ctx.call(book, tag))
    if number % 5 == 0:
        await asyncio.sleep(0.3)
    receipts = [receipt, *[(await child.outcome()).summary for child in children]]
    await ctx.progress("Ordered")
    return Outcome.synthesis(" ".join(receipts))


def tasks_of(number):
    return 1 + (number % 3 == 0) + 2 * (HABITS.get(number % 11) is pay_by_a_second_child)


def payments_of(number):
    return [f"order-{number}", f"parcel-{number}"][: 2 if number % 3 == 0 else 1]
