"""The schema as a `strawberry.Schema`, and an operator's extensions on every transport."""

import asyncio
import json
import logging
import socket

import pytest
import strawberry
import uvicorn
from graphql import GraphQLError
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from strawberry.extensions import DisableIntrospection, MaskErrors, ParserCache, SchemaExtension, ValidationCache
from strawberry.extensions.tracing import OpenTelemetryExtension

from consigne import NewTask
from consigne.models import Task
from consigne.resolvers.api import schema as plain_schema
from tests.server.agents import CHANGED, CREATE, EVENTS, PROGRESS, app, heard, sse, sse_events, start
from tests.support.client import Client, until
from tests.support.pages import blocks

ECHO = {"agent": "echo", "request": "Hello", "input": {"a": [1, None]}}


class Stamp(SchemaExtension):
    def get_results(self):
        return {"subject": self.execution_context.context.viewer.subject}


@pytest.fixture
async def hosted(tmp_path):
    """Serves `app.asgi(**options)` in this process, and gives it with a client."""
    stops = []

    async def host(**options):
        asgi = app.asgi(tmp_path / "consigne.db", token="secret", **options)
        running, listener = asgi.running(), socket.create_server(("127.0.0.1", 0))
        await running.__aenter__()
        server = uvicorn.Server(uvicorn.Config(asgi, lifespan="off", log_config=None))
        serving = asyncio.create_task(server.serve([listener]))
        client = Client(f"http://127.0.0.1:{listener.getsockname()[1]}", "secret")
        stops.append((client, server, serving, running))
        return asgi, client

    yield host
    for client, server, serving, running in stops:
        await client.__aexit__()
        server.should_exit = True
        await serving
        await running.__aexit__(None, None, None)


async def test_execute_and_subscribe_work_as_on_any_strawberry_schema(hosted):
    server, _ = await hosted()
    schema = server.schema
    assert isinstance(schema, strawberry.Schema) and schema.introspect()["__schema"]["types"]
    created = await schema.execute(CREATE, {"input": ECHO}, await server.context("secret"))
    variables = {"id": created.data["taskCreate"]["task"]["id"]}

    async def messages(document):
        return await schema.subscribe(document, variables, await server.context("secret"))

    assert [result.data["taskProgress"]["text"] async for result in await messages(PROGRESS)] == ["Hello"]
    assert [result.data["taskEvents"]["live"] async for result in await messages(EVENTS)] == [True]
    for document, data in (
        (CHANGED.replace("state", "outcome { data }"), {"outcome": {"data": ECHO["input"]}}),
        ("subscription { tasksChanged { taskId } }", []),
        ("subscription { waitsChanged { id } }", []),
    ):
        results = await messages(document)
        assert list((await anext(results)).data.values()) == [data]
        await results.aclose()
    variables["id"] = "nothing"
    assert [result.errors[0].extensions["code"] async for result in await messages(CHANGED)] == ["INVALID_INPUT"]
    too_many = await schema.execute("{ tasks(first: 5000) { nodes { id } } }", None, await server.context("secret"))
    assert "CONSIGNE_MAX_PAGE_SIZE" in too_many.errors[0].message
    assert "context_value" in (await schema.execute("{ viewer { role } }")).errors[0].message


async def test_opentelemetry_sees_every_operation_on_every_transport(hosted):
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    server, api = await hosted(extensions=[lambda: OpenTelemetryExtension(tracer_provider=provider), Stamp])

    def named(name, document):
        return document.replace("(", f" {name}(", 1)

    reply = await api.reply(named("ByPost", CREATE), input=ECHO)
    id, stamp = reply["data"]["taskCreate"]["task"]["id"], reply["extensions"]
    assert stamp == {"subject": (await server.context("secret")).viewer.subject}
    assert "data" in (await api.http.get("/graphql", params={"query": "query ByGet { viewer { role } }"})).json()
    assert "data" not in await api.reply("query Invalid { nothing }", operationName="Invalid")
    async with sse(api, named("BySse", PROGRESS), id=id) as response:
        (_, message), end = sse_events((await response.aread()).decode())
    assert (message["data"]["taskProgress"]["text"], message["extensions"], end) == ("Hello", stamp, ("complete", None))
    async with api.socket() as connection:
        await start(connection, "1", "query BySocket { viewer { role } }")
        assert [(await heard(connection))["type"] for _ in range(2)] == ["next", "complete"]
        await start(connection, "2", named("Refused", CHANGED), id="nothing")
        assert (await heard(connection))["payload"][0]["extensions"]["code"] == "INVALID_INPUT"
        await start(connection, "3", named("LeftOpen", CHANGED), id=id)
        assert (await heard(connection))["payload"]["data"] == {"taskChanged": {"state": "COMPLETED"}}

    async def operations():
        return sorted(span.name for span in exporter.get_finished_spans() if span.parent is None)

    names = ["ByGet", "ByPost", "BySocket", "BySse", "LeftOpen", "Refused"]
    assert await until(operations, lambda seen: len(seen) == 7) == ["GraphQL Query"] + [
        f"GraphQL Query: {name}" for name in names
    ]
    resolved = {span.name for span in exporter.get_finished_spans()}
    assert "GraphQL Resolving: taskCreate" in resolved and "GraphQL Resolving: state" not in resolved
    assert server.service.api.subscribers == 0


