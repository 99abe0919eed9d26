import pytest

from consigne.testing import TestEngine
from tests.budgets.world import World


@pytest.fixture
def world():
    return World()


@pytest.fixture
async def engine(world, db_url):
    async with TestEngine(world.app, db_url) as engine:
        yield engine
