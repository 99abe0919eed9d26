"""Agents that, between them, put every kind of wait and result on the screen.

To look at them: `consigne serve tests.browser.agents:app`.
"""

import asyncio
from datetime import date, datetime
from decimal import Decimal
from typing import Any, Literal

from pydantic import BaseModel, Field, field_validator

from consigne import App, Context, Effect, EffectUnknown, FollowUp, Outcome, Rejected, current_call

app = App()

PRICES = {"Northwind": 18_400, "Atlas Office": 16_950, "Meridian": 21_200}


@app.transport(name="archive")
async def archive(file, to):
    return f"stored as {file.name}"


@app.transport(name="courier")
async def courier(file, to):
    raise TimeoutError("The courier did not answer")


@app.tool(effect=Effect.READ, source="catalogue")
async def look_up(supplier: str, seconds: float = 0) -> int:
    await asyncio.sleep(seconds)
    return PRICES.get(supplier, 0)


@app.tool(effect=Effect.READ, source=None)
async def write_out(text: str, pause: float = 0) -> str:
    for word in text.splitlines(keepends=True):
        await current_call().stream(word)
        await asyncio.sleep(pause)
    return text


@app.tool()
async def place_order(supplier: str, note: str = "") -> str:
    return "PO-2041"


@app.tool()
async def pay_invoice(invoice: str) -> str:
    raise TimeoutError("The bank did not answer")


@app.tool(effect=Effect.READ, retries=3)
async def exchange_rate() -> float:
    raise Rejected("Too many requests", retry_after=3600)


@app.agent()
async def quoter(ctx: Context) -> Outcome:
    """Gets one supplier's quote."""
    price = await ctx.call(look_up, ctx.request, (ctx.input or 0) * len(ctx.request) / 10)
    await ctx.progress(f"Quoted €{price:,} for 40 desks")
    await ctx.record_usage(tokens=4200, cost="0.063")
    return Outcome.synthesis(f"{ctx.request} quotes €{price:,}", data=price)


@app.agent(amendable=True)
async def buyer(ctx: Context) -> Outcome:
    """Compares suppliers, asks which to use, and places the order."""
    await ctx.set_plan(["Collect quotes", "Compare them", "Agree on a supplier", "Place the order"])
    collect, compare, agree, order = (step.key for step in (await ctx.plan()).steps[:4])
    await ctx.progress("Asking three suppliers for quotes")
    children = [
        await ctx.delegate("quoter", name, contribution=f"Quote from {name}", input=ctx.input) for name in PRICES
    ]
    await asyncio.gather(*(child.outcome() for child in children))
    await ctx.mark_step(collect, "DONE")
    async with ctx.phase("compare", tokens=20_000):
        await ctx.call(write_out, "Atlas Office is cheapest, but ships in six weeks.\nNorthwind can ship in two.")
        await ctx.record_usage(tokens=18_600, cost="0.279")
    quotes = await ctx.write_file("quotes.csv", "\n".join(f"{name},{price}" for name, price in PRICES.items()))
    await ctx.mark_step(compare, "DONE")
    await ctx.mark_step(agree, "ACTIVE")
    choice = await ctx.ask(
        "Atlas Office saves €1,450; Northwind is a month faster. Who gets the order?", choices=list(PRICES)
    )
    await ctx.mark_step(agree, "DONE")
    number = await ctx.call(place_order, choice)
    await ctx.mark_step(order, "DONE")
    receipt = await ctx.write_file("order.txt", f"{number}\n{ctx.brief}", derived_from=[quotes])
    follow_up = FollowUp("Get a quote for matching chairs", agent="quoter")
    return Outcome.deliverable(f"Ordered from {choice} as {number}.", files=[receipt], follow_ups=[follow_up])


class Trip(BaseModel):
    city: str
    nights: int = Field(ge=1, description="At least one.")
    cabin: Literal["economy", "business"] = "economy"
    refundable: bool = False


