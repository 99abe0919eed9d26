import asyncio
import threading
from dataclasses import replace

import pytest

from consigne import (
    ApprovalKind,
    Contract,
    Destination,
    Effect,
    NewFile,
    NewTask,
    Rejected,
    Role,
    Verification,
    Viewer,
    current_call,
)
from consigne.models import Delivery, File
from consigne.testing import TestEngine
from tests.support.client import until
from tests.support.refusals import refused
from tests.transports.agents import BYTES, deliveries, delivery, send


class Post:
    """The transports `post` and `safe-post`. `replies` are returned, raised or awaited in turn."""

    def __init__(self, app):
        self.sent, self.keys, self.replies = [], [], []
        app.transport("post")(self.send)
        app.transport("safe-post", effect=Effect.IDEMPOTENT)(self.send)

    async def send(self, file, to):
        self.sent.append((file.name, to, await file.read()))
        self.keys.append(current_call().key)
        reply = self.replies.pop(0) if self.replies else "receipt"
        if isinstance(reply, Exception):
            raise reply
        return await reply if isinstance(reply, asyncio.Future) else reply

    async def hold(self, engine, transport="post"):
        """A task whose send is under way, and the future that ends it."""
        self.replies.append(reply := asyncio.get_running_loop().create_future())
        contract = Contract(deliver_to=(Destination(transport),))
        task = await engine.create_task(NewTask("courier", "Go", files=[NewFile("a", "a")], contract=contract))
        await until(lambda: not self.replies)
        return task, reply


@pytest.fixture
def post(app):
    return Post(app)


@pytest.fixture
async def engine(app, post, db_url):
    async with TestEngine(app, db_url) as engine:
        yield engine


async def test_completing_a_root_sends_each_outcome_file_to_each_destination_once(engine, post):
    spellings = [("post", "a@example.com"), (" post", "a@Example.COM "), ("post", "b")]
    contract = Contract(deliver_to=tuple(Destination(*each) for each in spellings))
    task = await engine.submit("courier", files=[NewFile("1", "one"), NewFile("2", "two")], contract=contract)
    assert sorted(post.sent) == [
        (name, to, text) for name, text in [("1", b"one"), ("2", b"two")] for to in ("a@example.com", "b")
    ]
    assert [(each.state, each.receipt) for each in await deliveries(engine, task)] == [("SENT", "receipt")] * 4
    assert len(set(post.keys)) == 4


async def test_a_childs_file_goes_out_only_with_the_roots_outcome(engine, post):
    task = await send(engine, "post", request="delegate")
    assert ([name for name, _, _ in post.sent], (await delivery(engine, task)).state) == (["report.bin"], "SENT")


async def test_only_the_contracts_destinations_are_authorised(engine, post):
    await refused(engine, send(engine, "pigeon"), "TRANSPORT_NOT_AUTHORIZED")
    silent = await engine.submit("courier", files=[NewFile("a", "a")])
    await refused(engine, engine.deliver_file(silent.outcome.file_ids[0]), "TRANSPORT_NOT_AUTHORIZED")
    contract = Contract(deliver_to=(Destination("post", "a"), Destination("post", "b")))
    (file_id,) = (await engine.submit("courier", files=[NewFile("a", "a")], contract=contract)).outcome.file_ids
    for destination in [Destination("outbox"), Destination("post", "c"), Destination("pigeon", "a")]:
        await refused(engine, engine.deliver_file(file_id, destination), "TRANSPORT_NOT_AUTHORIZED")
    await refused(engine, engine.deliver_file(file_id), "INVALID_INPUT")
    for viewer, code in [(Viewer("eve", Role.MEMBER), "NOT_FOUND"), (Viewer("admin", Role.VIEWER), "FORBIDDEN")]:
        await refused(engine, engine.deliver_file(file_id, Destination("post", "a"), viewer=viewer), code)


