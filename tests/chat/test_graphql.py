"""A chat through the API: one query and one subscription show each word once."""

import asyncio
import contextlib
import json

import pytest

from consigne import NewMessage
from consigne.engine.auth.viewer import ADMIN
from consigne.engine.live.subscriptions import Watch
from consigne.resolvers.api import Api, GraphQLRequest
from consigne.resolvers.replies import Failed
from consigne.testing import TestEngine
from tests.chat import agents
from tests.resolvers.graph_world import admin_on
from tests.support.client import until

TURN = """fragment T on Turn {
    id position text files { name } waits { id kind }
    task { state outcome { summary } outputs { id run text } progress { text } } }"""
CONVERSATION = "id cursor title turns(last: 100) { nodes { ...T } }"
QUERY = f"query($id: String!, $owner: String) {{ conversation(id: $id, owner: $owner) {{ {CONVERSATION} }} }} {TURN}"
SUBSCRIPTION = f"""subscription($id: String!, $owner: String, $after: String) {{
    conversationChanged(id: $id, owner: $owner, after: $after) {{
        cursor reset conversation {{ {CONVERSATION} }} turnId turn {{ ...T }}
        chunks {{ outputId run text }} progress {{ text }} }} }} {TURN}"""


class Chat:
    """What a page shows. It applies updates as the schema describes them."""

    def __init__(self, conversation=None):
        self.cursor, self.updates = conversation and conversation["cursor"], []
        self._show(conversation)

    def _show(self, conversation):
        self.by_id = {turn["id"]: turn for turn in conversation["turns"]["nodes"]} if conversation else {}

    @property
    def turns(self):
        return sorted(self.by_id.values(), key=lambda turn: turn["position"])

    @property
    def states(self):
        return [turn["task"]["state"] for turn in self.turns]

    def apply(self, update):
        self.updates.append(update)
        self.cursor = update["cursor"]
        if update["reset"]:
            self._show(update["conversation"])
        elif update["turn"]:
            self.by_id[update["turnId"]] = update["turn"]
        else:
            task = self.by_id[update["turnId"]]["task"]
            task["progress"] += update["progress"]
            for chunk in update["chunks"]:
                if not task["outputs"]:
                    task["outputs"].append({"id": chunk["outputId"], "run": chunk["run"], "text": ""})
                task["outputs"][0]["text"] += chunk["text"]

    @contextlib.asynccontextmanager
    async def following(self, graph, on_update=lambda: None, **variables):
        async def tell(results):
            for result in results:
                self.apply(json.loads(result)["data"]["conversationChanged"])
                on_update()

        request = GraphQLRequest(SUBSCRIPTION, {"id": "c", "after": self.cursor} | variables)
        async with asyncio.TaskGroup() as group:
            stream = group.create_task(graph.api.prepare(request, graph.caller).stream(tell))
            yield self
            stream.cancel()


@contextlib.asynccontextmanager
async def served(db_url, **options):
    async with TestEngine(agents.app, db_url, **options) as engine, asyncio.TaskGroup() as group:
        graph, watch = await admin_on(engine), Watch(engine.store)
        graph.api = Api(engine, engine.settings, watch)
        following_other_processes = group.create_task(watch.trees.run())
        yield graph
        following_other_processes.cancel()


@pytest.fixture
async def admin(db_url):
    async with served(db_url) as graph:
        yield graph


async def send(graph, text, agent="echo", **fields):
    message = {"conversationId": "c", "agent": agent, "text": text} | fields
    return (await graph.do("messageSend", "task { id }", input=message))["task"]["id"]


async def opened(graph, id="c", **variables):
    return Chat((await graph.query(QUERY, id=id, **variables))["conversation"])


async def caught_up(chat, graph):
    stored = (await opened(graph)).turns
    await until(lambda: chat.turns, lambda turns: turns == stored)


