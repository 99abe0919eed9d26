"""Fixtures for every test: fresh databases of both kinds, and real processes."""

import contextlib
import os
import shutil
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("tests.support", "tests.faults.audit", "tests.faults.machine")

from tests.support.postgres import MISSING, Postgres, binaries, migrate  # noqa: E402
from tests.support.processes import Processes  # noqa: E402

pytest_plugins = ["tests.support.engines", "tests.support.error_log", "tests.support.scheduling"]

DATABASES = ["sqlite", "postgres"]


def _forbid_skip(report):
    if report.skipped and not hasattr(report, "wasxfail") and os.environ.get("CI") == "true":
        report.outcome = "failed"
        report.longrepr = f"CI allows no skips. {report.longrepr[-1]}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return _forbid_skip((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return _forbid_skip((yield))


def _new_postgres(**settings):
    if not binaries():
        pytest.skip(MISSING)
    return Postgres(**settings)


@pytest.fixture(scope="session")
def postgres():
    """The PostgreSQL that this pytest process shares, started at its first use. Do not stop it."""
    with _new_postgres(autovacuum="off", full_page_writes="off") as server:
        yield server


@pytest.fixture
def private_postgres():
    """A PostgreSQL of this test's own, to `stop()`, `start()` or `restart()`. `create_database()` gives a URL."""
    with _new_postgres() as server:
        yield server


@pytest.fixture(scope="session")
def sqlite_template(tmp_path_factory):
    """A migrated SQLite file. Copying it is much quicker than migrating."""
    path = tmp_path_factory.mktemp("sqlite") / "template.db"
    migrate(f"sqlite://{path}")
    return path


@contextlib.contextmanager
def _database(request, kind, *, migrated=True):
    if kind == "sqlite":
        # Not `mktemp`, which lists all the folders that it has made each time it makes another.
        folder = tempfile.mkdtemp(dir=request.getfixturevalue("sqlite_template").parent)
        path = Path(folder, "consigne.db")
        if migrated:
            shutil.copy(request.getfixturevalue("sqlite_template"), path)
        yield f"sqlite://{path}"
        shutil.rmtree(folder, ignore_errors=True)  # The test may have removed it.
        return
    server = request.getfixturevalue("postgres")
    url = server.create_database(migrated=migrated)
    yield url
    server.drop_database(url)


@pytest.fixture(params=DATABASES)
def db_url(request):
    """The URL of a fresh database. `support/scheduling.py` picks SQLite, PostgreSQL or both for the test."""
    with _database(request, request.param) as url:
        yield url


@pytest.fixture(params=DATABASES, scope="module")
def module_db_url(request):
    """Like `db_url`, but one database of each kind for the whole module."""
    with _database(request, request.param) as url:
        yield url


@pytest.fixture(params=DATABASES)
def empty_db_url(request):
    """Like `db_url`, but sure to hold no table yet."""
    with _database(request, request.param, migrated=False) as url:
        yield url


@pytest.fixture
def postgres_url(request):
    """The URL of a fresh database, for a test that concerns PostgreSQL alone."""
    with _database(request, "postgres") as url:
        yield url


@pytest.fixture
def serve(tmp_path_factory):
    """Starts real processes in the temporary `serve.folder`, and kills them after the test.

        server = serve("tests.cli.agents:app", db_url, lease_seconds=1)
        worker = serve.worker("tests.cli.agents:app", db_url)
        async with server.client() as api:
            task = await api.finished(await api.create("greeter", "Hello"), "outcome { summary }")

    See `Processes`, `Server` and `Client`. A failed test shows their logs.
    """
    with Processes(tmp_path_factory.mktemp("serve"), forked=True) as processes:
        yield processes
    for process in processes.started:
        print(f"--- {' '.join(process.command)}\n{process.log[-20_000:]}")


@pytest.fixture(scope="module")
def module_serve(tmp_path_factory):
    """Like `serve`, for a module whose tests share a server:

    @pytest.fixture(scope="module")
    def server(module_serve, module_db_url):
        server = module_serve("tests.cli.agents:app", module_db_url)
        yield server
        server.kill()
    """
    with Processes(tmp_path_factory.mktemp("serve"), forked=True) as processes:
        yield processes


@pytest.fixture
async def api(server):
    """The admin's `Client` for the module's own `server` fixture."""
    async with server.client() as client:
        yield client
