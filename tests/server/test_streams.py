"""Subscriptions give every message once and in order, whatever the reader does and whichever server it uses."""

import asyncio
import json
import random
import socket as sockets

import psutil
import pytest
from gql import Client, gql
from gql.transport.websockets import WebsocketsTransport

from tests.server.agents import CHANGED, CREATE, EVENTS, PROGRESS, go, heard, sse, sse_events, start, start_pair
from tests.support.client import GraphQLErrors, until


@pytest.fixture(scope="module")
def pair(module_serve, module_db_url):
    servers = start_pair(module_serve, module_db_url)
    yield servers
    for server in servers:
        server.kill()
        assert "Traceback" not in server.log, server.log


@pytest.fixture
def server(pair):
    return pair[0]


@pytest.fixture
async def other(pair):
    async with pair[1].client() as client:
        yield client


def progress_in(data):
    if "taskProgress" in data:
        return [data["taskProgress"]]
    return [event for event in data["taskEvents"]["events"] if "text" in event]


async def texts(api, document, task_id, after=None):
    async with api.subscribe(document, id=task_id, after=after) as results:
        return [message["text"] async for data in results for message in progress_in(data)]


async def texts_with_drops(api, document, task_id, chance):
    seen, after = [], None
    while True:
        async with api.socket() as socket:
            await start(socket, "1", document, id=task_id, after=after)
            enough = len(seen) + chance.randrange(2000)
            while len(seen) < enough:
                if (message := await heard(socket))["type"] == "complete":
                    return seen
                for progress in progress_in(message["payload"]["data"])[: enough - len(seen)]:
                    seen.append(progress["text"])
                    after = progress["cursor"]
            socket.transport.abort()


def numbers(count):
    return [str(number) for number in range(count)]


async def test_ten_thousand_messages_arrive_once_and_in_order_through_drops_snapshots_and_a_second_server(api, other):
    task_id = await api.create("counter", input={"count": 10_000, "step": 1000})

    async def after_snapshot(client):
        snapshot = await client.until(task_id, "cursor progress(last: 1) { text }", lambda task: task["progress"])
        reached = int(snapshot["progress"][0]["text"])
        return numbers(reached + 1) + await texts(client, EVENTS, task_id, snapshot["cursor"])

    async def feed():
        for step in range(10):
            await go(other if step % 2 else api, task_id)
            await asyncio.sleep(0.05)

    *readers, _ = await asyncio.gather(
        texts_with_drops(api, PROGRESS, task_id, random.Random(1)),
        texts_with_drops(api, EVENTS, task_id, random.Random(2)),
        texts_with_drops(other, EVENTS, task_id, random.Random(3)),
        after_snapshot(api),
        after_snapshot(other),
        feed(),
    )
    assert readers == [numbers(10_000)] * 5


async def test_the_gql_client_works_unmodified(server):
    url, payload = server.url.replace("http", "ws") + "/graphql", {"authorization": f"Bearer {server.token}"}
    transport = WebsocketsTransport(url, init_payload=payload, connect_args={"proxy": None})
    async with Client(transport=transport, fetch_schema_from_transport=True) as session:
        create = gql(
            'mutation { taskCreate(input: {agent: "counter", request: "Go", input: {count: 50}}) { task { id } } }'
        )
        task_id = (await session.execute(create))["taskCreate"]["task"]["id"]
        follow = gql(f'subscription {{ taskProgress(taskId: "{task_id}") {{ text }} }}')
        assert [data["taskProgress"]["text"] async for data in session.subscribe(follow)] == numbers(50)


async def test_curl_follows_a_task_over_sse(server, api):
    task_id = await api.create("counter", input={"count": 50})
    curl = await asyncio.create_subprocess_exec(
        *("curl", "-sN", "--noproxy", "*", f"{server.url}/graphql", "-H", f"Authorization: Bearer {server.token}"),
        *("-H", "Accept: text/event-stream", "-d", json.dumps({"query": PROGRESS, "variables": {"id": task_id}})),
        stdout=asyncio.subprocess.PIPE,
    )
    *results, last = sse_events((await curl.communicate())[0].decode())
    assert [data["data"]["taskProgress"]["text"] for _, data in results] == numbers(50)
    assert (last, curl.returncode) == (("complete", None), 0)


