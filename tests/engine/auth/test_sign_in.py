"""JWTs, `@app.authenticate` and embedded tokens, against a real server and a real key server."""

import asyncio
import contextlib
import json
import threading
import time
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import httpx
import jwt
import pytest
import websockets
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from pydantic import ValidationError
from websockets import ConnectionClosed

from consigne import App, NewTask, Role, Settings, Viewer
from tests.engine.auth import agents
from tests.support.client import Client, until

VIEWER = "{ viewer { subject role groups } }"
FOLLOW = "subscription { waitsChanged { id } }"
KEYS = {"old": rsa.generate_private_key(65537, 2048), "new": ec.generate_private_key(ec.SECP256R1())}
ALGORITHMS = {"old": "RS256", "new": "ES256"}
SHARED = {"kty": "oct", "kid": "shared", "k": jwt.utils.base64url_encode(b"s" * 32).decode()}


def signed(key_id="old", key=None, **claims):
    usual = {"sub": "ada", "iss": "https://id.example", "aud": "desk", "exp": time.time() + 600}
    claims = {name: value for name, value in (usual | claims).items() if value is not None}
    return jwt.encode(
        claims, jwt.Key.load(key or KEYS[key_id], ALGORITHMS[key_id]), ALGORITHMS[key_id], {"kid": key_id}
    )


