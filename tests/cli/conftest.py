import pytest

APP = "tests.cli.agents:app"


@pytest.fixture(scope="module")
def server(module_serve, module_db_url):
    server = module_serve(APP, module_db_url, lease_seconds=1)
    yield server
    server.kill()
