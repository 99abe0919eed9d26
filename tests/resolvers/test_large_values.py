"""Large values are read only when selected, and a reply has a limit."""

import contextlib
import json

import pytest

from consigne import App, Effect, Outcome, current_call
from consigne.engine.live.subscriptions import Watch
from consigne.resolvers.api import Api, GraphQLRequest
from consigne.resolvers.executor import limits
from consigne.resolvers.replies import Failed
from consigne.testing import TestEngine
from tests.resolvers.graph_world import admin_on

LIMIT, SIZE, CALLS = 100_000, 30_000, 5
TEXT = 'é"\0\u2028 NaN ' * 400
app = App()


@app.tool(effect=Effect.READ)
async def page(number: int) -> str:
    return str(number) * SIZE


@app.tool(effect=Effect.READ)
async def speak(word: str, times: int) -> None:
    for number in range(times):
        await current_call().stream(f"{word}{number} ")


@app.agent()
async def crawler(ctx):
    for number in range(CALLS):
        await ctx.call(page, number)
    return "Done"


@app.agent()
async def wordy(ctx):
    await ctx.call(speak, "é\0", 300)
    await ctx.call(speak, "x" * SIZE, 4)
    await ctx.progress(TEXT)
    return Outcome.deliverable(await ctx.ask(TEXT), data={"text": TEXT, "ratio": float("nan")})


@pytest.fixture
async def graph(db_url):
    async with TestEngine(app, db=db_url, max_reply_bytes=LIMIT) as engine:
        yield await admin_on(engine)


@contextlib.contextmanager
def texts_read(db):
    """The length of each text that the database hands over."""
    fetch, lengths = db.fetch, []

    async def measuring(sql, parameters):
        records = await fetch(sql, parameters)
        lengths.extend(len(value) for record in records for value in record if isinstance(value, str))
        return records

    db.fetch = measuring
    try:
        yield lengths
    finally:
        del db.fetch


async def refused(graph, id, selection):
    reply = await graph.reply(f'{{ task(id: "{id}") {{ {selection} }} }}')
    (error,) = reply["errors"]
    return reply["data"] is None and error["extensions"]["code"] == "TOO_LARGE" and "REPLY_BYTES" in error["message"]


async def test_results_are_read_only_if_selected_and_only_if_they_fit_in_the_reply(graph):
    id = await graph.create("crawler")
    with texts_read(graph.engine.db) as lengths:
        assert len((await graph.task(id, "calls { nodes { tool state arguments } }"))["calls"]["nodes"]) == CALLS
        assert await refused(graph, id, "calls(first: 4) { nodes { result } }")
    assert max(lengths) < SIZE
    calls = (await graph.task(id, "calls(first: 3) { nodes { result } }"))["calls"]["nodes"]
    assert calls == [{"result": str(number) * SIZE} for number in range(3)]
    assert await refused(graph, id, "calls(first: 1) { nodes { a: result b: result c: result d: result } }")


async def test_a_reply_that_is_built_in_many_turns_is_the_same(graph, monkeypatch):
    for _ in range(3):
        await graph.create("crawler")
    query = "{ tasks { nodes { calls { nodes { arguments task { events { nodes { cursor } } } } } } } }"
    at_once = await graph.query(query)
    monkeypatch.setattr(limits, "_TURN_CHARACTERS", 100)
    monkeypatch.setattr(limits.Executor, "_turn_ends_at", 100)
    assert await graph.query(query) == at_once


async def test_large_values_of_every_kind_arrive_whole(graph):
    id = await graph.create("wordy", request=TEXT, contract={"constraints": [TEXT]})
    task = await graph.task(
        id,
        "origin { request } contract { constraints } progress { text } waits { id ... on QuestionWait { question } }",
    )
    (wait,) = task["waits"]
    shown = task["origin"]["request"], *task["contract"]["constraints"], task["progress"][0]["text"], wait["question"]
    assert {text.strip() for text in shown} == {TEXT.strip()}
    await graph.do("questionAnswer", waitId=wait["id"], answer=TEXT)
    outcome = (await graph.task(id, "outcome { summary data } actions { allowed }"))["outcome"]
    assert outcome == {"summary": TEXT, "data": {"text": TEXT, "ratio": None}}


async def test_streamed_text_is_read_only_if_selected_and_never_chunk_by_chunk(graph):
    id = await graph.create("wordy")
    with texts_read(graph.engine.db) as lengths:
        first, second = (await graph.task(id, "outputs { run done }"))["outputs"]
        assert await refused(graph, id, "outputs(last: 1) { text }")
    assert first == second == {"run": 1, "done": True}
    assert max(lengths) < SIZE and len(lengths) < 300
    graph.engine.settings.max_reply_bytes = 2 * LIMIT
    first, second = (await graph.task(id, "outputs { text }"))["outputs"]
    assert first["text"] == "".join(f"é\0{number} " for number in range(300))
    assert (await graph.task(id, "outputs(last: 1) { text }"))["outputs"] == [second]


async def test_a_subscription_sends_smaller_messages_in_place_of_one_that_is_too_large(graph):
    id, engine, batches = await graph.create("crawler"), graph.engine, []

    async def tell(messages):
        assert all(len(message) <= LIMIT for message in messages)
        batches.extend(json.loads(message)["data"]["taskEvents"] for message in messages)

    async def follow(fields):
        events = f"events {{ cursor ... on CallRecorded {{ call {{ {fields} }} }} }}"
        request = GraphQLRequest(f'subscription {{ taskEvents(taskId: "{id}") {{ live cursor {events} }} }}', {})
        await Api(engine, engine.settings, Watch(engine.store)).prepare(request, graph.caller).stream(tell)

    await follow("result")
    events = [event for batch in batches for event in batch["events"]]
    stored = await graph.task(id, "cursor events(first: 100) { nodes { cursor } }")
    assert [event["cursor"] for event in events] == [event["cursor"] for event in stored["events"]["nodes"]]
    assert {event["call"]["result"] for event in events if "call" in event} == {str(n) * SIZE for n in range(CALLS)}
    assert [batch["cursor"] for batch in batches if batch["live"]] == [stored["cursor"]]

    with pytest.raises(Failed) as failure:
        await follow("a: result b: result c: result d: result")
    assert "TOO_LARGE" in failure.value.errors
