"""Agents with types. `.ci/run` checks this file with strict mypy, for which an unneeded `type: ignore` is an error."""

import uuid
from collections.abc import AsyncIterator
from datetime import date
from decimal import Decimal
from typing import Any, assert_type

from pydantic import BaseModel

from consigne import App, Context, Effect, Outcome, current_call

app = App()
steps: list[str] = []


class Order(BaseModel):
    quantity: int


class Quote(BaseModel):
    price: Decimal
    until: date


@app.lifespan
async def resources() -> AsyncIterator[dict[str, Decimal]]:
    steps.append("opened")
    yield {"desk": Decimal("0.10")}
    steps.append("closed")


@app.tool(effect=Effect.READ)
def price_of(item: str) -> Decimal:
    prices: dict[str, Decimal] = current_call().resources
    return prices[item]


@app.agent()
async def quoter(ctx: "Context[Order]") -> "Outcome[Quote]":
    assert_type(ctx.input, Order)
    price = ctx.input.quantity * await ctx.call(price_of, "desk")
    return Outcome.deliverable("Quoted.", data=Quote(price=price, until=date(2030, 1, 31)))


@app.agent()
async def buyer(ctx: Context) -> Outcome:
    reference = assert_type(await ctx.remember("reference", uuid.uuid4, result_type=uuid.UUID), uuid.UUID)
    assert_type(await ctx.remember("name", lambda: "desks"), str)
    assert_type(await ctx.remember("as JSON", uuid.uuid4), Any)
    child = await ctx.delegate(quoter, "Quote", input=Order(quantity=3))
    quote = assert_type((await child.outcome()).data, Quote)
    await ctx.ask("Buy?")
    return Outcome.synthesis(reference.hex, data={"price": quote.price * 2, "month": quote.until.month})


async def mistakes(ctx: Context[Order]) -> Outcome[Quote]:
    print(ctx.input.amount)  # type: ignore[attr-defined]
    await ctx.delegate(quoter, "Quote", input="three")  # type: ignore[arg-type]
    assert_type((await (await ctx.delegate("quoter", "Quote", input={"quantity": 3})).outcome()).data, Any)
    return Outcome.deliverable("Quoted.", data=Order(quantity=1))  # type: ignore[arg-type]
