"""`consigne watch` tells when a task's version has no worker, although another version of its agent has."""

from consigne import App, NewTask
from consigne.testing import TestEngine
from tests.cli.agents import app
from tests.cli.conftest import APP
from tests.support.processes import run_consigne


async def test_watch_does_not_wait_for_a_version_that_its_app_lacks(tmp_path):
    name, earlier = next(iter(app.registry.agents)), App()

    @earlier.agent(name, version="retired")
    async def retired(ctx):
        return "Done"

    async with TestEngine(earlier, tmp_path / "tasks.db", work=False) as engine:
        task = await engine.create_task(NewTask(name, "Go"))
    watched = run_consigne(tmp_path, "watch", task.id, "--app", APP, db=tmp_path / "tasks.db")
    assert watched.returncode == 2
    assert "Nothing here runs this task's version of the agent" in watched.stderr
