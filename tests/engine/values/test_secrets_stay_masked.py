"""A secret reaches the agent, and neither the API nor the log, along the less usual ways that a result can take."""

import logging

import httpx
import pytest
from pydantic import BaseModel, SecretStr

from consigne import App, Context, Effect, EffectUnknown, Outcome
from consigne.engine.errors import Refusal
from consigne.models.values import Verdict
from consigne.testing import TestEngine

TOKEN = "t" * 32
EVERYTHING = """{
  tasks { nodes {
    outcome { summary data }
    failure { message traceback }
    lateReplies { content }
    calls { nodes { arguments result error verification { note } } }
    events { nodes { __typename } }
    waits {
      reason
      ... on VerificationWait { finding call { result } }
      ... on ApprovalWait { note unreachedCalls { result } sameAs { result } }
    }
  } }
}"""


class Login(BaseModel):
    password: SecretStr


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

    async def everything_shown():
        server = app.asgi(db_url, token=TOKEN, worker=False)
        async with server.running(), httpx.AsyncClient(transport=httpx.ASGITransport(server)) as http:
            headers = {"Authorization": f"Bearer {TOKEN}"}
            reply = await http.post("http://localhost/graphql", json={"query": EVERYTHING}, headers=headers)
        assert "errors" not in reply.json(), reply.text
        return reply.text

    async with TestEngine(app, db_url) as engine:
        task = await engine.submit("joiner")
        lost, read = await engine.calls(task.id)
        for _ in range(2):  # The same verdict again is harmless.
            await engine.verify_call(lost.id, Verdict.HAPPENED, {"password": "hunter2"})
        with pytest.raises(Refusal, match="already said"):
            await engine.verify_call(lost.id, Verdict.HAPPENED, {"password": "hunter3"})
        await engine.settle()
        while_asking = await everything_shown()
        await engine.reply((await engine.waits(task.id))[0], same_as=lost.id)
        await engine.fork_task(task.id, read.id)
        await engine.settle()
        shown = while_asking + await everything_shown()

    assert passwords == ["hunter2"] * 6
    assert "**********" in shown and "**********" in caplog.text
    assert "hunter" not in shown + caplog.text
