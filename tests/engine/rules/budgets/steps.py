"""An agent that takes the steps given as its input, and a view of its budget."""

import asyncio

from consigne import Effect, Limits, NewTask, Outcome, current_call
from consigne.engine.rules.budgets import remaining
from consigne.models import Goal, Tree, ids
from tests.support.client import until


def declare(world):
    app = world.app

    async def work(name: str, usage: dict, hold: bool) -> None:
        await current_call().record_usage(**usage)
        world.done.append(name)
        if hold:
            await world.gates[name].wait()
        if name == "mishap":
            raise OSError("the line went dead")

    world.tools = {
        "read": app.tool("read", effect=Effect.READ, retries=0)(work),
        "act": app.tool("act")(work),
    }

    async def take(ctx, steps):
        for verb, *rest in steps:
            if verb == "phase":
                async with ctx.phase(rest[0], **rest[1]):
                    await take(ctx, rest[2])
            elif verb == "both":
                await asyncio.gather(*(take(ctx, branch) for branch in rest))
            elif verb == "child":
                await (await ctx.delegate("scripted", rest[0], input=[rest[1]])).outcome()
            elif verb == "use":
                await ctx.record_usage(**rest[0])
            elif verb == "ask":
                await ctx.ask(rest[0])
            else:
                await ctx.call(world.tools[verb], *rest)

    async def scripted(ctx):
        await take(ctx, ctx.input[-1 if ctx.amendments else 0])
        return Outcome.synthesis("Done")

    app.agent(amendable=True)(scripted)
    app.agent("opaque", resumable=False)(scripted)


def phase(name, *steps, **reservation):
    return ["phase", name, reservation, steps]


def read(name, *, hold=False, **usage):
    return ["read", name, usage, hold]


def act(name, *, hold=False, **usage):
    return ["act", name, usage, hold]


def use(**usage):
    return ["use", usage]


def child(*steps, name="child"):
    return ["child", name, steps]


def ask(question="Go on?"):
    return ["ask", question]


def both(*branches):
    return ["both", *branches]


async def start(engine, *steps, amended=None, agent="scripted", **limits):
    """A task that is under way. `amended` are the steps that it takes once amended."""
    return await engine.create_task(NewTask(agent, "Go", input=[steps, amended or steps], limits=Limits(**limits)))


async def run(engine, *steps, **options):
    task = await start(engine, *steps, **options)
    await engine.settle()
    return await engine.get(task.id)


async def account(engine, subject):
    return await engine.db.get(*((Goal, subject.id) if isinstance(subject, Goal) else (Tree, ids.tree_of(subject.id))))


async def tokens(engine, subject):
    """Recorded, reserved and remaining."""
    row = await account(engine, subject)
    return row.recorded.tokens, row.reserved.tokens, remaining(row).tokens


async def tokens_become(engine, subject, *expected):
    await until(lambda: tokens(engine, subject), lambda seen: seen == expected, timeout=10)


async def kinds(engine, task):
    return [wait.kind for wait in await engine.waits(task.id)]


async def state(engine, task):
    await engine.settle()
    return (await engine.get(task.id)).state