async def test_stalled_readers_cost_little_memory_delay_nobody_and_later_get_everything(pair, api, other):
    task_id = await api.create("counter", input={"count": 1500, "step": 1500, "width": 20_000})
    process = psutil.Process(pair[1].pid)
    before = process.memory_info().rss
    narrow = sockets.create_connection(("127.0.0.1", pair[1].port))
    narrow.setsockopt(sockets.SOL_SOCKET, sockets.SO_RCVBUF, 1 << 18)
    async with other.socket(sock=narrow, max_queue=1, max_size=1 << 20) as stalled:
        for id in "abcdefgh":  # 240 MB in all.
            await start(stalled, id, EVENTS, id=task_id)
        await go(api, task_id)
        async with other.subscribe(CHANGED, id=task_id) as changes:
            while (await anext(changes))["taskChanged"]["state"] != "COMPLETED":
                pass
        assert process.memory_info().rss - before < 64 << 20
        for id in "bcdefgh":
            await stalled.send(json.dumps({"id": id, "type": "complete"}))
        seen = []
        while (message := await heard(stalled)) != {"id": "a", "type": "complete"}:
            if message["id"] == "a":
                seen += [progress["text"].strip() for progress in progress_in(message["payload"]["data"])]
    assert seen == numbers(1500)


async def test_a_thousand_aborted_sockets_leak_nothing_and_cancel_no_task(api):
    async def census():
        return (await api.finished(await api.create("census"), "outcome { data }"))["outcome"]["data"]

    task_id = await api.create("asker", "Still there?")
    wait = await api.wait(task_id, "QUESTION")
    before, chance = await census(), random.Random(4)

    async def abort(number):
        async with api.socket() as socket:
            document = [CHANGED, EVENTS, "subscription { tasksChanged { taskId } }"][number % 3]
            await start(socket, "watch", document, id=task_id)
            if number % 10 == 0:
                await start(socket, "write", CREATE, input={"agent": "echo", "request": "Aborted"})
            if chance.random() < 0.5:
                await heard(socket)
            socket.transport.abort()

    for first in range(0, 1000, 50):
        await asyncio.gather(*map(abort, range(first, first + 50)))
    for _ in range(5):
        async with sse(api, CHANGED, id=task_id) as response:
            await anext(response.aiter_raw())

    await until(census, lambda now: all(now[kind] <= before[kind] + 3 * (kind == "tasks") for kind in now))
    await api.answer(wait["id"], "Yes")
    assert (await api.finished(task_id))["state"] == "COMPLETED"


async def test_twenty_simultaneous_creations_with_one_key_make_one_task(api, other):
    fields = {"idempotencyKey": "order-7", "conversation": {"id": "twenty", "messages": []}}
    created = await asyncio.gather(*(client.create("echo", **fields) for client in [api, other] * 10))
    listed = await api.query('{ tasks(filter: {conversationId: "twenty"}) { nodes { id } } }')
    assert [node["id"] for node in listed["tasks"]["nodes"]] == list(set(created))


async def test_a_bad_cursor_is_an_error_and_never_a_restart(api):
    task_id, stranger_id = await api.create("echo"), await api.create("echo")
    own, foreign = [(await api.finished(id, "cursor"))["cursor"] for id in (task_id, stranger_id)]
    for cursor, cause in [
        ("", "malformed"),
        ("7", "malformed"),
        (foreign, "another tree"),
        (own[:-3] + "fff", "beyond"),
    ]:
        for document in (PROGRESS, EVENTS):
            with pytest.raises(GraphQLErrors, match=cause):
                await texts(api, document, task_id, cursor)
    assert await texts(api, PROGRESS, task_id, own) == []


