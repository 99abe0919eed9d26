"""The agent whose tasks the stored databases hold. A change to what it asks of `ctx` would take them off their path."""

import asyncio

from consigne import App, Effect, Outcome, Rejected

app = App()
effects = []
stalling = set()
"""The requests whose first effect never returns, or for "retry" and "fail", whose look-up is refused."""


@app.tool()
async def act(name: str, moment: str) -> str:
    effects.append((name, moment))
    if name in stalling and name == "verification":
        raise ConnectionError("The reply was lost.")
    if name in stalling and name in ("running", "stopping", "replaced"):
        await asyncio.Future()
    return f"{name} {moment}"


@app.tool(effect=Effect.READ)
async def look(name: str) -> dict[str, int]:
    if name in stalling and name in ("retry", "fail"):
        raise Rejected("Not now.", retry_after=3600 if name == "retry" else None)
    return {"z": 1, "a": 2**70}


@app.transport()
async def post(file, to):
    effects.append(((await file.read()).decode(), "sent"))


@app.agent(amendable=True)
async def sample(ctx):
    name = ctx.request
    await ctx.set_plan(["Act", "Wait", "Act again"])
    await ctx.progress("Starting \0 é 🙂")
    assert await ctx.call(act, name, "before") == f"{name} before"
    assert list((await ctx.call(look, name)).items()) == [("z", 1), ("a", 2**70)]
    file = await ctx.write_file("name.txt", name)
    if name in ("question", "asking child", "paused", "cancelled"):
        await ctx.ask("Go on?", ["yes", "no"])
    elif name == "colleague":
        await (await ctx.delegate("sample", "asking child")).outcome()
    elif name == "deadline":
        await ctx.sleep(3600)
    elif name == "signal":
        await ctx.wait_for_signal("go")
    async with ctx.phase("End", tokens=10):
        await ctx.record_usage(tokens=7, cost="0.000000001")
        await ctx.call(act, name, "after")
    return Outcome.deliverable(name, files=[file])
