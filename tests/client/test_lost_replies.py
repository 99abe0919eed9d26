"""The client sends a mutation again when its reply is lost, and the server acts once."""

import asyncio

import pytest

from consigne import Client, ErrorCode, Refusal
from consigne.client import Unreachable
from consigne.client.events import ProgressMessage
from tests.client.agents import runs
from tests.client.conftest import LossyProxy, serving
from tests.support.client import until
from tests.support.processes import TOKEN

ORDER = {"unitPrice": "2.50", "quantity": 4}
PAYLOAD = b'"userErrors"'


@pytest.fixture
async def clients(db_url):
    """A client, and a function that makes one call of another whose first reply is lost while `meanwhile` runs."""
    async with serving(db_url) as url, LossyProxy(url) as proxy, Client(url, TOKEN) as direct:

        async def unlucky(method, *arguments, meanwhile=None, **keywords):
            proxy.lose_reply(PAYLOAD, meanwhile)
            try:
                return await getattr(lossy, method)(*arguments, **keywords)
            finally:
                assert proxy.struck

        async with Client(proxy.url, TOKEN) as lossy:
            yield direct, unlucky


async def count(items):
    return len([item async for item in items])


async def test_what_creates_something_creates_one(clients, tmp_path):
    client, unlucky = clients
    (tmp_path / "notes.txt").write_text("notes")

    await unlucky("submit", "copier", "Copy", files=[tmp_path / "notes.txt"])
    await unlucky("send_message", "chat", "echo", "Hello")
    quote = await unlucky("run", "quoter", "Quote", input=ORDER)
    await unlucky("accept_follow_up", quote.outcome.follow_ups[0].id)
    first = await client.submit("asker", "First")
    await first.next_wait()
    assert (await unlucky("amend_task", first.id, 1, "In blue")).revision == 2
    successor = await unlucky("replace_task", first.id, 2, "echo", "Second")
    await unlucky("create_goal", "echo", "Keep going")

    assert (await first.result()).replaced_by.id == successor.id
    assert (await count(client.tasks()), await count(client.goals())) == (6, 1)


async def test_what_could_run_a_tool_again_runs_it_once(clients):
    client, unlucky = clients

    failed = await client.run("failing", "retried")
    await unlucky("retry_task", failed.id, meanwhile=lambda: client.finished(failed.id))

    paying = await client.submit("payer", "paid")
    call = (await paying.next_wait()).call
    await unlucky("verify_call", call.id, "DID_NOT_HAPPEN", meanwhile=paying.next_wait)

    goal = await client.create_goal("failing", "cycle")

    async def cycle_ends():
        await client.finished((await anext(client.tasks(goal_id=goal.id))).id)

    await unlucky("run_goal", goal.id, meanwhile=cycle_ends)

    contract = {"deliver_to": [{"transport": "nowhere"}]}
    copied = await client.run("copier", "Copy", files=[await client.upload(b"x", "sent")], contract=contract)

    async def delivery_ends():
        await count(client.events(copied.id))

    await delivery_ends()
    assert (await unlucky("deliver_file", copied.outcome.files[0].id, meanwhile=delivery_ends)).state == "FAILED"

    listener = await client.submit("listener", "Listen")
    await unlucky("signal_task", listener.id, "word", "once")
    await listener.signal("word", "end")

    assert (await listener.result()).outcome.summary == "once"
    assert [(await client.task(failed.id)).state, (await paying.get()).state] == ["FAILED", "WAITING"]
    assert await count(client.tasks(goal_id=goal.id)) == 1
    assert runs == {"retried": 2, "paid": 2, "cycle": 1, "copy of sent": 2}


async def test_a_repeat_neither_undoes_what_others_did_meanwhile_nor_reports_a_refusal(clients):
    client, unlucky = clients
    task = await client.submit("asker", "Ask")
    question = await task.next_wait()

    assert (await unlucky("pause_task", task.id, meanwhile=task.resume)).state == "WAITING"
    await task.pause()
    assert (await unlucky("resume_task", task.id, meanwhile=task.pause)).state == "PAUSED"
    budget = await unlucky("set_budget", task.id, {"tokens": 5}, meanwhile=lambda: client.set_budget(task.id, {}))
    assert budget.limits.tokens is None
    assert (await unlucky("edit_plan", task.id, 0, ["Ask"])).plan.version == 1
    await unlucky("answer_question", question.id, "Red")
    with pytest.raises(Refusal, match="already answered"):
        await unlucky("answer_question", question.id, "Green")
    late = await client.query("query ($id: ID!) { task(id: $id) { lateReplies { content } } }", id=task.id)
    assert late["task"]["lateReplies"] == [{"content": "Green"}]
    assert (await unlucky("cancel_task", task.id)).state == "CANCELLED"
    await unlucky("delete_task", task.id)
    assert await client.task(task.id) is None

    goal = await client.create_goal("echo", "Keep going")
    assert (await unlucky("update_goal", goal.id, expected_revision=1, objective="Go on", cron=None)).revision == 2
    assert (await unlucky("pause_goal", goal.id, meanwhile=lambda: client.resume_goal(goal.id))).state == "ACTIVE"
    assert (await unlucky("close_goal", goal.id)).state == "CLOSED"
    await unlucky("revoke_token", (await unlucky("create_token", "ada", "MEMBER")).id)