async def test_a_subscription_covers_its_subtree_and_completes_with_it(api, other):
    root_id = await api.create("parent")
    wait = await api.wait(root_id, "QUESTION")
    child_id = (await api.task(root_id, "delegations { nodes { child { id } } }"))["delegations"]["nodes"][0]["child"][
        "id"
    ]
    assert await texts(other, EVENTS, child_id) == ["From the child"]
    await api.answer(wait["id"], "Yes")
    assert await texts(other, PROGRESS, root_id) == ["Delegating", "From the child"]
    assert await texts(other, PROGRESS.replace("after: $after", "after: $after, descendants: false"), root_id) == [
        "Delegating"
    ]


async def test_a_batch_says_when_it_has_caught_up_even_if_it_is_empty(api):
    task_id = await api.create("counter", input={"count": 1200, "step": 1100})
    await go(api, task_id)
    waiting = await api.until(
        task_id,
        "state cursor progress(last: 1) { text }",
        lambda task: "1099" in str(task["progress"]) and task["state"] == "WAITING",
    )
    async with api.subscribe(EVENTS, id=task_id) as results:
        batches = [(await anext(results))["taskEvents"]]
        while not batches[-1]["live"]:
            batches.append((await anext(results))["taskEvents"])
    assert len(batches) > 1
    assert len([event for batch in batches for event in batch["events"] if "text" in event]) == 1100
    async with api.subscribe(EVENTS, id=task_id, after=batches[-1]["cursor"]) as results:
        assert (await anext(results))["taskEvents"] == {"cursor": batches[-1]["cursor"], "live": True, "events": []}
    assert batches[-1]["cursor"] >= waiting["cursor"]  # A snapshot's state can be more recent than its cursor.


async def test_objects_reached_through_an_event_are_current_for_every_reader(api):
    document = """subscription($id: ID!) {
        taskEvents(taskId: $id) {
            events { ... on WaitOpened { wait { state } } ... on WaitClosed { wait { state } } } } }"""

    async def next_wait_state(results):
        async for data in results:
            for event in filter(None, data["taskEvents"]["events"]):
                return event["wait"]["state"]
        return None

    task_id = await api.create("asker")
    wait = await api.wait(task_id, "QUESTION")
    async with api.subscribe(document, id=task_id) as first, api.subscribe(document, id=task_id) as second:
        assert [await next_wait_state(first), await next_wait_state(second)] == ["OPEN", "OPEN"]
        await api.answer(wait["id"], "Yes")
        assert await next_wait_state(first) == "RESOLVED"
        async with api.subscribe(document, id=task_id) as late:
            assert await next_wait_state(late) == "RESOLVED"


async def test_readers_share_a_message_only_if_their_variables_agree(api):
    document = """subscription($id: ID!, $loud: Boolean!) {
        taskProgress(taskId: $id) { attempt text @include(if: $loud) } }"""
    task_id = await api.create("counter", input={"count": 1, "step": 1})
    async with api.socket() as socket:
        for id, loud in [("a", True), ("b", False), ("c", True)]:
            await start(socket, id, document, id=task_id, loud=loud)
        await go(api, task_id)
        messages = [await heard(socket) for _ in range(6)]
    fields = {m["id"]: list(m["payload"]["data"]["taskProgress"]) for m in messages if m["type"] == "next"}
    assert fields == {"a": ["attempt", "text"], "b": ["attempt"], "c": ["attempt", "text"]}


@pytest.mark.parametrize("where", [0, 1], ids=["same server", "second server"])
async def test_task_changed_outlasts_the_task_and_ends_with_its_deletion(pair, api, where):
    task_id = await api.create("asker")
    wait = await api.wait(task_id, "QUESTION")
    await api.until(task_id, "state", lambda task: task["state"] == "WAITING")
    async with pair[where].client() as reader, reader.subscribe(CHANGED, id=task_id) as changes:
        states = [(await anext(changes))["taskChanged"]["state"]]
        await api.answer(wait["id"], "Yes")
        while states[-1] != "COMPLETED":
            states.append((await anext(changes))["taskChanged"]["state"])
        assert states[0] == "WAITING" and len(set(states)) == len(states)
        await api.mutate("mutation($id: ID!) { taskDelete(id: $id) { userErrors { code } } }", id=task_id)
        with pytest.raises(GraphQLErrors, match="NOT_FOUND"):
            await anext(changes)