async def test_an_address_that_the_operator_has_since_removed_gets_nothing(engine, app, post):
    task = await send(engine, "post", "a", request="ask")
    app.registry.transports["post"] = replace(app.registry.transports["post"], recipients=["b"])
    await engine.restart()
    await engine.reply((await engine.waits(task.id))[0], "Yes")
    assert ((await delivery(engine, task)).state, post.sent) == ("FAILED", [])


async def test_a_file_sent_ahead_of_completion_is_not_sent_again(engine, post):
    task = await send(engine, "post", request="ask")
    (file,) = await engine.db.select(File)
    early = await engine.deliver_file(file.id)
    await engine.reply((await engine.waits(task.id))[0], "Yes")
    again = await engine.deliver_file(file.id, Destination("post"))
    assert (again.id, again.state, (await delivery(engine, task)).id, len(post.sent)) == (early.id, "SENT", early.id, 1)


async def test_a_failed_or_cancelled_tasks_file_is_sent_with_no_new_attempt(engine, post):
    failed, cancelled = await send(engine, "post", request="fail", names=()), await send(engine, "post", request="ask")
    await engine.cancel_task(cancelled.id)
    assert post.sent == []
    for task, state in [(failed, "FAILED"), (cancelled, "CANCELLED")]:
        await engine.deliver_file((await engine.db.select(File, task_id=task.id))[0].id)
        assert (await delivery(engine, task)).state == "SENT"
        assert ((after := await engine.get(task.id)).state, after.attempts) == (state, 1)
    assert post.sent == [("partial.txt", None, b"So far"), ("report.bin", None, BYTES)]


async def test_an_unknown_send_waits_for_a_verdict_and_holds_back_no_other(engine, post):
    post.replies = [OSError("reset"), "second receipt"]
    task = await send(engine, "post", names=["a", "b"])
    unknown, sent = sorted(await deliveries(engine, task), key=lambda each: each.state, reverse=True)
    assert (task.state, unknown.state, sent.state) == ("COMPLETED", "UNKNOWN", "SENT")
    refusal = await refused(engine, engine.deliver_file(unknown.file_id), "UNVERIFIED_EFFECT")
    await refused(engine, engine.delete_task(task.id), "UNVERIFIED_EFFECT")
    (wait,) = await engine.waits(task.id)
    assert refusal.blockers == (wait.subject_id,) == (unknown.call_id,)
    await engine.reply(wait, Verification(True, "seen by hand"))
    assert {each.receipt for each in await deliveries(engine, task)} == {"seen by hand", "second receipt"}
    after = await engine.get(task.id)
    assert (after.outcome, after.attempts, await engine.waits(task.id), len(post.sent)) == (task.outcome, 1, [], 2)


async def test_each_did_not_happen_allows_one_more_send_under_the_same_key(engine, post):
    post.replies = [OSError(), OSError(), Rejected("No such box")]
    task = await send(engine, "post")
    for sends, state in [(2, "UNKNOWN"), (3, "FAILED")]:
        await engine.reply((await engine.waits(task.id))[0], Verification(False))
        assert (len(post.sent), (await delivery(engine, task)).state) == (sends, state)
    await engine.deliver_file(task.outcome.file_ids[0])
    assert ((sent := await delivery(engine, task)).state, sent.error, len(set(post.keys))) == ("SENT", None, 1)


async def test_each_send_needs_its_own_approval_even_on_a_finished_task(engine, post):
    post.replies = [Rejected("Closed today")]
    task = await send(engine, "post", approvals=(ApprovalKind.DELIVERY,))
    for approve, sends, state, error in [
        (False, 0, "FAILED", "Declined: Noted"),
        (True, 1, "FAILED", "Closed today"),
        (True, 2, "SENT", None),
    ]:
        assert (await engine.deliver_file(task.outcome.file_ids[0])).state == "PENDING"
        await engine.settle()
        (wait,) = await engine.waits(task.id)
        await engine.reply(wait, approve, note="Noted")
        ended = await delivery(engine, task)
        assert (len(post.sent), ended.state, ended.error) == (sends, state, error)
    assert ((after := await engine.get(task.id)).state, after.attempts) == ("COMPLETED", 1)


