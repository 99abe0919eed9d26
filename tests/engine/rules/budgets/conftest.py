import pytest

from tests.engine.rules.budgets.steps import declare
from tests.support.world import World


@pytest.fixture
def world():
    return World(declare)


@pytest.fixture
def app(world):
    return world.app
