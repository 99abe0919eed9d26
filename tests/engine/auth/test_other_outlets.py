"""Python reads, traces, notifications and a model's view keep to the same rules as the API."""

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from pydantic_ai import Agent, Tool

from consigne import Limits, NewTask, Refusal, Viewer
from consigne.engine import encoding
from consigne.engine.live.subscriptions import Watch
from consigne.models import Notification, Tree, ids
from consigne.testing import TestEngine
from tests.ai.scripted import Script, app_of
from tests.engine.auth import agents
from tests.engine.auth.agents import CALL_VALUE, CUSTOMER, EXCEPTION_TEXT, LEADS, MEMBER, URL_SECRET
from tests.operations.test_notifications import SECRET, Receiver


async def test_events_progress_and_content_are_for_those_who_see_the_task(engine, start):
    task_id = await start(CUSTOMER, "desk")
    await engine.reply((await engine.waits(task_id))[0], True)
    watch, own, other = Watch(engine.store), engine.reads(CUSTOMER), engine.reads(Viewer("bob"))
    for name, loop in watch.loops().items():
        engine.running.supervisor.start(name, loop)

    events = [event async for event in own.events(watch, task_id)]
    assert events[-1].state == "COMPLETED" and CALL_VALUE not in str([vars(event) for event in events])
    assert [event.id async for event in own.events(watch, task_id, events[-2].id)] == [events[-1].id]
    assert [event async for event in own.progress(watch, task_id)] == []
    file = (await own.files(task_id))[0]
    assert [chunk async for chunk in await own.content(file.id)] == [b"sent.txt"]

    for read in (anext(other.events(watch, task_id)), anext(other.progress(watch, task_id)), other.content(file.id)):
        with pytest.raises(Refusal, match="no such"):
            await read


async def test_a_fork_keeps_an_admins_limit_and_what_was_spent(engine, start):
    task_id = await start(MEMBER, "desk")
    await engine.set_budget(task_id, Limits(tokens=50))
    await engine.settle()
    fork = await engine.fork_task(task_id, (await engine.calls(task_id))[0].id, viewer=MEMBER)
    tree = await engine.db.get(Tree, ids.tree_of(fork.id))
    assert tree.limits.tokens == 50 and tree.recorded.tokens >= 1
    with pytest.raises(Refusal, match="Only an admin or a reviewer"):
        await engine.set_budget(fork.id, Limits(tokens=51), viewer=MEMBER)


async def test_a_trace_holds_no_secret_of_a_url(monkeypatch):
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", provider)
    async with TestEngine(agents.app) as engine:
        await engine.submit("fetcher", "plain")
    traced = " ".join(span.to_json() for span in exporter.get_finished_spans())
    assert f"api.invalid/{EXCEPTION_TEXT}" in traced and URL_SECRET not in traced


async def test_a_notification_names_the_addressee_and_quotes_no_exception():
    agents.paid.clear()
    with Receiver() as receiver:  # It accepts nothing, so the notification stays stored.
        settings = {"notify_url": receiver.settings["notify_url"], "notify_secret": SECRET}
        async with TestEngine(agents.app, **settings) as engine:
            await engine.create_task(NewTask("payer", "lost", input=5), viewer=CUSTOMER)
            await engine.settle()
            (notification,) = await engine.db.select(Notification)
    wait = encoding.loads(notification.body)[1]["wait"]
    assert (wait["kind"], wait["addressee"], wait["review"]) == ("VERIFICATION", LEADS, True)
    assert wait["reason"] == "Nobody knows whether pay took effect: TimeoutError."


async def test_a_model_is_told_the_arguments_that_a_reviewer_approved():
    def refund(amount: int) -> str:
        return f"Paid {amount}"

    model = Script(("refund", {"amount": 150}), "Done")
    async with TestEngine(app_of(Agent(model, tools=[Tool(refund, requires_approval=True)]))) as engine:
        (wait,) = await engine.waits((await engine.submit("llm")).id)
        await engine.decide_approval(wait.id, True, arguments={"amount": 80})
        await engine.settle()
    assert "Paid 80" in str(model.results) and 'The call was made with: {"amount":80}' in str(model.results)
