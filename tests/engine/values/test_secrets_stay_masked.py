"""A secret reaches the agent, and neither the API nor the log, along the less usual ways that a result can take."""

import logging

import httpx
import pytest
from pydantic import BaseModel, SecretStr

from consigne import App, Context, Effect, EffectUnknown, NewGoal, Outcome
from consigne.engine.errors import Refusal
from consigne.models.values import Verdict
from consigne.testing import TestEngine

TOKEN = "t" * 32
EVERYTHING = """{
  tasks { nodes {
    outcome { summary data }
    origin { input }
    failure { message traceback }
    lateReplies { content }
    calls { nodes { arguments result error verification { note } } }
    events { nodes { __typename ... on WaitClosed { wait {
      reason ... on QuestionWait { answer } ... on SignalWait { payload }
    } } } }
    waits {
      reason
      ... on VerificationWait { finding call { result } }
      ... on ApprovalWait { note unreachedCalls { result } sameAs { result } }
    }
  } }
}"""


class Login(BaseModel):
    password: SecretStr


async def everything_shown(app, db_url):
    server = app.asgi(db_url, token=TOKEN, worker=False)
    async with server.running(), httpx.AsyncClient(transport=httpx.ASGITransport(server)) as http:
        headers = {"Authorization": f"Bearer {TOKEN}"}
        reply = await http.post("http://localhost/graphql", json={"query": EVERYTHING}, headers=headers)
    assert "errors" not in reply.json(), reply.text
    return reply.text


async def test_a_secret_given_with_a_verdict_is_masked_through_a_repeat_a_fork_a_child_and_a_failure(db_url, caplog):
    app, passwords = App(), []
    caplog.set_level(logging.DEBUG, "consigne")

    @app.tool()
    async def sign_up(name: str) -> Login:
        raise ConnectionResetError

    @app.tool(effect=Effect.READ)
    async def look_around() -> None: ...

    @app.agent()
    async def keeper(ctx: Context[Login]) -> Outcome[Login]:
        return Outcome.deliverable("Kept", data=ctx.input)

    @app.agent()
    async def joiner(ctx):
        try:
            await ctx.call(sign_up, "ada")
        except EffectUnknown as error:
            await ctx.call(look_around)
            login = await ctx.call(sign_up, "Ada")
            verified = (await ctx.verify(error)).result
        kept = (await (await ctx.delegate(keeper, "Keep it", input=login)).outcome()).data
        passwords.extend(each.password.get_secret_value() for each in (login, verified, kept))
        raise ValueError(f"Cannot use {login}")

    async with TestEngine(app, db_url) as engine:
        task = await engine.submit("joiner")
        lost, read = await engine.calls(task.id)
        for _ in range(2):  # The same verdict again is harmless.
            await engine.verify_call(lost.id, Verdict.HAPPENED, {"password": "hunter2"})
        with pytest.raises(Refusal, match="already said"):
            await engine.verify_call(lost.id, Verdict.HAPPENED, {"password": "hunter3"})
        await engine.settle()
        while_asking = await everything_shown(app, db_url)
        await engine.reply((await engine.waits(task.id))[0], same_as=lost.id)
        await engine.fork_task(task.id, read.id)
        await engine.settle()
        shown = while_asking + await everything_shown(app, db_url)

    assert passwords == ["hunter2"] * 6
    assert "**********" in shown and "**********" in caplog.text
    assert "hunter" not in shown + caplog.text


async def test_a_secret_in_a_json_input_answer_or_signal_is_masked_and_still_arrives(db_url, caplog):
    app, passwords = App(), []
    caplog.set_level(logging.DEBUG, "consigne")

    @app.tool(effect=Effect.READ)
    async def look_around() -> None: ...

    @app.agent()
    async def collector(ctx: Context[Login]):
        secrets = [ctx.input.password, await ctx.ask("Your password?", answer_type=SecretStr)]
        secrets += [(await ctx.wait_for_signal("login", payload_type=Login)).password for _ in range(2)]
        await ctx.call(look_around)
        passwords.append([secret.get_secret_value() for secret in secrets])
        raise ValueError(f"Cannot use {secrets}")

    async with TestEngine(app, db_url) as engine:
        task = await engine.submit("collector", input={"password": "hunter1"})
        await engine.signal_task(task.id, "login", {"password": "hunter3"})  # Before its type is known.
        (question,) = await engine.waits(task.id)
        for _ in range(2):  # The same answer again is harmless.
            await engine.answer_question(question.id, "hunter2")
        for another in "hunter9", SecretStr("hunter9"):
            with pytest.raises(Refusal, match="already answered") as late:
                await engine.answer_question(question.id, another)
        await engine.restart()
        await engine.signal_task(task.id, "login", {"password": "hunter4"})
        await engine.settle()
        await engine.fork_task(task.id, (await engine.calls(task.id))[0].id)
        await engine.settle()
        shown = await everything_shown(app, db_url)
        with pytest.raises(Refusal, match="Give the secret itself"):
            await engine.submit("collector", input={"password": "**********"})

    assert passwords == [["hunter1", "hunter2", "hunter3", "hunter4"]] * 2
    assert '"payload":{"password":"**********"}' in shown
    assert "hunter" not in shown + caplog.text + str(late.value)


async def test_a_goal_keeps_its_secret_when_a_form_sends_its_input_back(db_url):
    app, passwords = App(), []

    @app.agent()
    async def checker(ctx: Context[Login]):
        passwords.append(ctx.input.password.get_secret_value())
        return "Checked"

    async with TestEngine(app, db_url) as engine:
        goal = await engine.create_goal(NewGoal("checker", "Check", input={"password": "hunter2"}, every_seconds=60))
        await engine.settle()
        assert goal.input == {"password": "**********"}
        await engine.update_goal(goal.id, {"objective": "Check again", "input": goal.input})
        passwords.clear()
        await engine.advance(61)

    assert passwords == ["hunter2"]
