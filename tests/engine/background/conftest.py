import threading

import pytest

from consigne.engine.background import supervisor


@pytest.fixture
def quick_restarts(monkeypatch):
    monkeypatch.setattr(supervisor, "FIRST_PAUSE_SECONDS", 0.01)
    monkeypatch.setattr(supervisor, "LONGEST_PAUSE_SECONDS", 0.02)


@pytest.fixture
def release():
    """An event for threads to wait on. It is set after the test, so that none is left behind."""
    yield (event := threading.Event())
    event.set()