async def test_a_reopened_chat_has_its_messages_files_and_the_waits_of_descendants(admin):
    await send(admin, "Hello\n", files=[{"name": "a.txt", "text": "a"}])
    await send(admin, "Go", "boss")
    first, second = (await opened(admin)).turns
    assert (first["text"], first["files"]) == ("Hello\n", [{"name": "a.txt"}])
    assert first["task"]["outcome"] == {"summary": "re: Hello\n"}
    assert {wait["kind"] for wait in second["waits"]} == {"QUESTION", "COLLEAGUE"}


@pytest.mark.parametrize("elsewhere", [False, True], ids=["same process", "another process"])
async def test_text_is_shown_once_however_often_the_chat_is_reopened(admin, db_url, elsewhere):
    whole = "".join(f"w{number} " for number in range(150))
    async with served(db_url, work=False, clock=admin.engine.clock) as other:
        reader = other if elsewhere else admin

        def check():
            assert all(whole.startswith(out["text"]) for turn in chat.turns for out in turn["task"]["outputs"])
            assert all(len(turn["task"]["progress"]) <= 1 for turn in chat.turns)

        for _ in range(2):
            await admin.engine.send_message(NewMessage("c", "speaker", whole))
        chat, reopenings = await opened(reader), 0
        while chat.states != ["COMPLETED"] * 2:
            if (reopenings := reopenings + 1) % 2 == 0:
                chat = await opened(reader)
            seen = len(chat.updates)
            async with chat.following(reader, check):
                await until(lambda: len(chat.updates) > seen + 4 or chat.states == ["COMPLETED"] * 2)  # noqa: B023
    assert [turn["task"]["outputs"][0]["text"] for turn in chat.turns] == [whole, whole]


async def test_a_subscriber_from_before_the_first_message_follows_everything(admin):
    async with Chat().following(admin) as chat:
        await until(lambda: chat.updates)
        await send(admin, "a b c " * 20, "speaker")
        asking = await send(admin, "two", "asker")
        await caught_up(chat, admin)
        await admin.do("questionAnswer", waitId=await admin.wait(asking, "QUESTION"), answer="no")
        await caught_up(chat, admin)
    assert chat.states == ["COMPLETED"] * 2
    assert [update["reset"] for update in chat.updates].count(True) == 1
    assert any(update["chunks"] for update in chat.updates)
    await until(lambda: len(admin.api.watch.trees) == 0)


async def test_only_what_changed_after_the_cursor_is_sent_even_for_a_finished_turn(admin):
    agents.broken.add("fails")
    await send(admin, "untouched")
    failed, doubted = await send(admin, "fails", "fragile"), await send(admin, "pays", "careless")
    chat = await opened(admin)
    assert [wait["kind"] for wait in chat.turns[2]["waits"]] == ["VERIFICATION"]
    agents.broken.clear()
    await admin.do("taskRetry", id=failed)
    async with chat.following(admin):
        await caught_up(chat, admin)
        await admin.do("callVerify", callId=(await admin.engine.calls(doubted))[0].id, verdict="DID_NOT_HAPPEN")
        await caught_up(chat, admin)
    assert [update["turnId"] for update in chat.updates] == [failed, doubted]


async def test_deleted_turns_leave_open_and_reopened_chats(admin):
    first, second = await send(admin, "one"), await send(admin, "two")
    away = await opened(admin)
    async with (await opened(admin)).following(admin) as chat:
        await admin.do("taskDelete", id=first)
        await caught_up(chat, admin)
        assert (await admin.query(QUERY, id="c"))["conversation"]["title"] == "two"
        await admin.do("taskDelete", id=second)
        await until(lambda: chat.turns == [])
        await send(admin, "anew")
        await caught_up(chat, admin)
    async with away.following(admin):
        await until(lambda: [turn["text"] for turn in away.turns] == ["anew"])