@app.agent(input_type=Trip)
async def traveller(ctx: Context) -> Outcome:
    """Books a trip, once its details are confirmed."""
    trip = await ctx.ask(f"{ctx.input.city} is full. Where else?", answer_type=Trip)
    return Outcome.prepared_decision(f"{trip.nights} nights in {trip.city}", data=trip.model_dump())


class Guest(BaseModel):
    name: str
    age: int | None = Field(None, gt=0)
    escort: "Guest | None" = None


class Card(BaseModel):
    method: Literal["card"]
    last_digits: str


class Transfer(BaseModel):
    method: Literal["transfer"]
    iban: str


class Booking(BaseModel):
    day: date
    arrival: datetime
    deposit: Decimal
    voucher: str | None
    guests: list[Guest]
    payment: Card | Transfer
    extras: dict[str, int] = {}

    @field_validator("day")
    @classmethod
    def open_that_day(cls, day):
        if day.weekday() == 0:
            raise ValueError("We are closed on Mondays")
        return day


@app.agent()
async def host(ctx: Context) -> Outcome:
    """Asks for a value that has every kind of field, then waits for a typed signal."""
    booking = await ctx.ask("What shall I book?", answer_type=Booking)
    guest = await ctx.wait_for_signal("arrived", payload_type=Guest)
    return Outcome.synthesis(f"{guest.name} has arrived", data=booking.model_dump(mode="json"))


@app.agent(amendable=True)
async def asker(ctx: Context) -> str:
    return await ctx.ask("Which name goes on the door?")


@app.agent()
async def payer(ctx: Context) -> str:
    return f"Paid: {await ctx.call(pay_invoice, 'INV-1187')}"


@app.agent()
async def spender(ctx: Context) -> str:
    await ctx.record_usage(tokens=900)
    async with ctx.phase("write the report", tokens=5000):
        await ctx.record_usage(tokens=3000)
        await ctx.ask("Is the draft good?")
    return "Written"


@app.agent()
async def waiter(ctx: Context) -> str:
    await asyncio.gather(ctx.sleep(7200), ctx.wait_for_signal("signed"), ctx.call(exchange_rate))
    return "Done"


@app.agent()
async def manager(ctx: Context) -> Outcome:
    child = await ctx.delegate("buyer", ctx.request, contribution="Buy the desks")
    return Outcome.synthesis((await child.outcome()).summary)


failed_once = set()


@app.tool(effect=Effect.READ, retries=0)
async def read_ledger(task_id: str) -> int:
    if task_id not in failed_once:
        failed_once.add(task_id)
        raise Rejected("The ledger is locked for the month's close")
    return 312


@app.agent()
async def reconciler(ctx: Context) -> str:
    entries = await ctx.call(read_ledger, ctx.task_id)
    await ctx.progress(f"Found {entries} entries")
    return f"Reconciled {entries} entries"


@app.tool(effect=Effect.READ, retries=1)
async def draft(task_id: str) -> None:
    if task_id not in failed_once:
        failed_once.add(task_id)
        await current_call().stream("A false start")
        raise Rejected("The model is overloaded", retry_after=0.2)
    for word in ("The ", "final ", "text"):
        await current_call().stream(word)
        await asyncio.sleep(0.1)


@app.agent()
async def drafter(ctx: Context) -> str:
    await ctx.ask("Ready?", choices=["Ready"])
    await ctx.call(draft, ctx.task_id)
    return "Drafted"


@app.agent()
async def crawler(ctx: Context) -> str:
    """Stays busy for ten minutes."""
    await ctx.progress("Read 140 of 400 pages", fraction=0.35)
    await ctx.call(write_out, "Three competitors changed their prices this week.\n", 590)
    return "Read"


@app.agent()
async def counter(ctx: Context) -> str:
    """Sends three rounds of twenty messages, with a question after each."""
    for number in range(1, 61):
        await ctx.progress(f"Message {number}")
        await ctx.call(look_up, str(number), 0.03)
        if number % 20 == 0:
            await ctx.ask(f"Go on after {number}?")
    return "Counted"


