"""Engines for tests that declare their own agents."""

import logging
from contextlib import AsyncExitStack

import pytest

from consigne import App
from consigne.engine.clock import Clock
from consigne.testing import TestEngine


@pytest.fixture
def app():
    return App()


@pytest.fixture
async def start(app, db_url, caplog):
    """`await start()` runs the test's `app`. Engines started by one test share its database and a clock.

    The test fails if the engine logs an error of its own, unless it is marked by `start.faults_expected = True`.
    """
    clock = Clock()
    async with AsyncExitStack() as engines:

        async def start(other_app=None, **settings):
            return await engines.enter_async_context(TestEngine(other_app or app, db_url, clock=clock, **settings))

        start.faults_expected = False
        yield start
    faults = [
        logging.Formatter().format(record)
        for record in caplog.get_records("call")
        if record.levelno >= logging.ERROR and not record.getMessage().startswith("The agent ")
    ]
    assert start.faults_expected or not faults, faults[0]


@pytest.fixture(params=["parked", "cold"])
def start_both(request, start):
    """Like `start`, and the test runs twice: with waiting runs kept in memory, and with each resumption a replay."""
    kept = 256 if request.param == "parked" else 0
    return lambda other_app=None, **settings: start(other_app, **{"max_suspended_runs": kept} | settings)