async def test_task_changed_follows_fields_that_are_not_in_the_tasks_own_row(api):
    root_id = await api.create("parent")
    await api.wait(root_id, "QUESTION")
    root = await api.until(root_id, "state delegations { nodes { child { id } } }", lambda t: t["state"] == "WAITING")
    child_id = root["delegations"]["nodes"][0]["child"]["id"]
    changed = "subscription($id: ID!) {{ taskChanged(taskId: $id) {{ {} }} }}".format
    async with (
        api.subscribe(changed("budget { limits { tokens } }"), id=child_id) as budgets,
        api.subscribe(changed("parent { state }"), id=child_id) as parents,
    ):
        await anext(budgets), await anext(parents)
        limit = "mutation($id: ID!) { budgetSet(id: $id, limits: {tokens: 5}) { userErrors { code } } }"
        await api.mutate(limit, id=root_id)
        assert await anext(budgets) == {"taskChanged": {"budget": {"limits": {"tokens": 5}}}}
        await api.mutate("mutation($id: ID!) { taskCancel(id: $id) { userErrors { code } } }", id=root_id)
        while await anext(parents) != {"taskChanged": {"parent": {"state": "CANCELLED"}}}:
            pass


async def test_task_changed_tells_of_a_change_to_the_task_whatever_is_selected(api):
    task_id = await api.create("asker")
    await api.until(task_id, "state", lambda task: task["state"] == "WAITING")
    async with api.subscribe("subscription($id: ID!) { taskChanged(taskId: $id) { id } }", id=task_id) as changes:
        await anext(changes)
        await api.mutate("mutation($id: ID!) { taskPause(id: $id) { userErrors { code } } }", id=task_id)
        assert await anext(changes) == {"taskChanged": {"id": task_id}}


@pytest.mark.parametrize("where", [0, 1], ids=["same server", "second server"])
async def test_lists_hear_of_tasks_that_enter_leave_or_are_deleted_and_of_waits(pair, api, where):
    tasks = """subscription {
        tasksChanged(filter: {states: [WAITING], agent: "asker"}) { taskId matches task { state } } }"""
    waits = "subscription { waitsChanged(kinds: [QUESTION]) { id state } }"

    async def hear(results, wanted):
        async for data in results:
            (changes,) = data.values()
            assert bystander not in str(changes)
            if wanted in changes:
                return

    async with pair[where].client() as reader, reader.subscribe(tasks) as listed, reader.subscribe(waits) as inbox:
        assert [await anext(listed), await anext(inbox)] == [{"tasksChanged": []}, {"waitsChanged": []}]
        bystander, task_id = await api.create("echo"), await api.create("asker")
        wait = await api.wait(task_id, "QUESTION")
        await hear(listed, {"taskId": task_id, "matches": True, "task": {"state": "WAITING"}})
        await hear(inbox, {"id": wait["id"], "state": "OPEN"})
        await api.answer(wait["id"], "Yes")
        await hear(listed, {"taskId": task_id, "matches": False, "task": {"state": "COMPLETED"}})
        await hear(inbox, {"id": wait["id"], "state": "RESOLVED"})
        await api.mutate("mutation($id: ID!) { taskDelete(id: $id) { userErrors { code } } }", id=task_id)
        await hear(listed, {"taskId": task_id, "matches": False, "task": None})


async def test_any_text_survives_every_transport(api):
    text, data = "שלום 🧾\r\n\x00\u2028\x85 end", {"z": 2**70, "a": [None]}
    task_id = await api.create("echo", text, input=data)
    assert await texts(api, PROGRESS, task_id) == [text]
    async with sse(api, PROGRESS, id=task_id) as response:
        events = sse_events((await response.aread()).decode())
    assert events[0][1]["data"]["taskProgress"]["text"] == text
    assert list((await api.task(task_id, "outcome { data }"))["outcome"]["data"].items()) == list(data.items())
    assert await texts(api, PROGRESS, await api.create("echo", "half \ud83d")) == ["half \ufffd"]
