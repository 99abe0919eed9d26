"""Background loops that fail, and rows that cannot be read."""

import asyncio

import httpx
import pytest

from consigne import Effect
from consigne.engine.background import supervisor
from consigne.engine.background.supervisor import Supervisor
from consigne.models import Task, ids
from tests.support.client import until
from tests.support.tasks import begin, reaches


def fault(*arguments):
    raise RuntimeError("a bug")


@pytest.mark.parametrize(
    ("loop", "part", "method"),
    [
        ("scheduler", lambda service: service.engine.worker, "claim_queued"),
        ("timers", lambda service: service.engine.timers, "run_due"),
        ("token revocations", lambda service: service.tokens, "_revoked"),
    ],
)
@pytest.mark.logs_errors("The background loop .* failed")
async def test_a_failing_loop_shows_everywhere_and_recovers(
    app, tmp_path, quick_restarts, monkeypatch, caplog, loop, part, method
):
    @app.agent()
    async def quick(ctx):
        return "done"

    server = app.asgi(tmp_path / "consigne.db", token="t" * 32)
    async with (
        server.running() as service,
        httpx.AsyncClient(transport=httpx.ASGITransport(server), base_url="http://localhost") as http,
    ):
        engine = service.engine

        async def shows(online):
            engine.store.hear(None)
            return [is_online for _, is_online in await engine.agents()] == [online]

        with monkeypatch.context() as patch:
            patch.setattr(part(service), method, fault)
            await until(lambda: shows(False))
            health = await http.get("/healthz")
            assert (health.status_code, health.json()) == (503, {"status": "failing", "loops": [loop]})
            monkeypatch.setattr(supervisor, "RECOVERY_SECONDS", 0.05)
        await until(lambda: shows(True))

        assert (await http.get("/healthz")).status_code == 200
        assert (await engine.run("quick", "Go")).state == "COMPLETED"
    assert f"The background loop {loop!r} failed" in caplog.text
    assert "RuntimeError: a bug" in caplog.text


@pytest.mark.logs_errors("The background loop .* failed")
async def test_a_job_is_down_until_a_run_of_it_succeeds():
    loops, outcomes, seen = Supervisor(), [fault, fault], []
    loops.listeners.append(lambda: seen.append((sorted(loops.failing), len(outcomes))))

    async def job():
        if outcomes:
            outcomes.pop()()

    loops.every(0.001, "job", job)
    await until(lambda: len(seen) == 2)
    await loops.stop()

    assert seen == [(["job"], 1), ([], 0)]


@pytest.mark.logs_errors("The background loop .* failed")
async def test_a_loop_that_meets_a_stray_cancellation_is_restarted(quick_restarts):
    loops, starts = Supervisor(), []

    async def loop():
        starts.append(future := asyncio.get_running_loop().create_future())
        if len(starts) == 1:
            future.cancel()
        await future

    loops.start("loop", loop)
    await until(lambda: len(starts) == 2)
    await loops.stop()

    assert starts[1].cancelled()


@pytest.mark.logs_errors("The background loop .* failed")
async def test_a_fault_in_the_committer_leaves_nobody_waiting(app, start, quick_restarts, monkeypatch):
    @app.agent()
    async def quick(ctx):
        return "done"

    engine = await start()
    with monkeypatch.context() as patch:
        patch.setattr(engine.store.committer, "_try_batch", fault)
        with pytest.raises(Exception, match="The server failed"):
            await begin(engine, "quick")

    assert engine.running.supervisor.failing == {"committer"}
    assert (await engine.submit("quick")).state == "COMPLETED"


async def damage(engine, table, column, id_start):
    async with engine.db.second_writer() as writer:
        await writer.begin()
        await writer.execute(f"UPDATE consigne_{table} SET {column} = 'junk' WHERE id LIKE '{id_start}%'")
        await writer.execute("COMMIT")


@pytest.mark.parametrize(
    ("table", "column", "kind"),
    [
        ("task", "contract", "task"),
        ("entry", "effect", "call"),
        ("wait", "question", "wait"),
        ("tree", "limits", "tree"),
    ],
)
@pytest.mark.logs_errors("The stored row .* cannot be read", "The attempt cannot go on")
async def test_an_unreadable_row_fails_its_task_and_no_other(app, start, caplog, table, column, kind):
    paid = []

    @app.tool(effect=Effect.EXTERNAL)
    async def pay(step: str) -> None:
        paid.append(step)

    @app.agent()
    async def payer(ctx):
        for step in (lambda: ctx.call(pay, "deposit"), lambda: ctx.ask("Go on?", timeout=60)):
            try:
                await step()
            except Exception:
                continue
        await ctx.call(pay, ctx.request)
        return "paid"

    engine = await start()
    damaged, healthy = [await engine.submit("payer", request) for request in ("damaged", "healthy")]
    await engine.running.stop()
    engine = await start(work=False)
    await damage(engine, table, column, ids.twin(kind, ids.tree_of(damaged.id)))
    await engine.running.stop()
    engine.clock.offset += 61_000_000
    engine = await start()
    failed = await reaches(engine, damaged, "FAILED")
    await reaches(engine, healthy, "COMPLETED")
    await engine.settle()

    assert failed.failure.code == "UNREADABLE_ROW"
    assert column in failed.failure.message
    assert paid == ["deposit", "deposit", "healthy"]
    assert await engine.db.fetch(f"SELECT id FROM consigne_{table} WHERE {column} = 'junk'", ())
    assert len(await engine.db.select(Task)) == 2
    assert caplog.text.count("cannot be read") == 1
    await until(lambda: not engine.running.supervisor.failing)
