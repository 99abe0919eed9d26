"""A secret reaches the agent, and neither the API nor the log, along the less usual ways that a result can take."""

import logging
from typing import Annotated

import httpx
import pytest
from pydantic import AliasChoices, BaseModel, Field, Secret, SecretStr

from consigne import App, Context, Effect, EffectUnknown, NewGoal, NewTask, Outcome, Rejected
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
      ... on ApprovalWait { note proposedCall { arguments } unreachedCalls { result } sameAs { result } }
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


class Account(BaseModel, populate_by_name=True):
    user: str
    api_key: SecretStr | None = Field(None, alias="apiKey")
    login: Login | None = Field(None, validation_alias=AliasChoices("login", "signIn"))
    phrase: Secret[str]
    pin: Secret[int]
    headers: Secret[dict[str, str]]
    by_host: dict[Annotated[str, Field(pattern="^www")], SecretStr]


async def test_a_secret_is_masked_whatever_its_type_and_whichever_name_it_is_given_under(app, start, db_url):
    received = []

    @app.agent()
    async def keeper(ctx: Context[Account]):
        received.append(ctx.input)
        return "Kept"

    given = {"user": "ada", "api_key": "hunter1", "signIn": {"password": "hunter2"}, "phrase": "hunter3"}
    given |= {"pin": 73737373, "headers": {"auth": "hunter4"}, "by_host": {"www": "hunter5"}}
    engine = await start()
    await engine.submit("keeper", input=given)
    await engine.submit("keeper", input=Account.model_validate(given))
    shown = await everything_shown(app, db_url)

    assert received == [Account.model_validate(given)] * 2
    assert shown.count('"user":"ada"') == 2
    assert "hunter" not in shown and "73737373" not in shown


async def test_the_approval_of_a_changed_delegation_masks_its_input(app, start, db_url):
    request = "Keep it"

    @app.tool()
    async def lock_away() -> None: ...

    @app.agent()
    async def keeper(ctx: Context[Login]):
        await ctx.call(lock_away)
        return "Kept"

    @app.agent()
    async def parent(ctx):
        await ctx.delegate(keeper, request, input={"password": "hunter2"})
        await ctx.ask("Go on?")

    engine = await start(max_suspended_runs=0)
    task = await engine.submit("parent")
    request = "Keep it safe"
    await engine.reply(*await engine.waits(task.id), "Yes")
    await engine.settle()
    shown = await everything_shown(app, db_url)
    assert '"request":"Keep it safe"' in shown and "hunter" not in shown


async def test_a_mask_in_a_signal_that_came_early_does_not_pass_for_the_secret(app, start):
    @app.agent()
    async def collector(ctx):
        await ctx.ask("Ready?")
        with pytest.raises(Rejected, match="hides a secret"):
            await ctx.wait_for_signal("logins", payload_type=list[Login])
        return "Refused"

    engine = await start()
    task = await engine.submit("collector")
    await engine.signal_task(task.id, "logins", [{"password": "hunter2"}, {"password": "**********"}])
    await engine.reply(*await engine.waits(task.id), "Yes")
    assert (await engine.outcome(task.id)).summary == "Refused"


async def test_a_key_that_comes_again_with_another_secret_is_a_conflict(app, start):
    @app.agent()
    async def keeper(ctx: Context[Login]) -> str:
        return await ctx.ask("Go on?")

    engine = await start()

    def create(password):
        return engine.create_task(NewTask("keeper", "Keep", input=Login(password=password), idempotency_key="first"))

    task = await create("hunter2")

    def signal(password):
        return engine.signal_task(task.id, "login", Login(password=password), idempotency_key="second")

    await signal("hunter2")
    for send in (create, signal):
        assert (await send("hunter2")).id == task.id
        with pytest.raises(Refusal, match="already used with other input"):
            await send("hunter3")
