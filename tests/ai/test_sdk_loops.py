"""Loops on the `openai` and `anthropic` clients. What all kinds of agent share is in test_behaviour.py."""

from importlib import import_module
from threading import current_thread

import pytest

import consigne.ai
from consigne import App, Effect
from consigne.ai import running
from consigne.engine.input.types import NewMessage
from consigne.testing import TestEngine
from tests.ai.kinds import API_KEY, MODEL, app_of_guide
from tests.ai.provider import STOP_SHORT, fails, says
from tests.ai.scripted import recorded

REFUND = ("refund", {"number": 7})
HELLO = [{"role": "user", "content": "Hello"}]


@pytest.fixture
def guide(provider, monkeypatch):
    return app_of_guide("sdk-loops.md", provider, monkeypatch)


def client_of(provider, **options):
    from openai import AsyncOpenAI

    return AsyncOpenAI(base_url=provider.url, api_key=API_KEY, **options)


@pytest.mark.parametrize("agent", ["support", "helpdesk"])
async def test_the_guides_loops_go_on_after_a_restart(guide, provider, agent):
    provider.script(says(("refund", {"number": "many"})), says("Wait.", REFUND), says("Refunded"))
    async with TestEngine(guide) as engine:
        task = await engine.submit(agent, "Order 7 broke")
        await engine.restart()
        await engine.reply((await engine.waits(task.id))[0], True)
        assert (await engine.outcome(task.id)).summary == "Refunded"
        assert ((await recorded(engine, task)).tokens, len(provider.requests)) == (360, 3)
    assert all(text in str(provider.requests[2]) for text in ("Bad arguments", "Wait.", "Order 7 is refunded."))


@pytest.mark.parametrize("agent", ["support", "helpdesk"])
@pytest.mark.parametrize(
    ("reply", "cause"), [(fails(401, "No"), "AuthenticationError"), (says("Ref", finish="max_tokens"), "cut off")]
)
async def test_a_failed_request_is_sent_once_and_again_by_a_retry(guide, provider, agent, reply, cause):
    provider.script(reply, says("Refunded"))
    async with TestEngine(guide) as engine:
        task = await engine.submit(agent)
        assert (cause in task.failure.message, len(provider.requests)) == (True, 1)
        await engine.retry_task(task.id)
        await engine.settle()
        assert (await engine.outcome(task.id)).summary == "Refunded"


async def test_an_anthropic_stream_that_stops_short_is_retried(guide, provider):
    provider.script(says("Ref", STOP_SHORT), says("Refunded"))
    async with TestEngine(guide) as engine:
        assert (await engine.submit("helpdesk")).outcome.summary == "Refunded"


async def test_the_client_works_in_any_agent_in_a_tool_and_outside_a_task(provider):
    app, client = App(), client_of(provider, http_client=consigne.ai.http_client())

    @app.tool(effect=Effect.READ)
    async def greet() -> str:
        return (await client.chat.completions.create(model=MODEL, messages=HELLO)).choices[0].message.content

    @app.agent()
    async def agent(ctx):
        events = await client.responses.create(model=MODEL, input=HELLO, stream=True)
        pieces = [event.delta async for event in events if event.type == "response.output_text.delta"]
        return f"{pieces} {await ctx.call(greet)} {await ctx.ask('And?')}"

    provider.script(says("zero"), says("o", "n", "e"), says("two"))
    assert await greet.function() == "zero"
    async with TestEngine(app) as engine:
        task = await engine.submit("agent")
        await engine.restart()
        await engine.reply((await engine.waits(task.id))[0], "three")
        assert (await engine.outcome(task.id)).summary == "['one'] two three"
        assert ((await recorded(engine, task)).tokens, len(provider.requests)) == (240, 3)


async def test_in_a_tool_the_client_gets_the_providers_retry_after(provider):
    from openai import RateLimitError

    app, client = App(), client_of(provider, http_client=consigne.ai.http_client(), max_retries=0)

    @app.tool(effect=Effect.READ)
    async def delay() -> str:
        with pytest.raises(RateLimitError) as refused:
            await client.chat.completions.create(model=MODEL, messages=HELLO)
        return refused.value.response.headers.get("retry-after", "none")

    @app.agent()
    async def agent(ctx):
        return await ctx.call(delay)

    provider.script(fails(429, "Slow down", retry_after=30))
    async with TestEngine(app) as engine:
        assert (await engine.submit("agent")).outcome.summary == "30"


async def test_a_client_without_our_http_client_fails_before_it_sends(provider):
    client = client_of(provider)

    async def loop(messages):
        await client.chat.completions.create(model=MODEL, messages=messages)

    provider.script()
    consigne.ai.register(app := App(), loop)
    async with TestEngine(app) as engine:
        assert ((await engine.submit("loop")).failure.code, provider.requests) == ("FOREIGN_IO", [])


async def test_a_tool_that_is_called_directly_fails_before_it_writes(tmp_path):
    async def loop(messages):
        (tmp_path / "refund").write_text("7")

    consigne.ai.register(app := App(), loop)
    async with TestEngine(app) as engine:
        failure = (await engine.submit("loop")).failure
    assert (failure.code, "call_tool" in failure.message, list(tmp_path.iterdir())) == ("FOREIGN_IO", True, [])


async def test_a_chats_earlier_calls_are_sent_in_the_form_of_each_api(guide, provider):
    client = client_of(provider, http_client=consigne.ai.http_client())

    async def responder(messages):
        async for _ in await client.responses.create(model=MODEL, input=messages, stream=True):
            pass

    consigne.ai.register(guide, responder)
    provider.script(says("Wait.", REFUND), says("Refunded"), says("Seven"), says("Yes"))
    async with TestEngine(guide) as engine:
        task = await engine.send_message(NewMessage("chat", "helpdesk", "Order 7 broke"))
        await engine.settle()
        await engine.reply((await engine.waits(task.id))[0], True)
        for agent in "helpdesk", "responder":
            await engine.send_message(NewMessage("chat", agent, "Which?"))
            await engine.settle()
    use = {"type": "tool_use", "id": "c0-1", "name": "refund", "input": {"number": 7}}
    result = {"type": "tool_result", "tool_use_id": "c0-1", "content": "Order 7 is refunded."}
    contents = ["Order 7 broke", [{"type": "text", "text": "Wait."}, use], [result], "Refunded", "Which?"]
    assert [message["content"] for message in provider.requests[2]["messages"]] == contents
    assert provider.requests[3]["input"][2:4] == [
        {"type": "function_call", "call_id": "c0-1", "name": "refund", "arguments": '{"number":7}'},
        {"type": "function_call_output", "call_id": "c0-1", "output": "Order 7 is refunded."},
    ]


async def test_the_first_run_imports_its_adapter_off_the_event_loop(monkeypatch):
    app, threads = App(), []
    monkeypatch.setattr(running, "_loaded", {})
    monkeypatch.setattr(running, "import_module", lambda name: threads.append(current_thread()) or import_module(name))

    async def loop(messages):
        return "Done"

    @app.agent()
    async def agent(ctx):
        return await consigne.ai.run(ctx, loop, "One") + await consigne.ai.run(ctx, loop, "Two")

    async with TestEngine(app) as engine:
        assert (await engine.submit("agent")).outcome.summary == "DoneDone"
    assert [thread is current_thread() for thread in threads] == [False]