async def test_extensions_can_refuse_and_mask_while_limits_and_the_get_rule_hold(hosted):
    masking = lambda: MaskErrors(lambda error: error.path == ["taskChanged"])  # noqa: E731
    server, api = await hosted(extensions=[DisableIntrospection, ParserCache, ValidationCache, masking])
    assert server.schema.as_str() == plain_schema.as_str()
    for document, cause in (
        ("{ __schema { types { name } } }", "introspection"),
        ("{ tasks(first: 5000) { nodes { id } } }", "CONSIGNE_MAX_PAGE_SIZE"),
        ("query($id: ID!) { task(id: $id) { id } }", "$id"),
        ("{ viewer {", "Syntax Error"),
        ("", "Syntax Error"),
    ):
        reply = await api.reply(document)
        assert "data" not in reply and cause in reply["errors"][0]["message"]
    async with sse(api, CHANGED, id="nothing") as response:
        assert sse_events((await response.aread()).decode())[0][1]["errors"][0]["message"] == "Unexpected error."
    by_get = await api.http.get("/graphql", params={"query": CREATE, "variables": json.dumps({"input": ECHO})})
    assert by_get.status_code == 405


async def test_an_extension_that_raises_refuses_the_operation_on_every_transport(hosted):
    class Closed(SchemaExtension):
        def on_operation(self):
            raise GraphQLError("Closed for the night.")

    server, api = await hosted(extensions=[Closed])
    assert (await api.reply(CREATE, input=ECHO))["errors"][0]["message"] == "Closed for the night."
    async with api.socket() as connection:
        await start(connection, "1", "subscription { waitsChanged { id } }")
        assert (await heard(connection))["payload"][0]["message"] == "Closed for the night."
    assert await server.service.engine.db.select(Task, agent="echo") == []


@pytest.mark.logs_errors("A GraphQL operation failed")
async def test_with_extensions_a_fault_is_logged_once_and_hidden_from_the_client(hosted, monkeypatch, caplog):
    _, api = await hosted(extensions=[Stamp])
    id = await api.create("echo")
    monkeypatch.setattr("consigne.schema.scalars.to_datetime", lambda at: {}["a secret"])
    with caplog.at_level(logging.ERROR):
        reply = await api.reply(f'{{ task(id: "{id}") {{ createdAt }} }}')
    assert reply["errors"][0]["extensions"] == {"code": "INTERNAL"} and "a secret" not in json.dumps(reply)
    assert len(caplog.records) == 1 and "a secret" in caplog.text


async def test_with_extensions_a_batch_that_is_too_large_comes_in_pieces_with_no_gap(hosted):
    server, api = await hosted(extensions=[Stamp], max_reply_bytes=3000)
    task = await server.service.engine.create_task(NewTask("counter", "Go", input={"count": 20, "width": 1000}))
    await api.finished(task.id)
    async with sse(api, EVENTS, id=task.id) as response:
        *batches, _ = sse_events((await response.aread()).decode())
    events = [event for _, batch in batches for event in batch["data"]["taskEvents"]["events"]]
    assert [int(event["text"]) for event in events if "text" in event] == list(range(20))


async def test_the_documented_examples_run(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("CONSIGNE_DB", str(tmp_path / "consigne.db"))
    monkeypatch.setenv("CONSIGNE_TOKEN", "secret")
    names = {}
    for example in blocks("extending.md", "python"):
        exec(example, names)
    await names["show_viewer"]("secret")
    await names["show_failures"]()
    assert capsys.readouterr().out == "{'viewer': {'role': 'ADMIN'}}\n0 []\n"
