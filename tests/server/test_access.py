"""Tokens, subscriptions and downloads, across two servers on one database."""

import asyncio
import stat
from pathlib import Path

import asyncpg
import pytest
from websockets import ConnectionClosed

from tests.server.agents import APP, CHANGED, EVENTS, PROGRESS, heard, mint, sse, sse_events, start, start_pair
from tests.support.client import GraphQLErrors, until

VIEWER = "{ viewer { subject role } }"
REVOKE = "mutation($id: ID!) { tokenRevoke(id: $id) { deletedId userErrors { code } } }"


@pytest.fixture(scope="module")
def pair(module_serve, module_db_url):
    servers = start_pair(module_serve, module_db_url, link_seconds=2)
    yield servers
    for server in servers:
        server.kill()


@pytest.fixture
def server(pair):
    return pair[0]


@pytest.fixture
async def alice(server, api):
    async with server.client((await mint(api, "alice"))["token"]) as client:
        yield client


async def status(server, token):
    async with server.client(token) as client:
        return (await client.http.post("/graphql", json={"query": VIEWER})).status_code


async def first_error(client, document, **variables):
    with pytest.raises(GraphQLErrors) as raised:
        async with client.subscribe(document, **variables) as results:
            await anext(results)
    return raised.value.errors


async def test_another_members_task_looks_like_no_task_in_every_subscription(server, api, alice):
    task_id = await alice.create("asker")
    absent_id = f"task_{'0' * 34}"
    async with alice.subscribe(EVENTS, id=task_id) as own:
        await anext(own)
        for token in [await mint(api, "bob"), await mint(api, "alice", "SIGNALLER")]:
            async with server.client(token["token"]) as stranger:
                for document in (PROGRESS, EVENTS, CHANGED):
                    errors = await first_error(stranger, document, id=task_id)
                    assert errors == await first_error(stranger, document, id=absent_id)
                    assert errors[0]["extensions"]["code"] == "NOT_FOUND"


async def test_lists_tell_a_member_of_its_own_tasks_and_of_questions_put_to_it(server, api, alice):
    async with (
        server.client((await mint(api, "carol"))["token"]) as carol,
        carol.subscribe("subscription { tasksChanged { taskId } }") as tasks,
        carol.subscribe("subscription { waitsChanged { taskTitle task { id } } }") as waits,
    ):
        await anext(tasks), await anext(waits)
        await alice.wait(await alice.create("asker", "Private"), "QUESTION")
        await alice.create("asker", "For Carol", input="carol")
        assert await anext(waits) == {"waitsChanged": [{"taskTitle": "For Carol", "task": None}]}
        own_id = await carol.create("echo")
        assert await anext(tasks) == {"tasksChanged": [{"taskId": own_id}]}


async def test_a_confined_token_follows_its_subtree_alone_and_shares_no_message_with_a_wider_one(server, alice):
    root_id = await alice.create("parent")
    await alice.wait(root_id, "QUESTION")
    child_id = (await alice.task(root_id, "delegations { nodes { child { id } } }"))["delegations"]["nodes"][0][
        "child"
    ]["id"]
    document = "subscription($id: ID!) { taskChanged(taskId: $id) { parent { id } } }"
    async with server.client((await mint(alice, "alice", taskId=child_id))["token"]) as confined:
        assert (await first_error(confined, EVENTS, id=root_id))[0]["extensions"]["code"] == "NOT_FOUND"
        async with alice.subscribe(document, id=child_id) as first, alice.subscribe(document, id=child_id) as second:
            assert await anext(first) == await anext(second) == {"taskChanged": {"parent": {"id": root_id}}}
            async with confined.subscribe(document, id=child_id) as narrow:
                assert await anext(narrow) == {"taskChanged": {"parent": None}}
        assert (await mint(confined, "alice"))["userErrors"] == [{"code": "FORBIDDEN", "field": ["input", "taskId"]}]
        assert (await mint(confined, "alice", taskId=root_id))["userErrors"][0]["code"] == "NOT_FOUND"


async def test_a_minted_token_is_no_stronger_wider_or_longer_lived_than_its_issuer(server, api, alice):
    async def refusal(client, *arguments, **fields):
        return (await mint(client, *arguments, **fields))["userErrors"][0]["code"]

    assert await refusal(alice, "alice", "ADMIN") == await refusal(alice, "bob") == "FORBIDDEN"
    assert await refusal(alice, "alice", taskId=await api.create("echo")) == "NOT_FOUND"
    assert await refusal(alice, "alice", expiresInSeconds=0) == await refusal(api, " ") == "INVALID_INPUT"
    issuer = await mint(api, "dave", expiresInSeconds=60)
    async with server.client(issuer["token"]) as dave:
        minted = await mint(dave, "dave", "VIEWER", expiresInSeconds=86_400)
        assert minted["expiresAt"] == issuer["expiresAt"]
    async with server.client(minted["token"]) as viewer:
        assert await viewer.query(VIEWER) == {"viewer": {"subject": "dave", "role": "VIEWER"}}
        assert await refusal(viewer, "dave", "VIEWER") == "FORBIDDEN"
    assert (await alice.query(REVOKE, id=issuer["id"]))["tokenRevoke"]["userErrors"] == [{"code": "NOT_FOUND"}]


