"""Consigne mounted in a FastAPI app that has Tortoise models of its own.

    uvicorn --app-dir examples fastapi_shop:api

`POST /orders` starts a task. The console and the GraphQL API are under /agents/.
"""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI, HTTPException
from pydantic import BaseModel
from tortoise import Model, fields
from tortoise.contrib.fastapi import RegisterTortoise

from consigne import App, Context, Effect, NewTask


class Order(Model):
    id = fields.IntField(primary_key=True)
    item = fields.TextField()
    status = fields.TextField(default="new")


class NewOrder(BaseModel):
    item: str


app = App()


@app.tool(effect=Effect.IDEMPOTENT, source="orders")
async def set_status(order_id: int, status: str) -> None:
    await Order.filter(id=order_id).update(status=status)


@app.agent(input_type=int)
async def fulfil(ctx: Context) -> str:
    """Asks whether to ship an order, and records the answer."""
    status = await ctx.ask(ctx.request, choices=["ship", "refuse"])
    await ctx.call(set_status, order_id=ctx.input, status=status)
    return f"Order {ctx.input}: {status}"


agents = app.asgi()


@asynccontextmanager
async def lifespan(api: FastAPI) -> AsyncIterator[None]:
    shop = RegisterTortoise(
        api, db_url=os.environ.get("SHOP_DB", "sqlite://shop.db"), modules={"shop": [__name__]}, generate_schemas=True
    )
    async with shop, agents.lifespan():  # In this order, the shop's database is open for as long as tools run.
        yield


api = FastAPI(lifespan=lifespan)
api.mount("/agents", agents)


@api.post("/orders")
async def place_order(new: NewOrder) -> dict[str, int | str]:
    order = await Order.create(item=new.item)
    review = NewTask("fulfil", f"Ship {order.item}?", input=order.id, idempotency_key=f"order:{order.id}")
    task = await agents.service.engine.create_task(review)
    return {"id": order.id, "task": task.id}


@api.get("/orders/{id}")
async def order_status(id: int) -> dict[str, str]:
    if (order := await Order.get_or_none(id=id)) is None:
        raise HTTPException(404, "There is no such order.")
    return {"item": order.item, "status": order.status}
