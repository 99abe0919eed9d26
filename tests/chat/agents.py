"""Agents that chat without a model. Each answer shows what the agent was given."""

import asyncio

from consigne import App, Context, Effect, Outcome, Role, current_call

app = App()
broken = set()
"""The messages on which `fragile` fails."""


async def heard(ctx: Context, last=None) -> list:
    return [[turn.text, *turn.amendments, turn.state, turn.answer or turn.error] for turn in await ctx.history(last)]


@app.tool(effect=Effect.READ)
async def speak(text: str) -> str:
    for word in text.split():
        await current_call().stream(f"{word} ")
        await asyncio.sleep(0.002)
    return text


@app.tool()
async def pay(what: str) -> str:
    raise ConnectionError("No reply")


@app.agent()
async def echo(ctx: Context) -> Outcome:
    return Outcome.synthesis(f"re: {ctx.request}", data=await heard(ctx))


@app.agent(amendable=True)
async def asker(ctx: Context) -> Outcome:
    """Reads the history on both sides of a question."""
    before = await heard(ctx)
    answer = await ctx.ask("Shall I?", choices=["yes", "no"])
    return Outcome.synthesis(answer, data={"before": before, "after": await heard(ctx), "last": await heard(ctx, 1)})


@app.agent()
async def late_reader(ctx: Context) -> Outcome:
    await ctx.ask("Shall I?")
    return Outcome.synthesis("Read", data=await heard(ctx))


@app.agent()
async def fragile(ctx: Context) -> str:
    await ctx.history()
    await ctx.keep_transcript({"broken": ctx.request in broken})
    if ctx.request in broken:
        raise ValueError("It broke")
    return "Mended"


@app.agent()
async def librarian(ctx: Context) -> Outcome:
    """Answers with the content of every earlier file, and with every transcript."""
    turns = await ctx.history()
    files = [file for turn in turns for file in (*turn.files, *(turn.outcome.files if turn.outcome else ()))]
    await ctx.ask("Ready?")
    data = {
        "files": [(await file.read()).decode() for file in files],
        "transcripts": [turn.transcript for turn in await ctx.history()],
    }
    return Outcome.deliverable("Here", data=data, files=[await ctx.write_file("notes.txt", f"on {ctx.request}")])


@app.agent()
async def speaker(ctx: Context) -> str:
    await ctx.progress("Thinking")
    return await ctx.call(speak, ctx.request)


@app.agent()
async def boss(ctx: Context) -> Outcome:
    child = await ctx.delegate("late_reader", "Help")
    return Outcome.synthesis("Helped", data=(await child.outcome()).data)


@app.agent(callers=[Role.MEMBER, Role.REQUESTER])
async def careless(ctx: Context) -> str:
    try:
        return await ctx.call(pay, "account 4471")
    except Exception:
        return "Never mind"


@app.agent()
async def forkable(ctx: Context) -> Outcome:
    await ctx.history()
    await ctx.call(speak, ctx.request)
    await ctx.ask("Shall I?")
    return Outcome.synthesis("Read", data=await heard(ctx))
