import os

import pytest

from tests.ai.provider import Provider

# No framework may upload traces from the tests. Each reads these once, so they are set before it is imported.
os.environ.update(OPENAI_AGENTS_DISABLE_TRACING="1", LANGSMITH_TRACING="false", LANGCHAIN_TRACING_V2="false")


@pytest.fixture(scope="module")
def provider():
    with Provider() as provider:
        yield provider
