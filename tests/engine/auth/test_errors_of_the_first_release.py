"""Errors that release 0.1.0 stored show no more than new ones do."""

import json

from consigne import App, Effect, Rejected, Role, Viewer
from consigne.engine.clock import Clock
from consigne.models import Attempt, Entry, Task, Wait
from consigne.testing import TestEngine
from tests.operations.sample import agents, storage
from tests.support.refusals import everything

ERROR = "HTTPError: private for url https://ada:SECRET@api.invalid/v1?key=SECRET"
CLEANED = "HTTPError: private for url https://api.invalid/v1"
OWNER = Viewer("admin", Role.MEMBER)


async def load(db_url, change):
    clock = Clock()
    clock.offset = await storage.load(change((storage.FOLDER / "0.1.0.jsonl").read_text()), db_url) - clock.now()
    return clock


def with_exceptions(sample):
    return sample.replace("Not now.", ERROR).replace("ConnectionError: The reply was lost.", ERROR)


async def test_members_get_the_type_and_nobody_gets_a_urls_secrets(empty_db_url):
    clock = await load(empty_db_url, with_exceptions)
    async with TestEngine(agents.app, empty_db_url, work=False, clock=clock) as engine:
        stored = await everything(engine)
        quoting = [(model, row["id"]) for model, rows in stored.items() for row in rows if "HTTPError" in str(row)]
        assert {model for model, _ in quoting} == {Attempt, Entry, Task, Wait}
        for model, id in quoting:
            whole, shown = await engine.db.get(model, id), await engine.reads(OWNER).get(model, id)
            whole, shown = (str(vars(row) | {"error_type": None}) for row in (whole, shown))
            assert CLEANED in whole and "SECRET" not in whole
            assert "HTTPError" in shown and "private" not in shown


async def test_a_rejected_message_stays_as_it_was_written(empty_db_url):
    message = "Not now. See https://shop.invalid/help?topic=hours"
    clock = await load(empty_db_url, lambda sample: sample.replace("Not now.", message))
    async with TestEngine(agents.app, empty_db_url, work=False, clock=clock) as engine:
        (failed,) = await engine.tasks(states=["FAILED"], viewer=OWNER)
        assert failed.failure.message == f"Rejected: {message}"
        assert (await engine.reads(OWNER).calls(failed.id))[-1].error == message


async def test_a_replay_gets_the_very_error_that_the_agent_got_before(empty_db_url):
    app, caught = App(), []
    act, look = app.tool()(agents.act.function), app.tool(effect=Effect.READ)(agents.look.function)

    @app.agent()
    async def sample(ctx):
        await ctx.set_plan(["Act", "Wait", "Act again"])
        await ctx.call(act, ctx.request, "before")
        try:
            return json.dumps(await ctx.call(look, ctx.request))
        except Rejected as error:
            if ctx.request == "fail":
                caught.append((type(error), str(error)))
            return "Caught"

    def with_the_error_handled(sample):
        return with_exceptions(sample).replace(r"[\"call_01a2d7081970718e3b1394b0515e000000000003\"]", "[]")

    clock = await load(empty_db_url, with_the_error_handled)
    async with TestEngine(app, empty_db_url, clock=clock) as engine:
        (failed,) = await engine.tasks(states=["FAILED"], text="fail")
        await engine.retry_task(failed.id)
        await engine.finished(failed.id)
    assert caught == [(Rejected, ERROR)]
