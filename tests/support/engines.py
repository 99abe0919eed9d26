"""Fixtures for tests that run an engine in their own process. A folder or a file may define its own `app`."""

from contextlib import AsyncExitStack

import pytest

from consigne import App
from consigne.engine.clock import Clock
from consigne.testing import TestEngine
from tests.support.world import World


@pytest.fixture
def app():
    return App()


@pytest.fixture
async def engine(app, db_url):
    """An engine that already runs `app`."""
    async with TestEngine(app, db_url) as engine:
        yield engine


@pytest.fixture
async def start(app, db_url):
    """`await start()` runs `app`, once the test has declared its agents. Engines share a database and a clock."""
    clock = Clock()
    async with AsyncExitStack() as engines:

        async def start(other_app=None, **settings):
            return await engines.enter_async_context(TestEngine(other_app or app, db_url, clock=clock, **settings))

        yield start


@pytest.fixture(params=["in_memory", "replayed"])
def start_both(request, start):
    """Like `start`, and the test runs twice: with waiting runs kept in memory, and with each resumption a replay."""
    kept = 256 if request.param == "in_memory" else 0
    return lambda other_app=None, **settings: start(other_app, **{"max_suspended_runs": kept} | settings)


@pytest.fixture
def world():
    """See `World`. A folder whose `engine` is to run its agents defines an `app` fixture that gives `world.app`."""
    yield (world := World())
    world.release.set()
