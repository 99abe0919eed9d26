import asyncio
import re
from functools import partial

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from consigne import NewTask, Role
from consigne.engine.auth.caller import Caller
from consigne.metrics import SCRAPER, Metrics
from consigne.models.db.database import Unavailable
from consigne.server import scrapers
from consigne.testing import TestEngine
from tests.support.client import until
from tests.support.processes import ROOT
from tests.support.world import World

MINT = """mutation($input: TokenCreateInput!) { tokenCreate(input: $input) { token userErrors { message } } }"""


def parsed(text):
    samples = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
    return {" ".join((s.name.removeprefix("consigne_"), *s.labels.values())): s.value for s in samples}


async def test_any_server_shows_the_queue_the_waits_and_the_abandoned_attempts_of_all_workers(db_url):
    world = World()
    async with TestEngine(world.app, db_url) as worker:
        await worker.submit("scripted", input=[["together", ["ask", "ask", "signal"]]])
        worker.crash_at(2)
        await worker.submit("scripted", input=["upsert"])
    async with TestEngine(world.app, db_url, work=False, clock=worker.clock) as server:
        metrics = Metrics(server, lambda: 0)
        await server.create_task(NewTask("scripted", "Go"))
        await server.advance(100)
        await server.create_task(NewTask("scripted", "Go"))
        text = (await metrics.text(SCRAPER)).decode()
    shown = parsed(text)
    assert (shown["queue_depth scripted"], shown["tasks scripted WAITING"], shown["agent_online scripted"]) == (2, 1, 0)
    assert 100 <= shown["queue_age_seconds scripted"] < shown["wait_age_seconds QUESTION"] < 1000
    assert (shown["waits QUESTION"], shown["waits SIGNAL"], shown["waits BUDGET"]) == (2, 1, 0)
    assert (shown["abandoned_attempts"], shown["database_up"]) == (1, 1)
    assert shown["commit_seconds_count"] >= 2
    documented = set(re.findall(r"`(consigne_\w+)", (ROOT / "docs/monitoring.md").read_text()))
    assert documented == set(re.findall(r"# TYPE (consigne_\w+)(?<!_created) ", text))


async def test_metrics_need_the_right_token_count_subscribers_and_outlast_the_database(serve, private_postgres):
    server = serve(db=private_postgres.create_database())
    async with server.client() as api:

        async def scrape(**token):
            secret = (await api.mutate(MINT, input=token))["token"]
            return await api.http.get("/metrics", headers={"Authorization": f"Bearer {secret}"})

        assert (await api.http.get("/metrics", headers={"Authorization": ""})).status_code == 401
        assert (await scrape(subject="ada", role="MEMBER")).status_code == 403
        assert (await scrape(subject="ada", role="VIEWER")).status_code == 403
        async with api.subscribe("subscription { waitsChanged { id } }") as results:
            await anext(results)
            scraped = await scrape(subject="metrics", role="VIEWER")
        assert parsed(scraped.text)["subscribers"] == 1
        as_scraper = {"Authorization": scraped.request.headers["Authorization"]}
        await asyncio.to_thread(private_postgres.stop)
        assert parsed((await api.http.get("/metrics")).raise_for_status().text)["database_up"] == 0
        # Once the server can no longer check the token, it opens nothing but this process's metrics.
        ask = partial(api.http.post, "/graphql", json={"query": "{ __typename }"}, headers=as_scraper)
        await until(ask, lambda response: response.status_code == 503)
        assert parsed((await api.http.get("/metrics", headers=as_scraper)).raise_for_status().text)["database_up"] == 0
        assert (await api.http.get("/healthz")).status_code == 503


@pytest.mark.parametrize("fate", ["kept", "revoked", "long unchecked", "never used", "refused"])
async def test_only_a_token_that_lately_read_the_metrics_is_trusted_during_an_outage(db_url, monkeypatch, fate):
    async def unavailable(token):
        raise Unavailable("The database is unavailable.")

    monkeypatch.setattr(scrapers, "TRUST_SECONDS", 0 if fate == "long unchecked" else 900)
    server = World().app.asgi(db_url, token="t" * 32, worker=False)
    async with server.running() as service, httpx.AsyncClient(transport=httpx.ASGITransport(server)) as http:
        admin = Caller(service.tokens, await service.tokens.authenticate("t" * 32))
        minted = await admin.mint("ada" if fate == "refused" else "metrics", Role.VIEWER)
        scrape = partial(http.get, "http://localhost/metrics", headers={"Authorization": f"Bearer {minted.token}"})
        if fate != "never used":
            assert (await scrape()).status_code == (403 if fate == "refused" else 200)
        if fate == "revoked":
            await admin.revoke(minted.id)
        monkeypatch.setattr(service.tokens, "authenticate", unavailable)
        assert (await scrape()).status_code == (200 if fate == "kept" else 503)


async def test_a_worker_stays_online_between_its_heartbeats(db_url):
    async with TestEngine(World().app, db_url) as engine:
        await engine.advance(1)
        await engine.submit("scripted")
        assert {online for _, online in await engine.agents()} == {True}
