"""The GraphQL over HTTP specification, persisted queries and `taskRun`, on a real server and with real clients."""

import hashlib
import json
import shutil
import subprocess
from pathlib import Path

import pytest

from consigne.resolvers.replies import Failed
from consigne.server.persisted_queries import PersistedQueries
from tests.server.agents import APP, CREATE, heard, sse, sse_events, start
from tests.support.processes import ROOT

RUN = """subscription($input: TaskCreateInput!) { taskRun(input: $input) {
    task { id state waits { id } } finishedTask { outcome { summary } } userErrors { code field } } }"""


@pytest.fixture(scope="module")
def server(module_serve):
    server = module_serve(APP)
    yield server
    server.kill()
    assert "Traceback" not in server.log, server.log


def node(script, server):
    if not shutil.which("node") or not (ROOT / "node_modules/graphql-http").is_dir():
        pytest.skip("This needs Node.js and `npm ci`.")
    command = ["node", Path(__file__).with_name("node") / script, f"{server.url}/graphql", server.token]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def hashed(query):
    return {"persistedQuery": {"version": 1, "sha256Hash": hashlib.sha256(query.encode()).hexdigest()}}


async def count(api, title):
    return sum(task["title"] == title for task in (await api.query("{ tasks { nodes { title } } }"))["tasks"]["nodes"])


def test_the_official_audit_passes_whole(server):
    results = node("audit.mjs", server)
    assert len(results) >= 60
    assert [result for result in results if result["status"] != "ok"] == []


def test_apollo_and_urql_send_a_persisted_querys_text_only_once(server):
    report = node("persisted.mjs", server)
    assert {name: each["titles"] for name, each in report.items()} == {name: [f"{name} é & +"] * 2 for name in report}
    mutation = ["POST hash", "POST text"]
    assert {name: each["sent"] for name, each in report.items()} == {
        "apolloPost": [*mutation, "POST hash", "POST text", "POST hash"],
        "apolloGet": [*mutation, "GET hash", "POST text", "GET hash"],
        "urqlPost": [*mutation, "POST hash", "POST text", "POST hash"],
        "urqlGet": [*mutation, "GET hash", "GET text", "GET hash"],
    }


@pytest.mark.parametrize(
    ("accept", "status", "media_type"),
    [
        ("*/*", 200, "application/json"),
        ("application/graphql-response+json,application/json;q=0.9", 200, "application/json"),
        ("Application/GraphQL-Response+JSON; charset=utf-8", 400, "application/graphql-response+json"),
        ("application/graphql-response+json, application/json; q=0", 400, "application/graphql-response+json"),
    ],
)
async def test_an_invalid_query_gets_200_from_any_client_that_accepts_plain_json(api, accept, status, media_type):
    response = await api.http.post("/graphql", json={"query": "{ nothing }"}, headers={"Accept": accept})
    assert (response.status_code, response.headers["content-type"]) == (status, media_type)


@pytest.mark.parametrize("method", ["GET", "HEAD"])
@pytest.mark.parametrize(
    "query",
    [CREATE, RUN, "subscription($input: TaskCreateInput!) { ...F } fragment F on Subscription { x: taskRun(input: $input) { task { id } } }"],  # noqa: E501
    ids=["mutation", "taskRun", "taskRun in a fragment"],
)  # fmt: skip
async def test_nothing_is_created_by_get_whether_by_text_or_by_hash(api, method, query):
    variables = json.dumps({"input": {"agent": "echo", "request": "By GET", "idempotencyKey": "get"}})
    extensions = json.dumps(hashed(query))
    for given in ({"query": query}, {"query": query, "extensions": extensions}, {"extensions": extensions}):
        parameters, headers = {"variables": variables, **given}, {"Accept": "application/json, text/event-stream"}
        response = await api.http.request(method, "/graphql", params=parameters, headers=headers)
        assert (response.status_code, response.headers["allow"]) == (405, "POST")
    assert await count(api, "By GET") == 0


async def test_a_hash_cannot_be_given_to_another_query(api):
    extensions = hashed("{ viewer { subject role } }")
    for body, code in (
        ({"query": "{ __typename }", "extensions": extensions}, "INVALID_INPUT"),
        ({"extensions": extensions}, "PERSISTED_QUERY_NOT_FOUND"),
        ({"extensions": {"persistedQuery": []}}, "INVALID_INPUT"),
        ({"extensions": {"persistedQuery": {"version": 2, "sha256Hash": ""}}}, "PERSISTED_QUERY_NOT_SUPPORTED"),
    ):
        assert (await api.http.post("/graphql", json=body)).json()["errors"][0]["extensions"]["code"] == code


async def test_persisted_queries_work_on_a_socket(api):
    query = "query OnSocket { viewer { role } }"
    async with api.socket() as socket:
        for id, text, kinds in (("1", None, ["error"]), ("2", query, ["next", "complete"]), ("3", None, ["next"])):
            payload = {"query": text, "extensions": hashed(query)}
            await socket.send(json.dumps({"id": id, "type": "subscribe", "payload": payload}))
            assert [(await heard(socket))["type"] for _ in kinds] == kinds


def test_the_persisted_queries_used_longest_ago_are_forgotten():
    persisted, queries = PersistedQueries(), [str(number).ljust(50_000) for number in range(100)]
    kept, forgotten = (hashed(query)["persistedQuery"] for query in queries[:2])
    for query in queries:
        persisted.resolve(hashed(query)["persistedQuery"], query)
        assert persisted.resolve(kept, None) == queries[0]
    with pytest.raises(Failed):
        persisted.resolve(forgotten, None)


async def test_task_run_follows_the_same_task_after_a_lost_connection_and_completes(api):
    given = {"agent": "asker", "request": "Once?", "idempotencyKey": "once"}
    async with api.socket() as socket:
        await start(socket, "1", RUN, input=given)
        while not (waiting := (await heard(socket))["payload"]["data"]["taskRun"]["task"])["waits"]:
            pass
    async with api.socket() as socket:
        await start(socket, "1", RUN, input=given)
        again = (await heard(socket))["payload"]["data"]["taskRun"]
        assert again["task"]["id"] == waiting["id"] and again["finishedTask"] is None
        await api.answer(waiting["waits"][0]["id"], "Yes")
        while (message := await heard(socket))["type"] == "next":
            last = message["payload"]
    assert message["type"] == "complete"
    assert last["data"]["taskRun"]["finishedTask"]["outcome"] == {"summary": "Yes"}
    async with sse(api, RUN, input=given) as response:
        assert sse_events((await response.aread()).decode()) == [("next", last), ("complete", None)]
    assert await count(api, "Once?") == 1


@pytest.mark.parametrize(
    ("given", "field"), [({"agent": "echo"}, "idempotencyKey"), ({"agent": "nobody", "idempotencyKey": "k"}, "agent")]
)
async def test_task_run_tells_a_refusal_as_data_and_completes(api, given, field):
    async with sse(api, RUN, input={"request": "Refused", **given}) as response:
        (_, result), end = sse_events((await response.aread()).decode())
    assert result["data"]["taskRun"]["task"] is None and end == ("complete", None)
    assert [error["field"] for error in result["data"]["taskRun"]["userErrors"]] == [["input", field]]
    assert await count(api, "Refused") == 0