@app.agent()
async def crowd(ctx: Context) -> str:
    """Its request is a number of messages and a number of children."""
    messages, children = map(int, ctx.request.split())
    handles = [await ctx.delegate("quoter", f"Supplier {n}", contribution=f"Quote {n}") for n in range(children)]
    await asyncio.gather(*(handle.outcome() for handle in handles))
    for number in range(1, messages + 1):
        await ctx.progress(f"Message {number}")
    await ctx.ask("Is that all?")
    return "That is all"


@app.agent(amendable=True)
async def echo(ctx: Context) -> Outcome:
    """Repeats its request everywhere that an agent can put text."""
    text = ctx.request
    await ctx.set_plan([text], reason=text)
    await ctx.progress(text)
    await ctx.call(write_out, text)
    await (await ctx.delegate("quoter", text, contribution=text)).outcome()
    await ctx.ask(text, choices=[text, "No"])
    file = await ctx.write_file("<img src=x onerror=alert(1)>.html", text)
    return Outcome.deliverable(text, data={text: text}, files=[file], follow_ups=[FollowUp(text)])


@app.agent()
async def pair(ctx: Context) -> str:
    """Asks two questions that look alike, at once."""
    return " ".join(await asyncio.gather(*(ctx.ask(f"Pay invoice {n}?", choices=["Yes", "No"]) for n in (1, 2))))


@app.tool()
async def refund(order: str, reason: str) -> str:
    if reason == "Broken":
        raise TimeoutError("The bank did not answer")
    return "R-1" if reason == "Late" else "R-2"


@app.agent()
async def rewording(ctx: Context) -> str:
    """Tries a refund again in other words, after a question if its request says so."""
    try:
        return await ctx.call(refund, "A-17", "Broken")
    except EffectUnknown:
        if ctx.request == "Give up":
            return "Gave up"
        if ctx.request == "Ask first":
            await ctx.ask("Try again?")
        return await ctx.call(refund, "A-17", "Arrived broken")


@app.agent()
async def compensator(ctx: Context) -> str:
    """Refunds when a step fails. After a retry the step works, so the run no longer reaches that refund."""
    try:
        await ctx.call(read_ledger, ctx.task_id)
    except Rejected:
        await ctx.call(refund, "A-17", "Late")
        raise
    return "Skipped" if ctx.request == "Skip it" else await ctx.call(refund, "A-17", "Delivered late")


class Receipt(BaseModel):
    number: str

    @field_validator("number")
    @classmethod
    def starts_with_r(cls, number):
        if not number.startswith("R"):
            raise ValueError("A receipt's number starts with R")
        return number


@app.tool()
async def pay_rent() -> Receipt:
    raise TimeoutError("The bank did not answer")


@app.agent()
async def tenant(ctx: Context) -> str:
    return (await ctx.call(pay_rent)).number


@app.agent()
async def reciter(ctx: Context) -> str:
    """Streams the request back line by line, and pauses for as many seconds as its input says."""
    return await ctx.call(write_out, ctx.request, ctx.input or 0)


@app.tool()
async def post_letter(
    to: str, body: str, subject: str, font: Literal["auto"] | str, margin: float | str, stamp: Any = "first class"
) -> list:
    return [to, body, subject, font, margin, stamp]


@app.agent()
async def correspondent(ctx: Context) -> Outcome:
    """Makes a call whose arguments, apart from the first, are easy for a form to alter."""
    return Outcome.synthesis("Posted", data=await ctx.call(post_letter, **ctx.input))


@app.tool(approval=True)
async def close_account(number: int) -> None:
    pass


@app.agent()
async def closer(ctx: Context) -> str:
    """Asks for approval to close the account whose number is its request."""
    await ctx.call(close_account, int(ctx.request))
    return "Closed"