@pytest.fixture
def provider():
    """Publishes the keys named in `published`, or fails while that is None."""
    state = SimpleNamespace(published=["old"], fetches=0)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            state.fetches += 1
            keys = [
                jwt.get_algorithm_by_name(ALGORITHMS[id]).to_jwk(KEYS[id].public_key(), as_dict=True) | {"kid": id}
                for id in state.published or ()
            ]
            self.send_response(200 if state.published else 502)
            self.end_headers()
            self.wfile.write(json.dumps({"keys": [*keys, SHARED]}).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        state.settings = {
            "jwks_url": f"http://127.0.0.1:{http.server_port}/keys",
            "jwt_issuer": "https://id.example",
            "jwt_audience": "desk",
            "jwt_roles": "leads=member, platform=ADMIN",
        }
        yield state
        http.shutdown()


@contextlib.asynccontextmanager
async def running(db_url, authenticate=None, **settings):
    app = App()
    app.registry = agents.app.registry
    if authenticate:
        app.authenticate(authenticate)
    server = app.asgi(db_url, token="admin-token", recheck_seconds=0.05, **settings)
    async with agents.served(server, server.lifespan()) as url, httpx.AsyncClient(base_url=url, verify=False) as http:

        async def ask(token=None, **headers):
            headers |= {"authorization": f"Bearer {token}"} if token else {}
            reply = await http.post("/graphql", json={"query": VIEWER}, headers=headers)
            return reply.json()["data"]["viewer"] if reply.status_code == 200 else reply.status_code

        yield SimpleNamespace(url=url, http=http, ask=ask, engine=server.service.engine)


async def test_only_a_jwt_that_is_right_in_every_way_is_accepted(db_url, provider):
    claims = jwt.decode(signed(), options={"verify_signature": False})
    wrong = {
        "expired": signed(exp=time.time() - 1),
        "endless": signed(exp=None),
        "early": signed(nbf=time.time() + 300),
        "unsigned": jwt.encode(claims, None, "none", {"kid": "old"}),
        "shared key": jwt.encode(claims, jwt.PyJWK(SHARED), "HS256", {"kid": "shared"}),
        "other audience": signed(aud="billing"),
        "no audience": signed(aud=None),
        "other issuer": signed(iss="https://id.example.org"),
        "other key": signed(key=rsa.generate_private_key(65537, 2048)),
        "unknown key": signed("new"),
        "nobody": signed(sub=" "),
        "the admin's name": signed(sub="admin"),
        "odd groups": signed(groups=[{"name": "leads"}]),
        "cut short": signed()[:-9],
        "malformed": "eyJ.a.b",
    }
    async with running(db_url, **provider.settings) as server:
        assert await server.ask(signed()) == {"subject": "ada", "role": "REQUESTER", "groups": []}
        assert (await server.ask(signed(groups="leads")))["role"] == "MEMBER"
        assert (await server.ask(signed(groups=["leads", "platform"], aud=["desk", "shop"])))["role"] == "ADMIN"
        assert (await server.ask("admin-token"))["subject"] == "admin"
        statuses = await asyncio.gather(*map(server.ask, wrong.values()))
        assert dict(zip(wrong, statuses, strict=True)) == dict.fromkeys(wrong, 401)
        async with Client(server.url, signed(groups=["leads"])) as lead:
            assert await lead.upload(b"Receipt")
            minted = await lead.query('mutation { tokenCreate(input: {subject: "ada", role: MEMBER}) { token } }')
            assert minted["tokenCreate"]["token"] is None


async def test_a_rotated_key_is_picked_up_and_an_outage_lets_nobody_new_in(db_url, provider):
    async with running(db_url, jwks_seconds=0.01, **provider.settings) as server:
        before = signed()
        async with Client(server.url, before) as ada, ada.socket() as socket:
            provider.published = ["new"]
            after = signed("new")
            assert (await server.ask(after))["subject"] == "ada"
            await asyncio.wait_for(socket.wait_closed(), 30)
            assert (socket.close_code, await server.ask(before)) == (4403, 401)

        provider.published, fetches = None, provider.fetches
        await until(lambda: server.ask(after), lambda _: provider.fetches > fetches)
        newcomers = [signed("new", sub=f"user-{number}") for number in range(20)]
        assert await asyncio.gather(*map(server.ask, newcomers)) == [503] * 20
        assert provider.fetches < fetches + 10 and (await server.ask(after))["subject"] == "ada"
        provider.published = ["new"]
        assert (await server.ask(newcomers[0]))["subject"] == "user-0"


async def test_a_jwts_expiry_ends_its_subscriptions(db_url, provider):
    async with running(db_url, **provider.settings) as server, Client(server.url, signed()) as ada:
        accept = {"accept": "text/event-stream"}
        async with (
            ada.subscribe(FOLLOW) as results,
            ada.http.stream("POST", "/graphql", json={"query": FOLLOW}, headers=accept) as stream,
        ):
            await anext(results)
            server.engine.clock.offset += 601 * 10**6
            with pytest.raises(ConnectionClosed, match=r"4403.*expired"):
                await anext(results)
            assert b"UNAUTHENTICATED" in await stream.aread()


@pytest.mark.logs_errors("The session store is down")
async def test_a_cookie_counts_only_from_the_servers_own_origin(db_url):
    sessions = {"s1": Viewer("ada", expires_at=datetime.now(UTC) + timedelta(hours=1))}

    async def authenticate(headers, cookies):
        if "x-break" in headers:
            raise KeyError("The session store is down")
        bearer = headers.get("Authorization", "").removeprefix("Bearer ")
        return sessions.get(cookies.get("session") or headers.get("x-user") or bearer)

    async def opened(origin, **payload):
        options = {"subprotocols": ["graphql-transport-ws"], "additional_headers": cookie, "proxy": None}
        socket = await websockets.connect(server.url.replace("http", "ws") + "/graphql", origin=origin, **options)
        await socket.send(json.dumps({"type": "connection_init", "payload": payload}))
        await socket.recv()
        return socket

    cookie, other = {"cookie": "theme=dark; session=s1", "x-user": "s1"}, "https://other.example"
    async with running(db_url, authenticate, origins=["*"]) as server:
        for own in ({}, {"origin": server.url}):
            assert (await server.ask(**cookie, **own))["subject"] == "ada"
        assert (await server.http.post("/files", content=b"x", headers=cookie)).status_code == 200
        for foreign in ({"origin": other}, {"origin": "null"}, {"sec-fetch-site": "same-site"}):
            assert [await server.ask(token, **cookie, **foreign) for token in (None, "junk")] == [401, 401]
            assert (await server.http.post("/files", content=b"x", headers=cookie | foreign)).status_code == 401
            assert (await server.ask("s1", **foreign))["subject"] == "ada"
        with pytest.raises(ConnectionClosed, match="4403"):
            await opened(other, authorization="Bearer junk")
        assert await server.ask(**cookie, **{"x-break": "1"}) == 503

        for socket in [await opened(server.url), await opened(other, authorization="Bearer s1")]:
            sessions.clear()
            await asyncio.wait_for(socket.wait_closed(), 30)
            assert socket.close_code == 4403


async def test_an_embedded_engines_token_works_until_it_is_revoked_and_so_do_its_links(db_url):
    async with running(db_url) as server, agents.app.start(db_url) as embedded:
        minted, kept = [await embedded.create_token("ada", Role.MEMBER, groups=["staff"]) for _ in range(2)]
        assert await server.ask(minted.token) == {"subject": "ada", "role": "MEMBER", "groups": ["staff"]}
        task = await embedded.create_task(NewTask("desk", "Go"), viewer=agents.MEMBER)
        links = []
        async with Client(server.url, minted.token) as first, Client(server.url, kept.token) as second:
            mint = 'mutation { tokenCreate(input: {subject: "ada", role: VIEWER}) { token userErrors { code } } }'
            async with Client(server.url, (await first.mutate(mint))["token"]) as descendant:
                for client in (first, descendant, second):
                    found = await client.until(
                        task.id, "workingSet { nodes { url } }", lambda t: t["workingSet"]["nodes"]
                    )
                    links.append(found["workingSet"]["nodes"][0]["url"])
        assert [(await server.http.get(link)).status_code for link in links] == [200, 200, 200]
        await embedded.revoke_token(minted.id)
        assert [(await server.http.get(link)).status_code for link in links] == [404, 404, 200]
        await until(lambda: server.ask(minted.token), lambda status: status == 401)


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"jwks_url": "https://id.example/keys", "jwt_issuer": "id"}, "also set CONSIGNE_JWT_AUDIENCE"),
        ({"jwt_roles": "leads"}, "leads=MEMBER"),
        ({"jwt_roles": "leads=BOSS"}, "REQUESTER"),
    ],
)
def test_half_a_configuration_is_refused(settings, complaint):
    with pytest.raises(ValidationError, match=complaint):
        Settings(**settings)
