"""One case for each limit. The figures are those of the docs, so a default that drifts from them fails its case."""

import asyncio
import hashlib
import json
from collections.abc import Awaitable, Callable
from typing import NamedTuple
from uuid import uuid4

from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosed

from benchmarks.limits.agents import MIB
from benchmarks.limits.user import PastLimit, User
from benchmarks.systems.api import CREATE, SIGNAL, WATCH
from tests.support.client import until


class Case(NamedTuple):
    name: str
    use: Callable[[User, int], Awaitable[object]]
    """Uses the given amount of the limited thing. Raises `PastLimit` if the server does not allow it."""
    limit: int
    refusal: str
    """What the refusal has to mention."""
    margin: int
    """How far from the limit both tries stay, where an encoding adds a few bytes."""
    builds_up: bool
    """The limit is reached only by doing the allowed work first, so the refusal may take as long as that work."""


CASES = []


def case(limit, refusal, *, margin=0, builds_up=False):
    def add(use):
        CASES.append(Case(use.__name__, use, limit, refusal, margin, builds_up))
        return use

    return add


# Queries


@case(1000, "CONSIGNE_MAX_PAGE_SIZE")
async def page_size(user, size):
    await user.ask("query($size: Int) { tasks(first: $size) { nodes { title } } }", size=size)


@case(20, "CONSIGNE_MAX_QUERY_DEPTH")
async def query_depth(user, depth):
    selection = "{ root " * (depth - 2) + "{ id }" + " }" * (depth - 2)
    await user.ask(f"query($id: ID!) {{ task(id: $id) {selection} }}", id=await user.create())


@case(2000, "CONSIGNE_MAX_QUERY_FIELDS")
async def query_fields(user, count):
    fields = " ".join(f"f{number}: title" for number in range(count - 1))
    await user.ask(f"query($id: ID!) {{ task(id: $id) {{ {fields} }} }}", id=await user.create())


@case(100_000, "CONSIGNE_MAX_QUERY_OBJECTS")
async def query_objects(user, count):
    """Each field asks for a task, a connection and a full page of calls."""
    sizes = [min(1002, count - start) - 2 for start in range(0, count, 1002)]
    fields = (f"t{n}: task(id: $id) {{ calls(first: {size}) {{ nodes {{ id }} }} }}" for n, size in enumerate(sizes))
    await user.ask(f"query($id: ID!) {{ {' '.join(fields)} }}", id=await user.run("results", "1000 1"))


@case(64 * MIB, "CONSIGNE_MAX_REPLY_BYTES", margin=1024, builds_up=True)
async def reply_bytes(user, size):
    id = await user.run("results", f"8 {size // 8}")
    await user.ask("query($id: ID!) { task(id: $id) { calls { nodes { result } } } }", id=id)


@case(10_000, "CONSIGNE_MAX_INPUT_ITEMS")
async def input_items(user, count):
    await user.create(contract={"constraints": [f"Rule {number}" for number in range(count)]})


# HTTP and sockets


