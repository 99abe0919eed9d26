import subprocess

import pytest

from tests.support.processes import CONSIGNE, environment

APP = "tests.cli.agents:app"


def run_consigne(folder, *arguments, input="", **settings):
    """Runs the command to its end. Output is decoded as it is, carriage returns included."""
    command = [*CONSIGNE, *map(str, arguments)]
    env = environment(**settings)
    done = subprocess.run(command, cwd=folder, env=env, input=input.encode(), capture_output=True, timeout=60)
    return subprocess.CompletedProcess(command, done.returncode, done.stdout.decode(), done.stderr.decode())


@pytest.fixture(scope="module")
def server(module_serve, module_db_url):
    server = module_serve(APP, module_db_url, lease_seconds=1)
    yield server
    server.kill()
