import pytest

from consigne.testing import TestEngine
from tests.steering.world import World


@pytest.fixture
def world():
    world = World()
    yield world
    world.release.set()


@pytest.fixture
async def engine(world, db_url):
    async with TestEngine(world.app, db_url) as engine:
        yield engine
