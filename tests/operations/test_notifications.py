import asyncio
import base64
import threading
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from standardwebhooks.webhooks import Webhook

from consigne import Limits, Unavailable
from consigne.models import Notification
from consigne.testing import TestEngine
from tests.support.client import until
from tests.support.world import World

SECRET = "whsec_" + base64.b64encode(b"a secret that only these tests use").decode()


class Receiver(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.status, self.headers, self.got = 204, {}, []
        self.settings = {"notify_url": f"http://127.0.0.1:{self.server_port}/private-path", "notify_secret": SECRET}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body, status = self.rfile.read(int(self.headers["content-length"])), self.server.status
        self.server.got.append({"id": self.headers["webhook-id"], **Webhook(SECRET).verify(body, dict(self.headers))})
        self.send_response_only(status)
        for name, value in self.server.headers.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver():
    with Receiver() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


async def all_sent(engine):
    await engine.running.notifier.drain()
    await until(lambda: engine.db.select(Notification), lambda left: not left)


async def test_a_person_hears_of_their_waits_and_of_a_roots_end_and_of_nothing_else(db_url, receiver):
    async with TestEngine(World().app, db_url, **receiver.settings) as engine:
        task = await engine.submit("scripted", "Gö\0", input=["sleep", ["child", ["ask"]]], conversation_id="c1")
        await engine.advance(600)
        await all_sent(engine)
        (child,) = await engine.children(task.id)
        (wait,) = await engine.waits(child.id)
        await engine.reply(wait, "yes")
        await all_sent(engine)
    asked, finished = receiver.got
    assert (asked["type"], finished["type"]) == ("wait.opened", "task.finished")
    assert asked["data"]["wait"] == {
        "id": wait.id,
        "kind": "QUESTION",
        "reason": wait.reason,
        "addressee": None,
        "review": False,
    }
    assert (asked["data"]["task"]["id"], asked["data"]["task"]["rootId"]) == (child.id, task.id)
    about = {"agent": "scripted", "title": task.title, "owner": "admin", "conversationId": "c1"}
    assert finished["data"]["task"] == {"id": task.id, "rootId": task.id, "state": "COMPLETED", **about}
    assert finished["data"]["summary"] == "Revision 1"


async def test_a_message_outlives_a_crash_and_an_outage_of_the_receiver_under_one_id(db_url, receiver, caplog):
    receiver.status = 503
    async with TestEngine(World().app, db_url, **receiver.settings) as engine:
        task = await engine.submit("scripted", input=["signal"])
        engine.crash_at(1)
        with pytest.raises(Unavailable):
            await engine.cancel_task(task.id, "Not needed")
        assert not receiver.got
        await engine.settle()
        await engine.running.notifier.drain()
        assert len(receiver.got) == 1
        receiver.status = 200
        await engine.advance(5)
        await all_sent(engine)
    refused, accepted = receiver.got
    assert refused == accepted
    assert (accepted["data"]["task"]["state"], accepted["data"]["summary"]) == ("CANCELLED", "Not needed")
    assert "HTTP 503" in caplog.text
    assert "private-path" not in caplog.text


@pytest.mark.parametrize(
    ("status", "headers"),
    [
        (503, {"Retry-After": "3600"}),
        (502, {"Retry-After": "3600"}),
        (429, {"Retry-After": "Thu, 31 Jan 2030 10:00:00 GMT", "Date": "Thu, 31 Jan 2030 09:00:00 GMT"}),
    ],
)
async def test_a_receiver_gets_the_pause_that_it_asks_for_even_across_a_restart(receiver, status, headers):
    receiver.status, receiver.headers = status, headers
    async with TestEngine(World().app, **receiver.settings) as engine:
        await engine.submit("scripted")
        await engine.running.notifier.drain()
        receiver.status = 200
        await engine.restart()
        await engine.advance(3400)
        await engine.running.notifier.drain()
        assert len(receiver.got) == 1
        await engine.advance(201)
        await all_sent(engine)
    assert len(receiver.got) == 2


@pytest.mark.logs_errors("The receiver answered HTTP 410")
async def test_a_receiver_that_is_gone_gets_nothing_more_and_later_messages_wait_for_a_restart(receiver, caplog):
    receiver.status = 410
    async with TestEngine(World().app, **receiver.settings) as engine:
        await engine.submit("scripted")
        await all_sent(engine)
        later = await engine.submit("scripted")
        await engine.running.notifier.drain()
        assert len(receiver.got) == 1
        receiver.status = 200
        await engine.restart()
        await engine.advance(3601)
        await all_sent(engine)
    assert [message["data"]["task"]["id"] for message in receiver.got[1:]] == [later.id]
    assert "HTTP 410" in caplog.text


async def test_several_servers_send_each_message_once(db_url, receiver):
    app = World().app
    async with TestEngine(app, db_url, **receiver.settings) as one, TestEngine(app, db_url, **receiver.settings) as two:
        tasks = await asyncio.gather(*(engine.run("scripted", "Go") for engine in (one, two) * 10))
        await asyncio.gather(all_sent(one), all_sent(two))
    assert sorted(message["data"]["task"]["id"] for message in receiver.got) == sorted(task.id for task in tasks)
    assert len({message["id"] for message in receiver.got}) == 20


async def test_a_budget_wait_is_notified_only_if_it_lasts(receiver):
    async with TestEngine(World().app, **receiver.settings) as engine:
        brief, lasting = [await engine.submit("scripted", input=["phase", "signal"], limits=Limits(6)) for _ in "ab"]
        await engine.set_budget(brief.id, Limits())
        await engine.settle()
        await engine.advance(31)
        await all_sent(engine)
    assert [(m["data"]["task"]["id"], m["data"]["wait"]["kind"]) for m in receiver.got] == [(lasting.id, "BUDGET")]


@pytest.mark.logs_errors("A notification was dropped")
async def test_a_message_that_is_refused_for_a_week_is_dropped_with_an_error(receiver, caplog):
    receiver.status = 400
    async with TestEngine(World().app, **receiver.settings) as engine:
        await engine.submit("scripted")
        await engine.running.notifier.drain()
        await engine.advance(timedelta(days=8))
        await all_sent(engine)
    assert "dropped after 7 days" in caplog.text


async def test_an_engine_that_stops_after_one_task_first_sends_its_notification(tmp_path, receiver):
    async with World().app.start(tmp_path / "db", **receiver.settings) as engine:
        await engine.run("scripted", "Go")
    assert [message["type"] for message in receiver.got] == ["task.finished"]


async def test_with_no_webhook_nothing_is_stored():
    async with TestEngine(World().app) as engine:
        await engine.submit("scripted", input=["ask"])
        await engine.submit("scripted")
        assert await engine.db.select(Notification) == []


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"notify_url": "http://127.0.0.1/hook"}, "CONSIGNE_NOTIFY_SECRET"),
        ({"notify_url": "127.0.0.1/hook", "notify_secret": SECRET}, "URL looks like"),
    ],
)
def test_a_webhook_that_is_wrongly_set_up_stops_the_start_with_one_line(serve, settings, message):
    worker = serve.worker(wait=False, **settings)
    assert worker.wait() != 0
    assert message in worker.log
    assert "Traceback" not in worker.log
