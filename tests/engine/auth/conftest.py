import pytest

from consigne import NewTask
from tests.engine.auth import agents


@pytest.fixture
def app():
    agents.paid.clear()
    return agents.app


@pytest.fixture
def start(engine):
    """`await start(viewer, agent, request, **fields)` gives the id of a task that has gone as far as it can."""

    async def start(viewer, agent, request="Go", **fields):
        task = await engine.create_task(NewTask(agent, request, **fields), viewer=viewer)
        await engine.settle()
        return task.id

    return start
