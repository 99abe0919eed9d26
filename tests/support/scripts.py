"""An agent that follows a script, and the outside world that it acts on."""

import asyncio
from contextlib import suppress

from consigne import (
    Declined,
    DelegationFailed,
    Effect,
    EffectUnknown,
    FollowUp,
    Outcome,
    Rejected,
    WaitExpired,
    current_call,
)

STEPS = "pay", "pay_unheard", "pay_unheard_caught", "miss", "upsert", "look", "ask", "signal", "sleep", "spend"
STEPS += "phase", "plan", "file", "trip"
FORKS = "child", "careful_child", "together"
TOKENS = {"spend": 3, "phase": 5}


def declare(world):
    app = world.app

    @app.tool()
    async def pay(tag: str, fault: str | None = None) -> str:
        if fault == "lost request" and world.first_time(tag):
            raise ConnectionError(fault)
        world.done.append(tag)
        await asyncio.sleep(0)
        if fault == "lost reply":
            raise ConnectionError(fault)
        return tag

    @app.tool(effect=Effect.IDEMPOTENT)
    async def upsert(tag: str) -> str:
        world.keys[tag].add(current_call().key)
        return tag

    @app.tool(effect=Effect.READ)
    async def look(tag: str, trips: bool = False) -> str:
        if trips and world.first_time(tag):
            raise Rejected("Not yet.")
        return tag

    @app.transport()
    async def post(file, to):
        world.done.append(f"{file.name} {file.version} in {current_call().task_id}")
        return "posted"

    async def follow(ctx, script, place, files):
        for number, step in enumerate(script):
            with suppress(Declined, WaitExpired):
                await take(ctx, step, f"{place}.{number}", files)

    async def take(ctx, step, tag, files):
        match step:
            case "pay" | "pay_unheard" | "miss":
                fault = {"pay_unheard": "lost reply", "miss": "lost request"}.get(step)
                assert await ctx.call(pay, tag, fault) == tag
            case "pay_unheard_caught":
                try:
                    await ctx.call(pay, tag, "lost reply")
                except EffectUnknown as error:
                    await ctx.verify(error)
            case "upsert":
                await ctx.call(upsert, tag)
            case "look" | "trip":
                await ctx.call(look, tag, step == "trip")
            case "ask":
                await ctx.ask(tag, ["yes", "no"], timeout=7200)
            case "signal":
                await ctx.wait_for_signal("go")
            case "sleep":
                await ctx.sleep(600)
            case "spend":
                await ctx.record_usage(tokens=TOKENS[step])
            case "phase":
                async with ctx.phase(tag, tokens=8):
                    await ctx.record_usage(tokens=TOKENS[step])
                    await ctx.call(look, tag)
            case "plan":
                await ctx.set_plan([tag])
            case "file":
                files.append(await ctx.write_file(f"{tag}.txt", tag))
            case ["together", script]:
                await asyncio.gather(*(follow(ctx, [one], f"{tag}-{n}", files) for n, one in enumerate(script)))
            case [fork, script]:
                child = await ctx.delegate("scripted", tag, input=script)
                with suppress(*[DelegationFailed] * (fork == "careful_child")):
                    await child.outcome()

    @app.agent(amendable=True)
    async def scripted(ctx):
        # A child's tags come from its parent, so a second child for one delegation would repeat them.
        files, place = [], ctx.request if ctx.request.startswith("task_") else ctx.task_id
        await follow(ctx, ctx.input or ["pay"], place, files)
        return Outcome.synthesis(f"Revision {len(ctx.amendments) + 1}", files=files, follow_ups=[FollowUp("Again")])


def tokens_of(script):
    """What a task that completes has recorded, without its children."""
    own = (
        tokens_of(step[1]) * (step[0] == "together") if type(step) is list else TOKENS.get(step, 0) for step in script
    )
    return sum(own)
