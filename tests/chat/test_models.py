"""What a model hears in a chat."""

import pytest
from pydantic_ai import Agent
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

import consigne.ai
from consigne import App, Context, Effect, NewMessage, Role, Viewer
from consigne.testing import TestEngine

ADA, BOB = Viewer("ada", Role.MEMBER), Viewer("bob", Role.MEMBER)


def words_of(messages):
    return [
        (part.part_kind, part.args_as_dict() if isinstance(part, ToolCallPart) else part.content)
        for message in messages
        for part in message.parts
    ]


def exchange(city):
    answer = [("tool-return", f"Sun in {city}"), ("text", f"Sun in {city}!")]
    return [("user-prompt", city), ("tool-call", {"city": city}), *answer]


@pytest.mark.parametrize(("commit", "moment"), [(1, "after"), (2, "before"), (2, "after"), (3, "after")])
async def test_with_a_crash_in_each_turn_the_model_hears_exactly_its_owners_chat(db_url, commit, moment):
    requests = []

    async def respond(messages, info):
        requests.append(words_of(messages))
        kind, content = requests[-1][-1]
        part = ToolCallPart("weather", {"city": content}) if kind == "user-prompt" else TextPart(f"{content}!")
        return ModelResponse([part])

    async def weather(city: str) -> str:
        return f"Sun in {city}"

    app = App()
    agent = Agent(FunctionModel(respond), name="guide", tools=[weather])
    consigne.ai.register(app, agent, stream=False, effects={"weather": Effect.READ})

    async with TestEngine(app, db_url) as engine:
        said = {ADA: [], BOB: []}
        for viewer, city in ((ADA, "Paris"), (ADA, "Rome"), (BOB, "Lima"), (ADA, "Oslo")):
            requests.clear()
            task = await engine.send_message(NewMessage("trip", "guide", city), viewer=viewer)
            engine.crash_at(commit, moment)
            await engine.settle()
            assert engine.crashed and (await engine.outcome(task.id)).summary == f"Sun in {city}!"

            first, second = said[viewer] + exchange(city)[:1], said[viewer] + exchange(city)[:3]
            assert (requests[0], requests[-1]) == (first, second)
            assert all(request in (first, second) for request in requests)
            said[viewer] += exchange(city)


async def test_a_long_chat_gives_the_model_its_latest_turns_and_reads_hardly_any_others(monkeypatch):
    requests, read, history = [], [], Context.history

    async def respond(messages, info):
        requests.append([content for _, content in words_of(messages)])
        return ModelResponse([TextPart("Yes")])

    async def counted_history(ctx, *arguments, **options):
        read.extend(turns := await history(ctx, *arguments, **options))
        return turns

    app = App()
    consigne.ai.register(app, Agent(FunctionModel(respond), name="guide"), stream=False, history_tokens=300)

    @app.agent()
    async def nodder(ctx):
        return "Ok"  # With its message, this makes a turn of ten tokens.

    monkeypatch.setattr(Context, "history", counted_history)
    async with TestEngine(app) as engine:
        for number in range(60):
            await engine.send_message(NewMessage("long", "nodder", str(number)))
        await engine.settle()
        await engine.send_message(NewMessage("long", "guide", "Last"))
        await engine.settle()

    assert requests == [[*(text for number in range(30, 60) for text in (str(number), "Ok")), "Last"]]
    assert len(read) <= 35