async def test_any_receipt_is_kept_as_text(engine, post):
    for given, kept in [(None, None), (7, "7"), ("nul \0 é \ud83d", "nul \0 é \ufffd")]:
        post.replies = [given]
        sent = await delivery(engine, await send(engine, "post"))
        assert (sent.state, sent.receipt) == ("SENT", kept)


@pytest.mark.parametrize(
    ("transport", "redeclared", "sends", "state"),
    [("post", False, 1, "UNKNOWN"), ("safe-post", False, 2, "SENT"), ("safe-post", True, 1, "UNKNOWN")],
)
async def test_after_a_crash_only_an_idempotent_send_is_made_again(
    engine, app, post, transport, redeclared, sends, state
):
    task, _ = await post.hold(engine, transport)
    if redeclared:
        app.registry.transports[transport] = replace(app.registry.transports[transport], effect=Effect.EXTERNAL)
    await engine.crash()
    assert ((await delivery(engine, task)).state, len(post.sent), len(set(post.keys))) == (state, sends, 1)


async def test_a_crash_at_any_commit_neither_loses_nor_repeats_a_send(engine, post):
    seen = set()
    for moment in ("before", "after"):
        for commit in range(2, 20):
            post.sent.clear()
            task = await send(engine, "post", request="ask")
            engine.crash_at(commit, moment)
            await engine.reply((await engine.waits(task.id))[0], "Yes")
            seen.add(((await delivery(engine, task)).state, len(post.sent)))
            if not engine.crashed:
                engine.crash_at(10**9)
                break
    assert seen == {("SENT", 1), ("UNKNOWN", 0), ("UNKNOWN", 1)}


async def test_a_late_receipt_settles_the_doubt_and_a_shutdown_waits_for_one(engine, post):
    task, reply = await post.hold(engine)
    engine.clock.offset += 31_000_000
    await until(lambda: engine.waits(task.id))
    reply.set_result("late")
    assert ((await delivery(engine, task)).receipt, await engine.waits(task.id)) == ("late", [])
    task, reply = await post.hold(engine)
    asyncio.get_running_loop().call_later(0.05, reply.set_result, "in time")
    await engine.restart()
    assert ((await delivery(engine, task)).receipt, len(post.sent)) == ("in time", 2)


async def test_a_send_renews_its_lease(app, post, db_url):
    async with TestEngine(app, db_url, heartbeat_seconds=0.02) as engine:
        task, reply = await post.hold(engine)
        engine.clock.offset += 20_000_000
        needed = engine.clock.now() + 29_000_000
        await until(lambda: engine.db.select(Delivery, lease_expires_at__gt=needed))
        engine.clock.offset += 20_000_000
        await engine.running.timers.run_due()
        assert await engine.waits(task.id) == []
        reply.set_result("slow")
        assert (await delivery(engine, task)).receipt == "slow"


@pytest.mark.parametrize("state", ["SENT", "FAILED"])
async def test_a_thread_that_ends_after_its_timeout_settles_its_send(app, db_url, state):
    release = threading.Event()

    @app.transport(timeout=0.05)
    def slow(file, to):
        release.wait(30)
        if state == "FAILED":
            raise Rejected("Nobody home")

    async with TestEngine(app, db_url) as engine:
        task = await send(engine, "slow")
        assert (await delivery(engine, task)).state == "UNKNOWN"
        release.set()
        await until(lambda: engine.waits(task.id), lambda waits: not waits)
        assert (await delivery(engine, task)).state == state


async def test_two_workers_send_each_file_once(engine, app, post, db_url):
    async with TestEngine(app, db_url):
        task = await send(engine, "post", names=(names := [f"{number:02}" for number in range(40)]))
        await until(lambda: deliveries(engine, task), lambda rows: [row.state for row in rows] == ["SENT"] * 40)
    assert sorted(name for name, _, _ in post.sent) == names
