"""A shop's refund desk, with the shop's own sign-in. A refund above 100 EUR needs a lead, who may change the amount.

    pip install fastapi
    uvicorn --app-dir examples refund_desk:api

Open http://127.0.0.1:8000/ and sign in as the customer ada, or as the lead lena, with the password `demo`.
"""

import os
import secrets
from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Annotated
from urllib.parse import parse_qsl

from fastapi import FastAPI, HTTPException, Request
from fastapi.responses import HTMLResponse, RedirectResponse
from pydantic import BaseModel, Field

from consigne import App, Context, Declined, Effect, Limits, Rejected, Role, Viewer, current_call

LEADS = "group:leads"
Euros = Annotated[Decimal, Field(gt=0, decimal_places=2)]


class Order(BaseModel):
    customer: str
    total: Euros
    fraud_score: float


class Claim(BaseModel):
    order_id: str
    amount: Euros


# These stand in for the shop's database and its payment provider.
USERS = {
    "ada": Viewer("ada", Role.REQUESTER),
    "bob": Viewer("bob", Role.REQUESTER),
    "lena": Viewer("lena", Role.MEMBER, groups=["leads"]),
}
PASSWORD = os.environ.get("DESK_PASSWORD", "demo")
SESSIONS: dict[str, Viewer] = {}
ORDERS = {
    "A-1": Order(customer="ada", total=Decimal(40), fraud_score=0.02),
    "A-2": Order(customer="ada", total=Decimal(250), fraud_score=0.11),
    "A-3": Order(customer="ada", total=Decimal(60), fraud_score=0.93),
    "L-1": Order(customer="lena", total=Decimal(500), fraud_score=0.01),
}
PAYMENTS: list[tuple[str, Decimal]] = []


async def pay(order_id: str, amount: Decimal) -> str:
    PAYMENTS.append((order_id, amount))
    return f"payment-{len(PAYMENTS)}"


app = App()


@app.authenticate
async def signed_in(headers: Mapping[str, str], cookies: Mapping[str, str]) -> Viewer | None:
    return SESSIONS.get(cookies.get("desk_session", ""))


def own_order(order_id: str) -> Order:
    """The order's id comes from the customer, but the task's owner comes from the sign-in."""
    order = ORDERS.get(order_id)
    if order is None or order.customer != current_call().owner:
        raise Rejected(f"You have no order {order_id}.")
    return order


@app.tool(effect=Effect.READ)
async def look_up(order_id: str) -> Order:
    return own_order(order_id)


@app.tool(approval=lambda order_id, amount: amount > 100 and LEADS, key=lambda order_id, amount: order_id)
async def refund(order_id: str, amount: Euros) -> str:
    left = own_order(order_id).total - sum(paid for id, paid in PAYMENTS if id == order_id)
    if amount > left:
        raise Rejected(f"At most {left} EUR of this order can be refunded.")
    return await pay(order_id, amount)


@app.agent(input_type=Claim, callers=[Role.REQUESTER, Role.MEMBER], reviewers=LEADS, limits=Limits(cost="0.50"))
async def refunds(ctx: Context) -> str:
    """Refunds one of your orders."""
    claim: Claim = ctx.input
    try:
        order = await ctx.call(look_up, claim.order_id)
        if order.fraud_score > 0.8:
            question = f"The fraud score of {claim.order_id} is {order.fraud_score}. Refund it anyway?"
            if await ctx.ask(question, choices=["yes", "no"], addressee=LEADS) == "no":
                return "We cannot refund this order."
        await ctx.call(refund, claim.order_id, claim.amount)
    except Declined:  # Its message is the lead's note, which is not meant for the customer.
        return "We cannot refund this order."
    except Rejected as rejection:
        return str(rejection)
    amount = ctx.changed_calls[-1].arguments["amount"] if ctx.changed_calls else claim.amount
    return f"We refunded {amount} EUR."


agents = app.asgi()
api = FastAPI(lifespan=agents.lifespan)
api.mount("/agents", agents)


@api.get("/", response_class=HTMLResponse)
async def sign_in_page() -> str:
    return """<!doctype html><title>Refund desk</title><form method="post" action="/sign-in">
    <label>Name <input name="name"></label> <label>Password <input name="password" type="password"></label>
    <button>Sign in</button></form>"""


@api.post("/sign-in")
async def sign_in(request: Request) -> RedirectResponse:
    form = dict(parse_qsl((await request.body()).decode(errors="replace")))
    user = USERS.get(form.get("name", ""))
    if not secrets.compare_digest(form.get("password", "").encode(), PASSWORD.encode()) or user is None:
        raise HTTPException(401, "The name or the password is wrong.")
    session = secrets.token_urlsafe()
    SESSIONS[session] = replace(user, expires_at=datetime.now(UTC) + timedelta(hours=8))
    response = RedirectResponse("/agents/", status_code=303)
    response.set_cookie("desk_session", session, httponly=True)
    return response


@api.post("/sign-out", status_code=204)
async def sign_out(request: Request) -> None:
    SESSIONS.pop(request.cookies.get("desk_session", ""), None)
