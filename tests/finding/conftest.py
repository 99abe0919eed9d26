import pytest

from consigne.testing import TestEngine
from tests.finding import agents


@pytest.fixture
async def engine(db_url):
    agents.payments.clear()
    agents.broken.clear()
    async with TestEngine(agents.app, db_url) as engine:
        yield engine
