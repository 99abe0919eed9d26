"""Agents for the tests of the Python and TypeScript clients."""

import asyncio
from collections import Counter
from decimal import Decimal
from pathlib import Path

from pydantic import BaseModel, Field

from consigne import App, Context, Effect, FollowUp, Outcome, Rejected, Role, current_call

app = App()
runs = Counter()
"""For the tests that serve this app in their own process."""


class Order(BaseModel):
    unit_price: Decimal = Field(alias="unitPrice")
    quantity: int


class Quote(BaseModel):
    total: Decimal


@app.agent(input_type=Order)
async def quoter(ctx: Context) -> Outcome:
    await ctx.progress("Adding up")
    total = ctx.input.unit_price * ctx.input.quantity
    return Outcome.synthesis(f"It costs {total}.", data=Quote(total=total), follow_ups=[FollowUp("Order it", "echo")])


class Scan(BaseModel):
    content: bytes


@app.agent()
async def scanner(ctx: Context[Scan]) -> str:
    return repr(ctx.input.content)


@app.agent()
async def echo(ctx: Context) -> str:
    return ctx.request


@app.agent()
async def copier(ctx: Context) -> Outcome:
    copies = [await ctx.write_file(f"copy of {file.name}", await file.read()) for file in ctx.inputs]
    return Outcome.deliverable("Copied", files=copies)


@app.agent(amendable=True)
async def asker(ctx: Context) -> str:
    await ctx.progress("Before the question")
    answer = await ctx.ask("Which colour?", choices=["Red", "Green"])
    await ctx.progress("After the question")
    return f"It is {answer}."


@app.agent()
async def manager(ctx: Context) -> str:
    return (await (await ctx.delegate("asker", "Ask", contribution="A colour")).outcome()).summary


@app.agent()
async def listener(ctx: Context) -> str:
    heard = []
    while (word := await ctx.wait_for_signal("word")) != "end":
        heard.append(word)
    return " ".join(heard)


@app.agent()
async def chatterbox(ctx: Context) -> str:
    await ctx.wait_for_signal("go")
    for number in range(60):
        await ctx.progress(f"{number} {'x' * 3000}")
        await ctx.remember("turn", lambda: None)
    return "Done"


@app.tool(effect=Effect.READ, retries=0)
async def count_and_fail(name: str) -> None:
    runs[name] += 1
    raise Rejected("The ledger is locked")


@app.agent()
async def failing(ctx: Context) -> None:
    await ctx.call(count_and_fail, ctx.request)


@app.tool()
async def pay_without_reply(name: str) -> str:
    runs[name] += 1
    raise TimeoutError("The bank did not answer")


@app.agent()
async def payer(ctx: Context) -> str:
    return await ctx.call(pay_without_reply, ctx.request)


@app.tool()
async def book(ledger: str) -> str:
    with Path(ledger).open("a") as file:
        print("booked", file=file)
    return "booking 7"


@app.agent()
async def booker(ctx: Context) -> str:
    await ctx.progress("Waiting for the go-ahead")
    await ctx.wait_for_signal("go")
    return await ctx.call(book, ctx.request)


@app.tool(effect=Effect.READ)
async def dictate(script: str) -> str:
    """Streams the words of a file as they are added to it, up to the word "end"."""
    said = []
    while "end" not in said:
        for word in Path(script).read_text().split()[len(said) :]:
            await current_call().stream(f"{word} ")
            said.append(word)
        await asyncio.sleep(0.02)
    return " ".join(said)


@app.agent(callers=[Role.REQUESTER])
async def assistant(ctx: Context) -> str:
    """Dictates the file that the message names, in the server's folder, or else asks a question."""
    if ctx.request.endswith(".txt"):
        return await ctx.call(dictate, ctx.request)
    attached = [(await file.read()).decode() for file in ctx.inputs]
    return " ".join([f"It is {await ctx.ask('Which colour?', choices=['Red', 'Green'])}.", *attached])


@app.transport()
async def nowhere(file, to) -> str:
    runs[file.name] += 1
    raise Rejected("There is no such place")