def padded(message, size):
    """The message as JSON of that size, with words in place of PADDING."""
    text = json.dumps(message)
    room = size - len(text) + len("PADDING")
    return text.replace("PADDING", ("word " * (room // 5 + 1))[:room])


def nested(levels):
    return json.loads("[" * levels + "]" * levels)


_LONG_REQUEST = {"query": CREATE, "variables": {"input": {"agent": "echo", "request": "PADDING"}}}


@case(8 * MIB, "CONSIGNE_MAX_BODY_BYTES")
async def body_bytes(user, size):
    await user.post("/graphql", padded(_LONG_REQUEST, size))


@case(100, "CONSIGNE_MAX_JSON_DEPTH")
async def json_depth(user, depth):
    """The request, its variables and the task's fields are the first three levels."""
    await user.create(input=nested(depth - 3))


@case(256 * MIB, "CONSIGNE_MAX_FILE_BYTES", builds_up=True)
async def upload_bytes(user, size):
    async def content():
        for start in range(0, size, MIB):
            yield bytes(min(MIB, size - start))

    await user.post("/files", content())


async def _exchange(user, texts):
    """Sends each text on one new socket, and reads one reply to it."""
    url = user.api.server.url.replace("http", "ws") + "/graphql"
    async with connect(url, subprotocols=["graphql-transport-ws"], compression=None, proxy=None) as socket:
        try:
            for text in texts:
                await socket.send(text)
                if (reply := json.loads(await socket.recv()))["type"] == "error":
                    raise PastLimit(reply["payload"][0]["message"])
        except ConnectionClosed as closed:
            raise PastLimit(closed.rcvd.reason if closed.rcvd else "The socket closed without a reason.") from None


def _sign_in(user, **more):
    return {"type": "connection_init", "payload": {"authorization": f"Bearer {user.api.server.token}", **more}}


@case(8 * MIB, "CONSIGNE_MAX_SOCKET_MESSAGE_BYTES")
async def socket_message_bytes(user, size):
    message = {"type": "subscribe", "id": "1", "payload": _LONG_REQUEST}
    await _exchange(user, [json.dumps(_sign_in(user)), padded(message, size)])


@case(64 << 10, "65,536")
async def socket_message_before_sign_in(user, size):
    await _exchange(user, [padded(_sign_in(user, note="PADDING"), size)])


@case(1000, "CONSIGNE_MAX_SOCKET_SUBSCRIPTIONS", builds_up=True)
async def socket_subscriptions(user, count):
    payload = {"query": WATCH, "variables": {"id": await user.create("waiter", uuid4())}}
    await (await user.api.socket()).until(payload["variables"]["id"], ["WAITING"])
    messages = [{"type": "subscribe", "id": str(number), "payload": payload} for number in range(count)]
    await _exchange(user, map(json.dumps, [_sign_in(user), *messages]))


async def _persist_and_recall_the_first(user, queries):
    hashes = [hashlib.sha256(query.encode()).hexdigest() for query in queries]
    extensions = [{"persistedQuery": {"version": 1, "sha256Hash": digest}} for digest in hashes]
    for query, extension in zip(queries, extensions, strict=True):
        await user.post("/graphql", json.dumps({"query": query, "extensions": extension}))
    await user.post("/graphql", json.dumps({"extensions": extensions[0]}))


@case(100_000, "PersistedQueryNotFound")
async def persisted_query_characters(user, length):
    await _persist_and_recall_the_first(user, ["{ __typename }".ljust(length)])


@case(4_000_000, "PersistedQueryNotFound", margin=40_000, builds_up=True)
async def persisted_characters_in_all(user, length):
    queries = [f"{{ __typename }} #{uuid4()}".ljust(40_000) for _ in range(length // 40_000)]
    await _persist_and_recall_the_first(user, queries)


@case(50, "reset", builds_up=True)
async def missed_turns(user, count):
    message, socket = {"conversationId": uuid4().hex, "agent": "echo", "text": "Go"}, await user.api.socket()
    follow = "subscription($id: String!, $at: String) { conversationChanged(id: $id, after: $at) { reset cursor } }"

    async def turn():
        await user.finish([await user.say(**message)], socket)

    await turn()
    cursor = (await socket.ask(follow, id=message["conversationId"]))["cursor"]
    await socket.stop()
    for _ in range(count):
        await turn()
    if (await socket.ask(follow, id=message["conversationId"], at=cursor))["reset"]:
        raise PastLimit("The reader was reset.")


@case(100_000, "100,000")
async def markdown_characters(user, length):
    await user.post("/console/markdown", json.dumps([("- *A* [b](https://example.com) `c`\n" * length)[:length]]))


# What a caller gives


@case(500, "500")
async def title_characters(user, length):
    await user.create(title="é" * length)


@case(500, "500")
async def key_characters(user, length):
    await user.create(idempotencyKey="é" * length)


@case(500, "500")
async def file_name_characters(user, length):
    await user.create(files=[{"name": "é" * length, "text": "Content"}])


@case(500, "500")
async def address_characters(user, length):
    contract = {"deliverTo": [{"transport": "bin", "to": "é" * length}]}
    await user.finish([await user.create("writer", 1, contract=contract)])


@case(500, "500")
async def conversation_id_characters(user, length):
    await user.create(conversation={"id": "é" * length, "messages": []})


@case(500, "500")
async def signal_name_characters(user, length):
    signal = "mutation($id: ID!, $name: String!) { taskSignal(id: $id, name: $name) { userErrors { message } } }"
    await user.ask(signal, id=await user.create("waiter", uuid4()), name="é" * length)


@case(10_000, "10,000")
async def usage_groups(user, count):
    await user.ask("query($count: Int!) { usage(groupBy: [AGENT], limit: $count) { hasMore } }", count=count)


@case(1000, "1,000")
async def plan_steps(user, count):
    await user.create(plan=[{"title": f"Step {number}"} for number in range(count)])


@case(20, "20")
async def labels(user, count):
    await user.create(labels=list(map(str, range(count))))


@case(200, "200")
async def label_characters(user, length):
    await user.create(labels=["é" * length])


@case(2**53, "2^53")
async def big_integer(user, number):
    await user.create(limits={"tokens": number})


@case(100_000, "not found")
async def searched_characters(user, length):
    word = uuid4().hex
    await user.create(request=f" {word}".rjust(length, "-"), title="-")
    found = await user.ask("query($word: String) { tasks(filter: {text: $word}) { totalCount } }", word=word)
    if not found["totalCount"]:
        raise PastLimit("The request's last word was not found.")


@case(100, "100", builds_up=True)
async def task_and_its_forks(user, count):
    id = await user.run("results", "1 1")
    task = await user.ask("query($id: ID!) { task(id: $id) { calls { nodes { id } } } }", id=id)
    fork = "mutation($id: ID!, $call: ID!) { taskFork(id: $id, fromCall: $call) { userErrors { message } } }"
    for _ in range(count - 1):
        await user.ask(fork, id=id, call=task["calls"]["nodes"][0]["id"])


@case(16, "16")
async def chain_of_tokens(user, count):
    mint = 'mutation { tokenCreate(input: {subject: "ada", role: ADMIN}) { token userErrors { message } } }'
    token = user.api.server.token
    for _ in range(count - 1):
        token = (await user.ask(mint, token))["token"]


# What an agent does


@case(16 * MIB, "CONSIGNE_MAX_VALUE_BYTES")
async def result_bytes(user, size):
    await user.run("results", f"1 {size - 2}")  # JSON adds two quotes.


@case(16 * MIB, "CONSIGNE_MAX_VALUE_BYTES", margin=32)
async def argument_bytes(user, size):
    await user.run("arguments", size)


@case(256 * MIB, "CONSIGNE_MAX_FILE_BYTES", builds_up=True)
async def written_file_bytes(user, size):
    await user.run("writer", size)


@case(16, "CONSIGNE_MAX_TREE_DEPTH")
async def tree_depth(user, levels):
    await user.run("deep", levels)


@case(10_000, "CONSIGNE_MAX_TREE_TASKS", builds_up=True)
async def tree_tasks(user, count):
    await user.run("wide", count - 1)


@case(100_000, "CONSIGNE_MAX_CALLS", builds_up=True)
async def calls(user, count):
    await user.run("results", f"{count} 1")


@case(16_000, "cut", margin=2000)
async def traceback_characters(user, length):
    """The error's message is shorter than `length`, to leave room for the traceback's frames."""
    await (await user.api.socket()).until(id := await user.create("failer", length - 1000))
    task = await user.ask("query($id: ID!) { task(id: $id) { failure { traceback } } }", id=id)
    traceback = task["failure"]["traceback"]
    if "characters left out]" in traceback and len(traceback) < 16_100:
        raise PastLimit("The traceback was cut.")


@case(2000, "cut")
async def notified_summary_characters(user, length):
    id = await user.run("sayer", length)
    if len((await until(lambda: user.notifications.get(id)))["summary"]) < length:
        raise PastLimit("The summary was cut.")


# What a model is shown. Each agent's outcome is what its model was given.


@case(20_000_000, "20,000,000", builds_up=True)
async def image_bytes(user, size):
    upload = await user.post("/files", b"\x89PNG\r\n\x1a\n".ljust(size, b"\0"))
    shown = await user.summary(
        await user.create("viewer", files=[{"name": "scan.png", "uploadId": upload["uploadId"]}])
    )
    if shown != f"{size} bytes":
        raise PastLimit(shown)


@case(64, "shortened")
async def model_tool_name_characters(user, length):
    if "t" * length not in (await user.summary(await user.create("lister"))).split():
        raise PastLimit("The name was shortened.")


@case(8000, "cut")
async def earlier_result_characters(user, length):
    message = {"conversationId": uuid4().hex, "agent": "recaller", "text": str(length)}
    await user.finish([await user.say(**message)])
    if await user.summary(await user.say(**message)) != str(length):
        raise PastLimit("The result was cut.")


# Limits past which work is only delayed. All the tasks have to complete.


async def _at_once(user, agent, requests):
    if not all(await user.finish(await asyncio.gather(*(user.create(agent, request) for request in requests)))):
        raise PastLimit("Some waited for room, and all completed.")


@case(256, "waited", builds_up=True)
async def running_tasks(user, count):
    await _at_once(user, "meeter", [count] * count)


@case(64, "waited", builds_up=True)
async def threads_of_one_task(user, count):
    await _at_once(user, "threads", [f"{count} {count}"])


@case(256, "waited", builds_up=True)
async def tool_threads(user, count):
    await _at_once(user, "threads", [f"{min(64, count - start)} {count}" for start in range(0, count, 64)])


@case(256, "replayed", builds_up=True)
async def suspended_runs(user, count):
    socket, ids = await user.api.socket(), [await user.create("waiter", uuid4()) for _ in range(count)]
    for id in ids:
        await socket.until(id, ["WAITING"])
    for id in ids:
        await user.ask(SIGNAL, id=id)
    if not all(await user.finish(ids)):
        raise PastLimit("Some were replayed, and all completed.")
