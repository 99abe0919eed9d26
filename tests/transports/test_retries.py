"""Deliveries that wait: for a later try, or for a worker that has their transport."""

from datetime import timedelta

import pytest

from consigne import Rejected
from consigne.testing import TestEngine
from consigne.transports.webhooks import webhook
from tests.resolvers.graph_world import admin_on
from tests.support.processes import run_consigne
from tests.transports.agents import delivery, new_app, send
from tests.transports.test_webhook import SECRET

AN_HOUR_ON = {"Retry-After": "Thu, 31 Jan 2030 10:00:00 GMT", "Date": "Thu, 31 Jan 2030 09:00:00 GMT"}


async def shown(engine, task):
    found = await (await admin_on(engine)).task(
        task.id, "workingSet { nodes { deliveries { state error nextTryAt } } }"
    )
    return found["workingSet"]["nodes"][0]["deliveries"][0]


@pytest.mark.parametrize(
    ("status", "headers", "idempotent"),
    [(503, {"Retry-After": "3600"}, False), (429, AN_HOUR_ON, False), (502, AN_HOUR_ON, True)],
)
async def test_a_webhook_waits_as_asked_across_a_crash_and_repeats_the_same_message(
    app, db_url, receiver, ca_file, status, headers, idempotent
):
    app.add_transport(webhook(receiver.url, SECRET, ca_file=ca_file, idempotent=idempotent))
    receiver.replies, receiver.headers = [status], headers
    async with TestEngine(app, db_url) as engine:
        task = await send(engine, "webhook")
        waiting = await shown(engine, task)
        assert waiting["state"] == "PENDING" and f"HTTP {status}" in waiting["error"] and waiting["nextTryAt"]
        await engine.crash()
        await engine.advance(3400)
        assert len(receiver.requests) == 1
        await engine.advance(200)
        assert await shown(engine, task) == {"state": "SENT", "error": None, "nextTryAt": None}
    assert len(receiver.requests) == 2
    assert len({(headers["webhook-id"], body) for headers, body in receiver.requests}) == 1


async def test_a_refusal_after_a_try_in_doubt_is_left_to_a_person(app, receiver, ca_file):
    app.add_transport(webhook(receiver.url, SECRET, ca_file=ca_file, idempotent=True))
    receiver.replies = ["drop", 429, 500, 500, 400]
    async with TestEngine(app) as engine:
        task = await send(engine, "webhook")
        assert ((await delivery(engine, task)).state, len(receiver.requests)) == ("PENDING", 4)
        await engine.advance(200)
        assert (await delivery(engine, task)).state == "UNKNOWN"
        assert [wait.kind for wait in await engine.waits(task.id)] == ["VERIFICATION"]


@pytest.mark.parametrize("stage", ["on_recipient", "on_data"])
async def test_a_greylisted_message_is_sent_later(app, mail, mail_settings, tls, stage):
    mail.start(tls_context=tls)
    setattr(mail, stage, "451 4.7.1 Greylisted")
    async with TestEngine(app, **mail_settings) as engine:
        task = await send(engine, "email", "bo@example.com")
        assert "Greylisted" in (await shown(engine, task))["error"]
        setattr(mail, stage, "250 OK")
        await engine.advance(30)
        assert (await delivery(engine, task)).state == "PENDING"
        await engine.advance(31)
        assert (await delivery(engine, task)).state == "SENT"
    assert len({message["Message-ID"] for message in mail.received}) == 1


async def test_a_file_over_the_mail_servers_limit_fails_at_once(app, mail, mail_settings, tls):
    mail.start(tls_context=tls, data_size_limit=1000)
    async with TestEngine(app, **mail_settings) as engine:
        ended = await delivery(engine, await send(engine, "email", "bo@example.com", content=bytes(900)))
    assert ended.state == "FAILED" and "limit of 1,000 bytes" in ended.error
    assert not mail.envelopes


@pytest.mark.parametrize(("retries", "tries"), [(None, 15), (1, 2), (0, 1)])
async def test_the_retries_run_out_and_a_new_request_has_its_own(app, retries, tries):
    made = []

    @app.transport(retries=retries)
    async def busy(file, to):
        made.append(file.id)
        raise Rejected("Busy.", retry_after=timedelta(seconds=1))

    async with TestEngine(app) as engine:
        task = await send(engine, "busy")
        for requests in 1, 2:
            while (ended := await delivery(engine, task)).state == "PENDING":
                await engine.advance(timedelta(hours=15))
            assert (ended.state, ended.error, len(made)) == ("FAILED", "Busy.", requests * tries)
            await engine.deliver_file(ended.file_id)


async def test_a_delivery_whose_transport_no_worker_has_says_so_until_one_has_it(app, db_url):
    @app.transport()
    async def pigeon(file, to):
        return "Flown"

    async with TestEngine(app, db_url):
        pass
    async with TestEngine(new_app(), db_url) as engine:
        await engine.advance(60)
        task = await send(engine, "pigeon")
        assert "No running worker has the transport 'pigeon'" in (await shown(engine, task))["error"]
    async with TestEngine(app, db_url) as engine:
        await engine.settle()
        assert await shown(engine, task) == {"state": "SENT", "error": None, "nextTryAt": None}


def test_the_command_tells_why_a_delivery_is_delayed_and_ends(tmp_path, mail, mail_settings, tls):
    mail.start(tls_context=tls)
    mail.on_recipient = "450 Greylisted"
    arguments = "run", "writer", "Go", "--app", "tests.transports.agents:app", "--deliver-to", "email:bo@example.com"
    done = run_consigne(tmp_path, *arguments, **mail_settings)
    assert done.returncode == 0, done.stderr
    assert "to email:bo@example.com: pending The mail server took no message: 450 Greylisted" in done.stdout
