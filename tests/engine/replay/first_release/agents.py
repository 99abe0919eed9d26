"""The agents whose journals release 0.1.0 wrote. Changing what they ask of `ctx` would take them off their path."""

import asyncio
import random
from contextlib import suppress

from consigne import App, Effect, EffectUnknown, Outcome, WaitExpired

app = App()
effects = []
LEAVES = ["read", "read", "send", "send", "ask", "sleep", "now", "child", "nap"]


@app.tool(effect=Effect.READ)
async def read(place: int) -> int:
    await asyncio.sleep(random.choice([0, 0.001, 0.004]))
    return random.randrange(1000)


@app.tool()
async def send(what: int | str) -> int:
    effects.append(what)
    await asyncio.sleep(random.choice([0, 0.001, 0.004]))
    if what == "lost reply" and effects.count(what) == 1:
        raise ConnectionResetError
    return random.randrange(1000)


def program(dice, depth=3):
    if depth == 0 or (depth < 3 and dice.random() < 0.25):
        return dice.choice(LEAVES), None
    form = dice.choice(["series", "gather", "group", "race"])
    return form, [program(dice, depth - 1) for _ in range(dice.randint(2, 3))]


@app.agent()
async def echo(ctx):
    return ctx.request


@app.agent()
async def branching(ctx):
    """Tells a person all that its branches saw, in order, and then reports it again."""
    seen = []

    async def leaf(kind):
        match kind:
            case "read" | "send":  # The argument turns any change of order into a divergence.
                return await ctx.call(read if kind == "read" else send, len(seen))
            case "ask":
                return await ctx.ask("Which?")
            case "sleep":
                return await ctx.sleep(5)
            case "child":
                return (await (await ctx.delegate("echo", "Hello")).outcome()).summary
            case "nap":
                await asyncio.sleep(0)
        return str(await ctx.now())

    async def walk(node, path):
        form, parts = node
        if form in LEAVES:
            seen.append(f"{path} {form} {await leaf(form)}")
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
                await asyncio.wait(racers, return_when=asyncio.FIRST_COMPLETED)
            finally:
                for racer in racers:
                    racer.cancel()

    await walk(program(random.Random(ctx.request)), "")
    await ctx.ask(f"Saw: {seen}")
    await ctx.call(send, "last")
    return Outcome.synthesis(f"Saw: {seen}")


@app.agent()
async def careless(ctx):
    with suppress(EffectUnknown):
        await ctx.call(send, "lost reply")
    return "Done"


@app.agent()
async def lingerer(ctx):
    await ctx.call(send, "parcel")
    await ctx.wait_for_signal("never")


@app.agent()
async def sender(ctx):
    return str(await ctx.call(send, "parcel"))


@app.agent()
async def manager(ctx):
    with suppress(WaitExpired):
        await (await ctx.delegate("lingerer", "First")).outcome(timeout=1)
    await ctx.wait_for_signal("again")
    return (await (await ctx.delegate("sender", "Second")).outcome()).summary
