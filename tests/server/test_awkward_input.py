"""What the transports make of awkward and oversized input."""

import asyncio
import json
import os
import re
import subprocess

import pytest
import websockets
from websockets import ConnectionClosed, InvalidStatus

from tests.server.agents import APP, CHANGED, CREATE, heard, sse, sse_events, start
from tests.support.client import until
from tests.support.pages import blocks

VIEWER = "{ viewer { role } }"
ADMIN = {"data": {"viewer": {"role": "ADMIN"}}}
JSON = {"Content-Type": "application/json"}
LISTED = "https://app.example.com"
LIMIT = 300_000


@pytest.fixture(scope="module")
def server(module_serve):
    sizes = {"max_body_bytes": LIMIT, "max_socket_message_bytes": LIMIT, "max_file_bytes": LIMIT}
    server = module_serve(
        APP, **sizes, max_socket_subscriptions=3, origins="http://localhost:5173, https://App.example.com/"
    )
    yield server
    server.kill()
    assert "Traceback" not in server.log, server.log


def connect(server, **options):
    options = {"subprotocols": ["graphql-transport-ws"], "proxy": None, **options}
    return websockets.connect(server.url.replace("http", "ws") + "/graphql", **options)


def nested(depth):
    return f'{{"query": "{VIEWER}", "variables": {{"x": {"[" * (depth - 2)}{"]" * (depth - 2)}}}}}'


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b"", 400, "not valid JSON"),
        (b"5", 400, "JSON object"),
        (b'"x"', 400, "JSON object"),
        (b'[{"query": "{ viewer { role } }"}]', 400, "JSON object"),
        (b'{"query": "\xff"}', 400, "utf-8"),
        (b'{"query": NaN}', 400, "NaN"),
        (b'{"query": ' + b"9" * 5000 + b"}", 400, "digits"),
        (b"{}", 400, "`query`"),
        (b'{"query": "{a}", "variables": []}', 400, "`variables`"),
        (b'{"query": "{a}", "operationName": 1}', 400, "`operationName`"),
        (nested(101), 413, "CONSIGNE_MAX_JSON_DEPTH"),
        (nested(100_000), 413, "CONSIGNE_MAX_JSON_DEPTH"),
        (b" " * (LIMIT + 1), 413, "CONSIGNE_MAX_BODY_BYTES"),
        (b'{"query": "subscription { waitsChanged { id } }"}', 400, "text/event-stream"),
    ],
    ids=lambda value: str(value)[:24],
)
async def test_a_request_that_cannot_be_read_is_refused_with_its_cause(api, body, status, cause):
    response = await api.http.post("/graphql", content=body, headers=JSON)
    assert response.status_code == status
    assert cause in response.json()["errors"][0]["message"]


async def test_a_request_at_the_limits_or_saved_with_a_byte_order_mark_is_served(api):
    for body in (nested(100), nested(3).ljust(LIMIT), "\ufeff" + nested(3)):
        assert (await api.http.post("/graphql", content=body, headers=JSON)).json() == ADMIN


async def test_a_body_of_undeclared_length_is_cut_off_at_the_limit(api):
    async def chunks():
        for _ in range(40):
            yield b" " * 10_000

    for path, setting in [("/graphql", "MAX_BODY_BYTES"), ("/files", "MAX_FILE_BYTES")]:
        response = await api.http.post(path, content=chunks(), headers=JSON)
        assert (response.status_code, setting in response.text) == (413, True)
    assert await api.upload(b"x" * LIMIT)


async def test_a_form_is_not_mistaken_for_a_file(api):
    response = await api.http.post("/files", files={"file": b"content"})
    assert (response.status_code, "--data-binary" in response.text) == (400, True)


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        ("", "Syntax Error"),
        ("subscription { taskChanged(", "Syntax Error"),
        ("{ viewer { name } }", "Cannot query field 'name'"),
        ("query A { transports } query B { transports }", "operationName"),
        ("query($id: ID!) { task(id: $id) { id } }", r"\$id"),
        ("{ a" * 5000 + "}" * 5000, "CONSIGNE_MAX_QUERY_DEPTH"),
        ("{" + " a" * 100_000 + "}", "CONSIGNE_MAX_QUERY_FIELDS"),
        ("{ viewer { ...F } } fragment F on Viewer { ...F }", "within itself"),
        ('subscription { taskChanged(taskId: "7") { id } }', "malformed"),
        ("subscription { waitsChanged { id } tasksChanged { taskId } }", "only one top level field"),
    ],
    ids=lambda value: value[:24],
)
async def test_a_bad_document_gets_its_error_on_every_transport_and_every_time(api, document, cause):
    async with api.socket() as socket:
        for _ in range(2):
            await start(socket, "1", document)
            message = await heard(socket)
            assert message["type"] == "error" and re.search(cause, message["payload"][0]["message"])
    async with sse(api, document) as response:
        assert sse_events((await response.aread()).decode()) == [
            ("next", {"errors": message["payload"]}),
            ("complete", None),
        ]


