import pytest

from tests.engine.reads import agents


@pytest.fixture
def app():
    agents.payments.clear()
    agents.broken.clear()
    return agents.app
