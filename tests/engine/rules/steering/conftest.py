import pytest


@pytest.fixture
def app(world):
    return world.app
