"""Agents to amend and replace, which take the steps that their request lists."""

import asyncio

from consigne import Effect, Outcome, current_call
from consigne.engine.auth.viewer import ADMIN
from tests.support.refusals import refused


def declare(world):
    app = world.app

    @app.tool()
    async def act(what: str) -> str:
        world.done.append(what)
        return what

    @app.tool(effect=Effect.READ)
    async def look(what: str) -> str:
        world.done.append(f"look {what}")
        return what

    @app.tool()
    async def mishap() -> str:
        raise OSError("the line went dead")

    @app.tool()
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

    tools = {"mishap": mishap, "linger": linger, "thread": app.tool("thread")(block)}
    tools["reading-thread"] = app.tool("reading-thread", effect=Effect.READ)(block)
    world.tools["act"] = act

    async def perform(ctx):
        """Takes the steps that the request lists, such as `act:pay ask`."""
        for verb, _, word in (step.partition(":") for step in ctx.request.split()):
            if verb in tools:
                await ctx.call(tools[verb])
            elif verb in ("act", "look"):
                await ctx.call(act if verb == "act" else look, word)
            elif verb == "ask":
                await ctx.ask("Go on?", addressee=word or None)
            elif verb == "signal":
                await ctx.wait_for_signal("go")
            elif verb == "child":
                await (await ctx.delegate("supple", word)).outcome()
            elif verb == "write":
                await ctx.write_file(word, f"Text of {word}")
            elif verb == "spend":
                await ctx.record_usage(tokens=int(word))
            elif verb == "fail":
                raise ValueError("no good")
        return Outcome.synthesis(ctx.brief)

    app.agent("supple", amendable=True)(perform)
    app.agent("rigid")(perform)
    app.agent("opaque", amendable=True, resumable=False)(perform)


async def action(engine, task, kind, viewer=ADMIN):
    """The refusal that `Task.actions` foretells, or None."""
    (actions,) = await engine.actions([task], viewer=viewer)
    return next(each.refusal for each in actions if each.kind == kind)


async def foretold(engine, task, kind, operation, code, viewer=ADMIN):
    """The operation's refusal, which must change nothing and be the one that `Task.actions` gave beforehand."""
    told = await action(engine, task, kind, viewer)
    refusal = await refused(engine, operation, code)
    assert vars(told) == vars(refusal)
    return refusal
