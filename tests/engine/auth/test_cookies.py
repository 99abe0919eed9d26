"""What a browser's cookie can and cannot do, against a real server."""

import json

import pytest
import websockets

from consigne import NewTask, Role, Viewer
from tests.engine.auth.test_sign_in import VIEWER, running
from tests.support.client import until

ADA, BOB = {"cookie": "session=s1"}, {"cookie": "session=s2"}


@pytest.fixture
async def site(tmp_path):
    sessions = {"s1": Viewer("ada"), "s2": Viewer("bob")}

    async def authenticate(headers, cookies):
        return sessions.get(cookies.get("session"))

    async with running(str(tmp_path / "db"), authenticate, origins=["*"]) as server:
        server.sessions = sessions
        yield server


async def test_over_plain_http_another_sites_image_does_not_carry_the_users_authority(site):
    """Browsers send `Sec-Fetch-Site` only over HTTPS, and no `Origin` with a plain GET."""

    async def status(**headers):
        return (await site.http.get("/graphql", params={"query": VIEWER}, headers=ADA | headers)).status_code

    browser = {"user-agent": "Mozilla/5.0 (X11; Linux x86_64)"}
    assert [await status(**browser), await status(**browser, referer="http://other.example/page")] == [401, 401]
    assert [await status(**browser, referer=f"{site.url}/page"), await status()] == [200, 200]


async def test_a_form_a_stream_and_a_socket_of_another_origin_get_nothing_by_cookie(site):
    create = json.dumps({"query": 'mutation { taskCreate(input: {agent: "asker", request: "a=b"}) { task { id } } }'})
    follow = {"query": "subscription { waitsChanged { id } }"}
    insecure_twin = {"origin": site.url, "x-forwarded-proto": "https"}
    for foreign in ({"origin": "https://other.example"}, {"sec-fetch-site": "cross-site"}, insecure_twin):
        form = {"content-type": "application/x-www-form-urlencoded"}
        assert (await site.http.post("/graphql", content=create, headers=ADA | foreign | form)).status_code == 401
        headers = ADA | foreign | {"accept": "text/event-stream"}
        async with site.http.stream("GET", "/graphql", params=follow, headers=headers) as stream:
            assert stream.status_code == 401
        options = {"subprotocols": ["graphql-transport-ws"], "additional_headers": ADA | foreign, "proxy": None}
        async with websockets.connect(site.url.replace("http", "ws") + "/graphql", **options) as socket:
            await socket.send('{"type": "connection_init"}')
            with pytest.raises(websockets.ConnectionClosed, match="4403"):
                await socket.recv()
    assert await site.engine.tasks() == []


async def test_a_cookie_users_download_link_works_only_while_that_user_is_signed_in(site):
    await site.engine.create_task(NewTask("desk", "Go"), viewer=site.sessions["s1"])

    async def files():
        query = {"query": "{ tasks { nodes { workingSet { nodes { url } } } } }"}
        reply = await site.http.post("/graphql", json=query, headers=ADA)
        return reply.json()["data"]["tasks"]["nodes"][0]["workingSet"]["nodes"]

    async def status(headers):
        return (await site.http.get(link, headers=headers)).status_code

    link = (await until(files, bool))[0]["url"]
    assert [await status(ADA), await status(ADA | {"sec-fetch-site": "cross-site"})] == [200, 200]
    assert [await status(BOB), await status({})] == [404, 401]
    site.sessions["s1"] = Viewer("ada", Role.SIGNALLER)
    assert await status(ADA) == 404
    del site.sessions["s1"]
    assert await status(ADA) == 401