async def test_a_key_is_its_owners_and_fits_one_input(url, client):
    task = await client.submit("asker", "Ask")
    await client.set_budget(task.id, {"tokens": 5}, idempotency_key="budget")

    with pytest.raises(Refusal) as other_input:
        await client.set_budget(task.id, {"tokens": 6}, idempotency_key="budget")
    async with Client(url, (await client.create_token("eve", "MEMBER")).token) as stranger:
        with pytest.raises(Refusal) as other_owner:
            await stranger.set_budget(task.id, {"tokens": 5}, idempotency_key="budget")

    assert (other_input.value.code, other_owner.value.code) == (ErrorCode.IDEMPOTENCY_CONFLICT, ErrorCode.NOT_FOUND)


async def test_a_call_that_gives_up_tells_its_key_and_can_be_repeated_with_the_same_file(url, client, tmp_path):
    (notes := tmp_path / "notes.txt").write_text("notes")
    async with LossyProxy(url) as proxy, Client(proxy.url, TOKEN, retry_for=0) as impatient:
        proxy.lose_reply(PAYLOAD)
        with pytest.raises(Unreachable) as lost:
            await impatient.submit("copier", "Copy", files=[notes])

    await client.submit("copier", "Copy", files=[notes], idempotency_key=lost.value.idempotency_key)
    notes.write_text("other notes")
    with pytest.raises(Refusal, match="other input"):
        await client.submit("copier", "Copy", files=[notes], idempotency_key=lost.value.idempotency_key)
    assert await count(client.tasks()) == 1


async def test_only_a_mutation_that_the_caller_wrote_is_not_sent_again(url, client):
    create = '# An "odd comment\nmutation { taskCreate(input: {agent: "echo", request: "#"}) { userErrors { code } } }'
    search = '{ tasks(filter: {text: "a \\" mutation"}) { totalCount } } # No mutation'
    async with LossyProxy(url) as proxy, Client(proxy.url, TOKEN) as lossy:
        proxy.lose_reply(PAYLOAD)
        with pytest.raises(Unreachable):
            await lossy.query(create)
        with pytest.raises(ValueError, match="would repeat a mutation"):
            lossy.subscribe(create, {})
        proxy.lose_reply(b"totalCount")
        assert await lossy.query(search) == {"tasks": {"totalCount": 0}} and proxy.struck
    assert await count(client.tasks()) == 1


async def test_a_download_that_is_cut_gives_each_byte_once(url, client):
    content = b"a" * 3_000_000 + b"the middle" + b"z" * 100_000
    (file,) = (await client.run("copier", "Copy", files=[await client.upload(content, "large")])).outcome.files
    async with LossyProxy(url) as proxy, Client(proxy.url, TOKEN) as lossy:
        proxy.lose_reply(b"zzzzzzzz")
        assert await lossy.read_file(file) == content and proxy.struck


async def test_a_server_killed_before_and_after_its_reply_gives_one_task_and_one_result(serve, db_url, tmp_path):
    server = serve("tests.client.agents:app", db_url, lease_seconds=1)
    ledger = tmp_path / "ledger"

    async def restart():
        await asyncio.to_thread(server.restart)

    async with LossyProxy(server.url) as proxy, Client(proxy.url, server.token) as client:
        proxy.lose_reply(PAYLOAD, restart)
        running = asyncio.create_task(client.run("booker", str(ledger)))
        await until(lambda: proxy.struck)
        (task,) = await until(lambda: listed(client), lambda tasks: tasks[0].waits, timeout=60)
        events = client.events(task.id)
        seen = [await anext(events)]

        await restart()
        await client.signal_task(task.id, "go")

        assert (await running).outcome.summary == "booking 7"
        seen += [event async for event in events]
        assert [event.cursor for event in seen] == [event.cursor async for event in client.events(task.id)]
        assert [event.text for event in seen if isinstance(event, ProgressMessage)] == ["Waiting for the go-ahead"]
        assert len(await listed(client)) == 1
    assert ledger.read_text() == "booked\n"


async def listed(client):
    return [task async for task in client.tasks()]
