"""An approval, a fork, an upgrade or a bulk action whose reply is lost acts once, and reports what it did."""

from collections import Counter
from datetime import timedelta

import pytest
from websockets import Headers, InvalidStatus, Response

from consigne import App, Client, Context, NewTask
from consigne.engine.storage.receipts import KeyedRequest, at_most_once
from consigne.models import IdempotencyKey
from consigne.testing import TestEngine
from tests.client.conftest import LossyProxy, serving
from tests.support.processes import TOKEN

runs = Counter()


def shop(*versions):
    app = App()

    @app.tool(approval=True)
    async def refund() -> str:
        runs["refund"] += 1
        return "refunded"

    @app.agent()
    async def desk(ctx: Context) -> str:
        return await ctx.call(refund)

    async def order(ctx: Context) -> str:
        return await ctx.ask("Which address?")

    for version in versions:
        app.agent(version=version)(order)
    return app


async def test_each_acts_once_and_the_counts_of_a_bulk_action_are_whole(db_url):
    runs.clear()
    async with serving(db_url, shop("1")) as url, Client(url, TOKEN) as client:
        orders = [await client.submit("order", f"Lamp {number}", labels=["lamps"]) for number in range(4)]
        for order in orders:
            await order.next_wait()

    async with serving(db_url, shop("1", "2")) as url, LossyProxy(url) as proxy, Client(proxy.url, TOKEN) as client:

        async def with_lost_reply(call):
            proxy.lose_reply(b'"userErrors"')
            result = await call
            assert proxy.struck
            return result

        async def counts(action, **filter):
            result = await with_lost_reply(client.apply_to_tasks(action, **filter))
            return result.matched, result.applied, sum(refusal.count for refusal in result.refusals)

        desk = await client.submit("desk", "Refund me")
        await with_lost_reply(client.decide_approval((await desk.next_wait()).id, True))
        assert (await desk.result()).outcome.summary == "refunded"

        calls = await client.query("query ($id: ID!) { task(id: $id) { calls { nodes { id } } } }", id=desk.id)
        fork = await with_lost_reply(client.fork_task(desk.id, calls["task"]["calls"]["nodes"][0]["id"]))
        assert (await fork.result()).outcome.summary == "refunded"
        assert (len([task async for task in client.tasks(agent="desk")]), runs) == (2, {"refund": 1})

        assert (await with_lost_reply(client.upgrade_task(orders[0].id))).version == "2"
        assert await counts("upgrade", agent="order", version="1") == (3, 3, 0)
        await client.cancel_task(orders[0].id)
        await client.finished(orders[0].id)
        assert await counts("cancel", labels=["lamps"]) == (4, 3, 1)
        for order in orders:
            await client.finished(order.id)
        assert await counts("delete", labels=["lamps"]) == (4, 4, 0)


@pytest.mark.parametrize(("retention_days", "last_day"), [(30, 29), (1, 6)])
async def test_retention_erases_the_key_of_a_change_but_not_of_a_creation(db_url, retention_days, last_day):
    async with TestEngine(shop("1"), db_url, retention_days=retention_days) as engine:
        task = await engine.create_task(NewTask("order", "A lamp", idempotency_key="order"))
        with at_most_once(KeyedRequest("admin", "taskPause", "pause", "digest")):
            await engine.pause_task(task.id)

        async def keys_after(days):
            await engine.advance(timedelta(days=days))
            await engine.running.retention.erase_expired()
            return [key.received_at is None for key in await engine.db.select(IdempotencyKey)]

        assert sorted(await keys_after(last_day)) == [False, True]
        assert await keys_after(2) == [True]


async def test_mutations_go_by_http_where_a_proxy_takes_no_websocket(url, monkeypatch):
    handshakes = []

    async def refuse(*arguments, **options):
        handshakes.append(arguments)
        raise InvalidStatus(Response(400, "Bad Request", Headers()))

    monkeypatch.setattr("consigne.client.connection.connect", refuse)
    async with Client(url, TOKEN) as client:
        for request in ("One", "Two"):
            assert (await (await client.submit("echo", request)).get()).title == request
    assert len(handshakes) == 1