async def test_a_long_chat_is_paged_and_a_reader_far_behind_starts_again(admin):
    await send(admin, "0", "speaker")
    chat = await opened(admin)
    await asyncio.gather(*(admin.engine.send_message(NewMessage("c", "speaker", str(n))) for n in range(1, 56)))
    await admin.engine.settle()
    async with chat.following(admin):
        await caught_up(chat, admin)
    assert [update["reset"] for update in chat.updates] == [True]

    document = """query($before: String) { conversation(id: "c") { turns(last: 25, before: $before) {
        totalCount nodes { text } pageInfo { hasPreviousPage startCursor } } } }"""
    texts, info = [], {"hasPreviousPage": True, "startCursor": None}
    while info["hasPreviousPage"]:
        page = (await admin.query(document, before=info["startCursor"]))["conversation"]["turns"]
        texts, info = [turn["text"] for turn in page["nodes"]] + texts, page["pageInfo"]
    assert (texts, page["totalCount"]) == ([str(n) for n in range(56)], 56)


async def test_conversations_are_listed_by_latest_message_and_only_for_their_owner(admin):
    ada, bob = await admin.mint("ada"), await admin.mint("bob")
    for id in ("c", "d", "e", "c"):
        task_id = await send(ada, f"in {id}", conversationId=id)
    listing = """query($owner: String, $after: String) { conversations(owner: $owner, first: 2, after: $after) {
        totalCount nodes { id } pageInfo { endCursor } } }"""
    page = (await ada.query(listing))["conversations"]
    rest = (await admin.query(listing, owner="ada", after=page["pageInfo"]["endCursor"]))["conversations"]
    assert ([node["id"] for node in page["nodes"] + rest["nodes"]], page["totalCount"]) == (["c", "e", "d"], 3)

    assert (await opened(bob)).turns == (await opened(admin)).turns == []
    for stranger in (bob, await admin.mint("ada", task_id=task_id), await admin.mint("ada", "SIGNALLER")):
        assert (await stranger.query(listing, owner="ada"))["conversations"]["totalCount"] == 0
        assert (await opened(stranger, owner="ada")).turns == []
        with pytest.RaisesGroup(pytest.RaisesExc(Failed)):
            async with Chat().following(stranger, owner="ada"):
                await asyncio.Future()


async def test_a_requester_chats_with_the_agents_open_to_them_and_sees_no_call(admin):
    customer = await admin.mint("cy", "REQUESTER")
    refused = await customer.attempt("messageSend", input={"conversationId": "c", "agent": "echo", "text": "Hi"})
    assert refused["userErrors"] and (await opened(customer)).turns == []
    async with Chat().following(customer) as chat:
        await send(customer, "Pay", "careless")
        await caught_up(chat, customer)
    assert chat.turns[0]["task"]["outcome"] == {"summary": "Never mind"}

    document = """query { conversation(id: "c", owner: "cy") { turns { nodes {
        waits { reason ... on VerificationWait { call { arguments } } }
        task { calls { nodes { arguments } } } } } } }"""
    assert "4471" in str(await admin.query(document)) and "4471" not in str(await customer.query(document))


async def test_a_cursor_of_another_conversation_is_refused(admin):
    await send(admin, "one")
    for cursor, cause in (((await opened(admin)).cursor, "another conversation"), ("nonsense", "malformed")):
        with pytest.RaisesGroup(pytest.RaisesExc(Failed, check=lambda error: cause in error.result)):  # noqa: B023
            async with Chat().following(admin, id="d", after=cursor):
                await asyncio.Future()


async def test_a_message_is_stored_once_and_a_bad_one_not_at_all(admin):
    for fields, field in (
        ({"text": " "}, "text"),
        ({"conversationId": ""}, "conversationId"),
        ({"agent": "x"}, "agent"),
    ):
        message = {"conversationId": "c", "agent": "echo", "text": "Hi"} | fields
        assert (await admin.attempt("messageSend", input=message))["userErrors"][0]["field"] == ["input", field]
    assert await send(admin, "Hi", idempotencyKey="k") == await send(admin, "Hi", idempotencyKey="k")
    assert (await admin.engine.conversations.get(ADMIN, "c")).turns == 1
