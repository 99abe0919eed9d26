"""An agent that follows a script, and the outside world that it acts on.

A script is the task's input: a list of steps. A step is one of the words in `STEPS`, whose effects are named after
their place in the script, or a list that `steps.py` builds. `scripted` takes amendments, `rigid` does not, and
`opaque` cannot be replayed.
"""

import asyncio
from contextlib import nullcontext, suppress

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
"""`pay_unheard` pays and loses the reply. `miss` loses its first request. `trip` is a READ that is rejected once."""
FORKS = "child", "careful_child", "together"
"""The steps that hold a script of their own. The parent of a `careful_child` goes on if that child fails."""
LINGERING = "linger", "linger_in_thread", "linger_reading_in_thread"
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

    async def work(name: str, usage: dict, hold: bool) -> None:
        if usage:
            await current_call().record_usage(**usage)
        world.done.append(name)
        if hold:
            await world.gates[name].wait()
        if name == "mishap":
            raise OSError("the line went dead")

    async def linger() -> str:
        await current_call().record_usage(tokens=3)
        world.entered.set()
        while not world.release.is_set():
            await asyncio.sleep(0.005)
        await current_call().record_usage(tokens=4)
        world.done.append("lingered")
        return "lingered"

    def block() -> str:
        world.entered.set()
        world.release.wait(60)
        world.done.append("lingered")
        return "lingered"

    app.tool("read", effect=Effect.READ, retries=0)(work)
    app.tool("act")(work)
    app.tool("linger")(linger)
    app.tool("linger_in_thread")(block)
    app.tool("linger_reading_in_thread", effect=Effect.READ)(block)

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
            case "fail":
                raise ValueError("no good")
            case ["use", usage]:
                await ctx.record_usage(**usage)
            case ["ask", question, addressee]:
                await ctx.ask(question, addressee=addressee)
            case ["write", name]:
                await ctx.write_file(name, f"Text of {name}")
            case ["phase", name, reservation, script]:
                async with ctx.phase(name, **reservation):
                    await follow(ctx, script, tag, files)
            case ["series", script]:
                await follow(ctx, script, tag, files)
            case ["once amended", script, before]:
                await follow(ctx, script if ctx.amendments else before, tag, files)
            case ["together", script]:
                await asyncio.gather(*(follow(ctx, [one], f"{tag}-{n}", files) for n, one in enumerate(script)))
            case ["child" | "careful_child" as kind, script, *name]:
                child = await ctx.delegate("scripted", name[0] if name else tag, input=script)
                with suppress(DelegationFailed) if kind == "careful_child" else nullcontext():
                    await child.outcome()
            case [tool, *arguments]:
                await ctx.call(app.registry.tools[tool], *arguments)
            case _:
                raise AssertionError(f"There is no step {step!r}.")

    async def scripted(ctx):
        # A child's tags come from its parent. So if one delegation wrongly made two children, a tag is paid twice.
        files, place = [], ctx.request if ctx.request.startswith("task_") else ctx.task_id
        await follow(ctx, ["pay"] if ctx.input is None else ctx.input, place, files)
        summary, brief = f"Revision {len(ctx.amendments) + 1}", ctx.brief if ctx.amendments else None
        return Outcome.synthesis(summary, data=brief, files=files, follow_ups=[FollowUp("Again")])

    app.agent(amendable=True)(scripted)
    app.agent("rigid")(scripted)
    app.agent("opaque", amendable=True, resumable=False)(scripted)


def tokens_of(script):
    """The tokens that a task records by completing the script, without those of its children."""
    tokens = 0
    for step in script:
        if type(step) is not list:
            tokens += TOKENS.get(step, 0)
        elif step[0] == "together":
            tokens += tokens_of(step[1])
    return tokens