async def test_errors_give_their_line_and_column_whatever_ends_the_lines(api):
    reply = await api.reply("\n{ a\r\n  b\r\rc }")
    locations = [tuple(error["locations"][0].values()) for error in reply["errors"]]
    assert locations == [(2, 3), (3, 3), (5, 1)]


async def test_an_error_does_not_echo_a_long_input(api):
    reply = await api.reply("query($first: Int!) { tasks(first: $first) { totalCount } }", first="x" * 200_000)
    assert "Int cannot represent" in reply["errors"][0]["message"] and len(str(reply)) < 5000


async def test_every_kind_of_operation_runs_on_a_socket_in_text_frames(api):
    async with api.socket() as socket:
        await start(socket, "é\ud83d", VIEWER)
        assert isinstance(frame := await socket.recv(), str)
        assert json.loads(frame) == {"id": "é\ud83d", "type": "next", "payload": ADMIN}
        assert (await heard(socket))["type"] == "complete"
        await start(socket, "1", CREATE, input={"agent": "asker", "request": "Go"})
        task_id = (await heard(socket))["payload"]["data"]["taskCreate"]["task"]["id"]
        assert await heard(socket) == {"id": "1", "type": "complete"}

        async def state():
            await start(socket, "1", "query($id: ID!) { task(id: $id) { state } }", id=task_id)
            result, _ = await heard(socket), await heard(socket)
            return result["payload"]["data"]["task"]["state"]

        await until(state, "WAITING".__eq__)
        await api.answer((await api.wait(task_id, "QUESTION"))["id"], "Yes")
        await until(state, "COMPLETED".__eq__)
        await socket.send('{"type": "ping"}')
        assert await heard(socket) == {"type": "pong"}


async def test_a_mutation_runs_whole_though_its_client_leaves_at_once(api):
    create = 'taskCreate(input: {agent: "echo", request: "Left"}) { task { id } }'
    async with api.socket() as socket:
        await start(socket, "1", f"mutation {{ a: {create} b: {create} }}")
    await until(
        lambda: api.query('{ tasks(filter: {text: "Left"}) { totalCount } }'), {"tasks": {"totalCount": 2}}.__eq__
    )


async def test_a_socket_holds_a_limited_number_of_subscriptions(api):
    task_id = await api.create("echo")
    await api.finished(task_id)
    async with api.socket() as socket:
        for id in "abcd":
            await start(socket, id, CHANGED, id=task_id)
            message = await heard(socket)
            assert (message["id"], message["type"]) == (id, "error" if id == "d" else "next")
        assert "CONSIGNE_MAX_SOCKET_SUBSCRIPTIONS" in message["payload"][0]["message"]
        await socket.send('{"id": "a", "type": "complete"}')
        await start(socket, "a", CHANGED, id=task_id)
        assert (await heard(socket))["type"] == "next"


async def test_a_flood_of_mutations_on_one_socket_is_slowed_and_none_is_refused(api):
    async def flood():
        for number in range(600):
            await start(socket, str(number), CREATE, input={"agent": "echo", "request": "Flood"})

    async def replies():
        return [await heard(socket) for _ in range(1200)]

    async with api.socket() as socket:
        _, messages = await asyncio.gather(flood(), replies())
    assert len({m["payload"]["data"]["taskCreate"]["task"]["id"] for m in messages if m["type"] == "next"}) == 600


async def test_a_path_that_serves_nothing_is_refused_cleanly(server, api):
    for path in ("/console/%00", "/console/%2e%2e/settings.py", "/console/" + "x" * 5000, "/graphiql/", "/files/%ff"):
        assert (await api.http.get(path)).status_code == 404
    for path in ("/", "/console/icon.svg"):
        with pytest.raises(InvalidStatus, match="403"):
            await websockets.connect(server.url.replace("http", "ws") + path, proxy=None)


FEED = json.dumps({"id": "1", "type": "subscribe", "payload": {"query": "subscription { waitsChanged { id } }"}})


@pytest.mark.parametrize(
    ("frames", "code"),
    [
        (["{"], 4400),
        (["5"], 4400),
        ([b"{}"], 4400),
        (['{"type": "start"}'], 4400),
        (['{"type": "subscribe", "payload": {"query": "{a}"}}'], 4400),
        (['{"type": "subscribe", "id": "1", "payload": 5}'], 4400),
        (["[" * 100_000], 4400),
        ([FEED, FEED], 4409),
        (['{"type": "connection_init"}'], 4429),
        ([" " * (LIMIT + 1)], 1009),
    ],
    ids=lambda value: str(value)[:24],
)
async def test_a_breach_of_the_socket_protocol_closes_with_its_code_and_a_reason(api, frames, code):
    async with api.socket() as socket:
        with pytest.raises(ConnectionClosed) as closed:
            for frame in frames:
                await socket.send(frame)
            while await heard(socket):
                pass
    assert closed.value.rcvd.code == code and closed.value.rcvd.reason


