"""`consigne serve --workers N`, with real processes."""

import os
import signal

import psutil
import pytest

from tests.support.client import until
from tests.support.processes import run_consigne

APP = "tests.engine.background.agents:app"


async def process_of(server, name):
    async def written():
        file = server.folder / f"{name}.pid"
        return file.exists() and file.read_text()

    return psutil.Process(int(await until(written)))


@pytest.mark.logs_errors("ended with signal 9")
async def test_a_dead_workers_task_resumes_at_once_and_a_stop_waits_for_calls(serve, db_url):
    """With polling off, a worker hears of the second task only if the commit wakes it."""
    server = serve(APP, db_url, args=["--workers", "1"], lease_seconds=600, env={"NO_POLLING": "1"})
    async with server.client() as api:
        task_id = await api.create("holder", "first")
        first = await process_of(server, "first")
        assert first.ppid() == server.pid
        os.kill(first.pid, signal.SIGKILL)
        (server.folder / "first.go").touch()
        task = await api.finished(task_id, "attempts { nodes { state error } }")
        assert [attempt["state"] for attempt in task["attempts"]["nodes"]] == ["ABANDONED", "COMPLETED"]
        assert "signal 9" in task["attempts"]["nodes"][0]["error"]
        assert (await api.http.get("/healthz")).status_code == 200

        await api.create("holder", "second")
        second = await process_of(server, "second")
    server.signal(signal.SIGTERM)
    server.wait_for_log("Stopping")
    assert server.running and second.is_running()
    (server.folder / "second.go").touch()

    assert server.wait() == 0
    assert not second.is_running()
    assert "Traceback" not in server.log


@pytest.mark.logs_errors("ended with signal 9", "before it was ready")
async def test_a_worker_that_cannot_restart_shows_and_blocked_workers_end_with_their_parent(serve):
    server = serve(APP, args=["--workers", "2"])
    assert "with 2 worker processes" in server.log
    async with server.client() as api:
        await api.create("blocker", "blocked")
        blocked = await process_of(server, "blocked")
        (other,) = set(psutil.Process(server.pid).children()) - {blocked}
        (server.folder / "broken").touch()
        other.kill()
        health = await until(lambda: api.http.get("/healthz"), lambda response: response.status_code == 503)
    assert health.json()["loops"] in (["worker 1"], ["worker 2"])
    assert "a broken deployment" in server.log
    server.kill()

    async def ended():
        try:
            return blocked.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    await until(ended)


def test_workers_and_no_worker_contradict_each_other(tmp_path):
    done = run_consigne(tmp_path, "serve", "--workers", "2", "--no-worker")

    assert (done.returncode, "Give only one" in done.stderr) == (2, True)
