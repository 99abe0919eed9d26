import base64
import logging
import random

from standardwebhooks import Webhook

from consigne.testing import TestEngine
from consigne.transports.webhooks import webhook
from tests.support.ports import free_port
from tests.support.refusals import refused
from tests.transports.agents import AWKWARD_NAMES, BYTES, deliveries, delivery, send

SECRET = "whsec_" + base64.b64encode(b"thirty-two bytes of shared secret").decode()


async def test_the_message_is_signed_and_carries_any_name_and_the_bytes(app, db_url, receiver, ca_file, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(ca_file))
    monkeypatch.setenv("CONSIGNE_WEBHOOK_URL", receiver.url)
    monkeypatch.setenv("CONSIGNE_WEBHOOK_SECRET", f"{SECRET}\n")
    async with TestEngine(app, db_url) as engine:
        task = await send(engine, "webhook", names=AWKWARD_NAMES)
        receipts = {each.receipt for each in await deliveries(engine, task)}
        await refused(engine, send(engine, "webhook", receiver.url), "TRANSPORT_NOT_AUTHORIZED")
    messages = [Webhook(SECRET).verify(body, headers) for headers, body in receiver.requests]
    assert sorted(message["data"]["file"]["name"] for message in messages) == sorted(AWKWARD_NAMES)
    assert {base64.b64decode(message["data"]["file"]["base64"]) for message in messages} == {BYTES}
    assert {(message["type"], message["data"]["taskId"]) for message in messages} == {("file.delivered", task.id)}
    assert receipts == {f"{headers['webhook-id']}: HTTP 200" for headers, _ in receiver.requests}
    assert len(receipts) == len(AWKWARD_NAMES)


async def test_a_file_of_several_chunks_arrives_whole_and_signed(app, receiver, ca_file):
    app.add_transport(webhook(receiver.url, SECRET, ca_file=ca_file))
    contents = [b"", random.Random(1).randbytes((2 << 20) + 2)]
    async with TestEngine(app) as engine:
        for content in contents:
            assert (await delivery(engine, await send(engine, "webhook", content=content))).state == "SENT"
    messages = [Webhook(SECRET).verify(body, headers) for headers, body in receiver.requests]
    assert [base64.b64decode(message["data"]["file"]["base64"], validate=True) for message in messages] == contents


async def test_only_what_surely_was_not_acted_on_fails_and_no_secret_is_told(app, db_url, receiver, ca_file, caplog):
    caplog.set_level(logging.INFO)
    app.add_transport(webhook(receiver.url, SECRET, ca_file=ca_file))
    app.add_transport(webhook(receiver.url, SECRET, name="hasty", ca_file=ca_file, timeout=1))
    app.add_transport(webhook(receiver.url, SECRET, name="untrusted"))
    app.add_transport(webhook(f"http://127.0.0.1:{free_port()}/the-secret-path", SECRET, name="down"))
    async with TestEngine(app, db_url) as engine:
        for transport, replies, state in [
            ("down", [], "PENDING"),
            ("untrusted", [], "FAILED"),
            *(("webhook", [status], "FAILED") for status in (307, 401, 410)),
            *(("webhook", [reply], "UNKNOWN") for reply in (302, 409, 500, 503, "drop")),
            ("hasty", ["hang"], "UNKNOWN"),
            ("webhook", [429], "PENDING"),
        ]:
            receiver.requests, receiver.replies = [], list(replies)
            ended = await delivery(engine, await send(engine, transport))
            assert (ended.state, len(receiver.requests)) == (state, len(replies)), ended.error
            assert "the-secret-path" not in ended.error + caplog.text
            assert SECRET[6:] not in ended.error + caplog.text
