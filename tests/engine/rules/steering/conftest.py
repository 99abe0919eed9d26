import pytest

from tests.engine.rules.steering.steps import declare
from tests.support.world import World


@pytest.fixture
def world():
    world = World(declare)
    yield world
    world.release.set()


@pytest.fixture
def app(world):
    return world.app