@pytest.mark.parametrize(
    ("protocol", "frame", "code"),
    [
        ("graphql-transport-ws", FEED, 4401),
        ("graphql-transport-ws", '{"type": "connection_init"}', 4403),
        ("graphql-transport-ws", '{"type": "connection_init", "payload": {"authorization": "Bearer no"}}', 4403),
        pytest.param("graphql-transport-ws", '{"type": "ping"}'.ljust(70_000), 1009, id="long before its token"),
        ("graphql-ws", '{"type": "connection_init"}', 4406),
    ],
)
async def test_a_socket_gets_nothing_without_a_token_or_in_the_legacy_protocol(server, protocol, frame, code):
    with pytest.raises(ConnectionClosed) as closed:
        async with connect(server, subprotocols=[protocol]) as socket:
            await socket.send(frame)
            await heard(socket)
    assert closed.value.rcvd.code == code


async def test_http_and_sse_need_a_token_but_the_health_check_does_not(server):
    async with server.client("wrong") as stranger:
        async with sse(stranger, "subscription { waitsChanged { id } }") as response:
            assert response.status_code == 401
        del stranger.http.headers["Authorization"]
        assert (await stranger.reply(VIEWER))["errors"][0]["extensions"] == {"code": "UNAUTHENTICATED"}
        assert (await stranger.http.get("/graphql", params={"query": VIEWER})).status_code == 401
        assert (await stranger.http.get("/healthz")).status_code == 200


async def test_get_reads_but_never_writes(api):
    assert (await api.http.get("/graphql", params={"query": VIEWER})).json() == ADMIN
    mutation = 'mutation { taskCreate(input: {agent: "echo", request: "Go"}) { task { id } } }'
    assert (await api.http.get("/graphql", params={"query": mutation})).status_code == 405
    assert (await api.http.get("/nothing")).json()["errors"][0]["extensions"] == {"code": "NOT_FOUND"}


async def test_only_the_servers_own_and_the_listed_origins_get_anything(server, api):
    for origin in ("https://elsewhere.example", "null", f"{LISTED}.elsewhere.example", "http://127.0.0.1:1"):
        response = await api.http.post("/graphql", json={"query": VIEWER}, headers={"Origin": origin})
        assert response.status_code == 403 and "access-control-allow-origin" not in response.headers
        with pytest.raises(InvalidStatus, match="403"):
            await connect(server, origin=origin)
    for origin in (server.url, LISTED):
        assert (await api.http.post("/graphql", json={"query": VIEWER}, headers={"Origin": origin})).json() == ADMIN
        async with api.socket(origin=origin):
            pass
    asking = {
        "Origin": LISTED,
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "authorization",
    }
    assert (await api.http.options("/graphql", headers=asking)).headers["access-control-allow-origin"] == LISTED


async def test_pages_run_only_the_scripts_that_they_name(api):
    for path in ("/", "/graphql", "/graphiql/page.js"):
        response = (await api.http.get(path)).raise_for_status()
        scripts = re.search(r"script-src ([^;]*)", response.headers["content-security-policy"])[1].split()
        assert all(source == "'self'" or re.search(r"@\d.*\.(js|css)$", source) for source in scripts)
    page = (await api.http.get("/graphql")).text
    assert page.count("https://") == page.count("integrity=")


async def test_the_examples_in_graphiql_run_as_they_are(api):
    create, *others = (await api.http.get("/graphiql/examples.graphql")).text.split("\n\n\n")
    task_id = (await api.mutate(create))["task"]["id"]
    assert (await api.finished(task_id, timeout=20))["state"] == "COMPLETED"
    for example in others:
        async with api.subscribe(example, newestTask=task_id) as results:
            assert await asyncio.wait_for(anext(results), 10)


async def test_the_examples_in_the_docs_run(server, api, tmp_path):
    task_id = await api.create("echo", "Documented")
    variables = {"id": task_id, "after": (await api.finished(task_id, "cursor"))["cursor"]}
    for example in blocks("subscriptions.md", "graphql"):
        async with api.subscribe(example, **variables) as results:
            assert await anext(results)
    minting, revoking = blocks("access.md", "graphql")
    await api.mutate(revoking, tokenId=(await api.mutate(minting, id=task_id))["id"])

    (tmp_path / "report.pdf").write_bytes(b"%PDF")
    env = {"PATH": os.environ["PATH"], "URL": server.url, "TOKEN": server.token, "TASK": task_id}
    commands = blocks("access.md", "sh") + blocks("http.md", "sh")
    for command, expected in zip(commands, ["ADMIN", "Documented", "uploadId"], strict=True):
        assert expected in subprocess.check_output(command, shell=True, cwd=tmp_path, env=env, text=True, timeout=30)
