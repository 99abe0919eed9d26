"""Agents for the tests of the command line. Their tools keep a ledger in the server's folder."""

import asyncio
from pathlib import Path

from pydantic import BaseModel

from consigne import Context, Effect, EffectUnknown, Outcome, current_call
from consigne.builtin import app

HOSTILE = "\x1b]0;owned\x07\x1b[2J[bold red]plain[/]\rover\x9b1m\u202e"


def note(ledger, line):
    with Path(ledger).open("a") as file:
        print(line, file=file)


@app.tool(effect=Effect.READ)
async def look_up(ledger: str) -> str:
    note(ledger, "look up")
    return "12 euros"


@app.tool()
async def reserve(ledger: str) -> str:
    note(ledger, "reserve")
    return "reservation 7"


@app.tool()
async def pay(ledger: str, hang: str) -> str:
    """The first time, it hangs "before" or "after" its effect, until its process is killed."""
    first = "hanging" not in Path(ledger).read_text()
    if not first or hang == "after":
        note(ledger, "pay")
    if first:
        note(ledger, "hanging")
        await asyncio.Event().wait()
    return "receipt from the tool"


@app.agent()
async def buyer(ctx: Context) -> Outcome:
    price = await ctx.call(look_up, ctx.request)
    reservation = await ctx.call(reserve, ctx.request)
    return Outcome.synthesis("Bought", data=[price, reservation, await ctx.call(pay, ctx.request, ctx.context)])


@app.tool()
async def send(ledger: str, words: str) -> str:
    note(ledger, words)
    if words == "Please pay":
        raise ConnectionResetError("The line dropped")
    return "sent"


@app.agent()
async def rewording(ctx: Context) -> str:
    try:
        return await ctx.call(send, ctx.request, "Please pay")
    except EffectUnknown:
        return await ctx.call(send, ctx.request, "Kindly pay")


@app.tool()
async def slow(ledger: str) -> str:
    """Returns once the ledger says so."""
    note(ledger, "started")
    while "go on" not in Path(ledger).read_text():
        await asyncio.sleep(0.02)
    return "returned"


@app.agent()
async def patient(ctx: Context) -> str:
    return await ctx.call(slow, ctx.request)


class Address(BaseModel):
    city: str


@app.agent()
async def interviewer(ctx: Context) -> Outcome:
    name = await ctx.ask("Your name?")
    colour = await ctx.ask("Which colour?", choices=["Red", "Green"])
    floor = await ctx.ask("Which floor?", choices=["2", "1"])
    age = await ctx.ask("Your age?", answer_type=int)
    address = await ctx.ask("Where?", answer_type=Address)
    reservation = await ctx.call(reserve, ctx.request)
    return Outcome.synthesis("Noted", data=[name, colour, floor, age, address.city, reservation])


@app.agent()
async def two_halves(ctx: Context) -> str:
    await ctx.progress("First half")
    answer = await ctx.ask("Go on?")
    await ctx.progress("Second half")
    return f"Heard {answer}"


@app.agent()
async def broken(ctx: Context) -> str:
    raise ValueError("The ledger does not balance")


@app.tool(effect=Effect.READ)
async def recite() -> None:
    await current_call().stream(HOSTILE)


@app.agent()
async def hostile(ctx: Context) -> Outcome:
    await ctx.progress(HOSTILE)
    await ctx.call(recite)
    await ctx.ask(HOSTILE, choices=[HOSTILE])
    return Outcome.deliverable(HOSTILE, data=HOSTILE, files=[await ctx.write_file("notes.txt", "from the agent")])