@pytest.mark.parametrize("where", [0, 1], ids=["same server", "second server"])
async def test_revoking_a_token_ends_the_subscriptions_of_those_that_it_minted(pair, api, where):
    issuer = await mint(api, "erin")
    async with pair[0].client(issuer["token"]) as erin:
        task_id, token = await erin.create("asker"), (await mint(erin, "erin", "VIEWER"))["token"]
    async with (
        pair[where].client(token) as reader,
        reader.socket() as socket,
        sse(reader, CHANGED, id=task_id) as stream,
    ):
        await start(socket, "1", CHANGED, id=task_id)
        await heard(socket)
        await api.mutate(REVOKE, id=issuer["id"])
        with pytest.raises(ConnectionClosed, match=r"4403.*revoked"):
            while await heard(socket):
                pass
        *_, (_, last), (end, _) = sse_events((await stream.aread()).decode())
        assert (last["errors"][0]["extensions"]["code"], end) == ("UNAUTHENTICATED", "complete")
    assert await status(pair[where], token) == 401


async def test_a_link_gives_its_own_file_on_any_server_and_expires_as_a_token_does(pair, api, alice):
    content, name = b"<script>alert(1)</script>\x00\xff", 'résumé "1";.html'
    task_id = await alice.create("copier", name, files=[{"name": "in", "uploadId": await alice.upload(content)}])
    await alice.finished(task_id)
    brief = (await mint(api, "alice", expiresInSeconds=2))["token"]
    async with pair[1].client("no token") as anyone, pair[1].client(brief) as reader, reader.socket() as socket:
        source, copy = (await alice.task(task_id, "workingSet { nodes { id url } }"))["workingSet"]["nodes"]
        response = await anyone.http.get(copy["url"])
        assert response.content == content
        assert response.headers["content-disposition"].startswith("attachment; ")
        assert response.headers["content-disposition"].endswith("UTF-8''r%C3%A9sum%C3%A9%20%221%22%3B.html")
        assert response.headers["x-content-type-options"] == "nosniff"
        claim, expiry, token_id, signature = copy["url"].split(".")
        for forged in [
            claim,
            copy["url"].replace(copy["id"], source["id"]),
            f"{claim}.9{expiry}.{token_id}.{signature}",
            f"{claim}.{expiry}.{signature}",
            f"{claim}.é",
        ]:
            assert (await alice.http.get(forged)).status_code == 404
        with pytest.raises(ConnectionClosed, match=r"4403.*expired"):
            await heard(socket)
        await until(lambda: anyone.http.get(copy["url"]), lambda response: response.status_code == 404)
    assert await status(pair[0], brief) == 401


async def test_an_upload_needs_a_token_that_writes_and_serves_its_owner_alone(server, api, alice):
    upload_id = await alice.upload(b"Alice's")
    for token, expected in [("wrong", 401), ((await mint(api, "alice", "VIEWER"))["token"], 403)]:
        async with server.client(token) as client:
            assert (await client.http.post("/files", content=b"x")).status_code == expected
    async with server.client((await mint(api, "bob"))["token"]) as bob:
        with pytest.raises(AssertionError, match="NOT_FOUND"):
            await bob.create("echo", files=[{"name": "a", "uploadId": upload_id}])


async def test_tokens_reach_no_log_and_no_table(pair, module_db_url, alice):
    await alice.http.get(f"/files/{alice.token}?token={alice.token}")
    await alice.reply(f"{{ {alice.token} }}")
    async with alice.socket() as socket:
        await socket.send(alice.token)
        await socket.wait_closed()
    if module_db_url.startswith("sqlite"):
        database = Path(module_db_url.removeprefix("sqlite://"))
        stored = b"".join(path.read_bytes() for path in database.parent.iterdir() if path.is_file()).decode("latin-1")
    else:
        connection = await asyncpg.connect(module_db_url)
        stored = str(await connection.fetch("SELECT array_agg(t::text) FROM consigne_token t"))
        await connection.close()
    assert "alice" in stored
    for token in (alice.token, pair[0].token):
        assert token not in stored + pair[0].log + pair[1].log


async def test_the_first_start_makes_a_private_admin_token_that_lasts_until_it_is_replaced(serve, db_url):
    first = await asyncio.to_thread(serve, APP, db_url, token=None)
    made = first.token
    folder = (
        Path(db_url.removeprefix("sqlite://")).parent if db_url.startswith("sqlite") else serve.folder / ".consigne"
    )
    (file,) = folder.glob("*.token")
    assert (file.read_text().strip(), stat.S_IMODE(file.stat().st_mode)) == (made, 0o600)
    async with first.client() as admin:
        minted = (await mint(admin, "frank"))["token"]
    if db_url.startswith("postgres"):
        file.unlink()  # As on another machine, which makes its own.
    second = serve(APP, db_url, token=None)
    assert [await status(server, token) for server in (first, second) for token in (made, second.token)] == [200] * 4
    replaced = serve(APP, db_url, token="chosen")
    assert [await status(replaced, token) for token in (made, minted, "chosen")] == [401, 401, 200]
    await until(lambda: status(first, minted), lambda code: code == 401)
