"""Starting a server: what it prints, and how it refuses."""

import asyncio
import socket
import stat
import subprocess
import sys

import pytest

from consigne.cli.exits import CommandError
from consigne.cli.setup import Setup, load_settings
from consigne.models.db.opening import open_database
from tests.support.ports import free_port
from tests.support.processes import ROOT, run_consigne


def only_error(done):
    assert (done.returncode, done.stdout) == (2, "")
    (line,) = done.stderr.splitlines()
    return line


def test_help_imports_nothing_heavy():
    done = subprocess.run([sys.executable, "-Ximporttime", "-m", "consigne", "--help"], capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "serve" in done.stdout and "typer" in imported
    assert not imported & {"asyncio", "httpx", "pydantic", "rich", "strawberry", "tortoise", "uvicorn"}


def test_schema_prints_the_exported_schema(tmp_path):
    assert run_consigne(tmp_path, "schema").stdout.strip() == (ROOT / "schema.graphql").read_text().strip()


def test_a_taken_port_is_one_line(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        line = only_error(run_consigne(tmp_path, "serve", "--port", port))
    assert str(port) in line and "in use" in line


@pytest.mark.parametrize("command", ["serve", "worker"])
def test_an_unreachable_database_is_one_line_without_its_password(tmp_path, command):
    port = free_port()
    line = only_error(run_consigne(tmp_path, command, "--db", f"postgresql://me:hunter2@127.0.0.1:{port}/db", port=0))
    assert "Cannot open the database" in line and str(port) in line and "hunter2" not in line


def test_an_app_that_does_not_import_is_one_line_that_says_where(tmp_path):
    (tmp_path / "agents.py").write_text("import json\njson.loads('{')\n")
    line = only_error(run_consigne(tmp_path, "serve", "agents.py:app"))
    assert "JSONDecodeError" in line and "agents.py, line 2" in line


@pytest.mark.parametrize(
    ("reference", "cause"),
    [
        ("no_such_module:app", "No module named 'no_such_module'"),
        ("no_such_file.py:app", "there is no file"),
        ("consigne.builtin:ap", "Did you mean consigne.builtin:app"),
        ("json:loads", "has no App named 'loads'"),
    ],
)
def test_a_wrong_app_names_the_cause(reference, cause, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    with pytest.raises(CommandError, match=cause):
        Setup(reference).load_app()


def test_a_bad_setting_is_named_as_it_was_given(monkeypatch):
    with pytest.raises(CommandError, match=r"--port is not valid: .* 65535"):
        load_settings(port=70_000)
    monkeypatch.setenv("CONSIGNE_LEASE_SECONDS", "soon")
    with pytest.raises(CommandError, match=r"CONSIGNE_LEASE_SECONDS is not valid: .* number"):
        load_settings()


async def test_a_database_from_a_newer_release_is_refused(db_url, tmp_path):
    database = await open_database(db_url)
    await database.writer.execute("INSERT INTO consigne_migration VALUES ('9999_future')")
    await database.close()

    done = await asyncio.to_thread(run_consigne, tmp_path, "serve", "--db", db_url, port=0)

    assert "newer release" in only_error(done)


async def test_two_first_starts_at_once_share_one_database_and_one_private_token(serve, empty_db_url):
    first, second = (serve(db=empty_db_url, token=None, wait=False) for _ in range(2))
    token = first.wait_until_ready().token

    assert second.wait_until_ready().token == token
    assert f"{first.url}/#token={token}" in first.log and f"{first.url}/graphql#token={token}" in first.log
    assert run_consigne(serve.folder, "token").stdout == f"{token}\n"
    async with first.client() as one, second.client() as other:
        assert (await other.finished(await one.create("bundle")))["state"] == "COMPLETED"
    assert stat.S_IMODE((serve.folder / ".consigne").stat().st_mode) == 0o700
