import pytest

from tests.finding import agents


@pytest.fixture
def app():
    agents.payments.clear()
    agents.broken.clear()
    return agents.app
