from consigne import Effect, NewTask, Role, Viewer
from consigne.engine.calls import retry
from consigne.engine.reads import redaction
from consigne.engine.rules import backup
from tests.support.tasks import reaches


async def test_a_call_held_by_a_restore_shows_its_owner_that_reason_and_not_its_earlier_error(app, start, monkeypatch):
    monkeypatch.setattr(retry.random, "uniform", lambda low, high: 10_000)  # A long pause before the second try.

    @app.tool(effect=Effect.IDEMPOTENT)
    async def put() -> None:
        raise OSError("down")

    @app.agent()
    async def putter(ctx):
        await ctx.call(put)

    engine, owner = await start(), Viewer("ada", Role.MEMBER)
    task = await engine.create_task(NewTask("putter", "Go"), viewer=owner)
    await reaches(engine, task, "WAITING")
    await engine.store.write(task.id, backup.hold_tree, task.id, engine.clock.now())
    (call,) = await engine.calls(task.id)

    assert "restored from a backup" in redaction.applied(owner, call, task).error
