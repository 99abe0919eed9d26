import pytest

from tests.ai.provider import Provider


@pytest.fixture(scope="module")
def provider():
    with Provider() as provider:
        yield provider
