"""Settings from a `.env` file, and among the variables that Kubernetes adds."""

import os

import pytest

from consigne import App, Settings
from consigne.testing import TestEngine
from tests.support.processes import run_consigne

AGENT = """import os
from consigne import App

app, greeting = App(), os.environ["GREETING"]

@app.agent()
async def greeter(ctx):
    return greeting
"""


@pytest.fixture
def env_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("CONSIGNE_")]:
        monkeypatch.delenv(name)
    return tmp_path / ".env"


def test_a_command_and_its_app_use_the_file_as_an_editor_on_windows_saves_it(env_file, tmp_path):
    text = "# Local\nexport CONSIGNE_DB = 'my data/tasks.db'  # not the default\nGREETING=\"Héllo # you\"\nOTHER=1"
    env_file.write_text(text, "utf-8-sig", newline="\r\n")
    (tmp_path / "agents.py").write_text(AGENT)
    done = run_consigne(tmp_path, "run", "greeter", "Go", "--app", "agents.py", port="tcp://127.0.0.1:8000")
    assert "Héllo # you" in done.stdout, done.stderr
    assert (tmp_path / "my data/tasks.db").exists()
    assert not (tmp_path / ".consigne/consigne.db").exists()


def test_a_keyword_wins_over_the_environment_and_the_environment_over_the_file(env_file, monkeypatch):
    env_file.write_text(
        "CONSIGNE_DB=file.db\nCONSIGNE_HOST=file\nCONSIGNE_PORT=1\nCONSIGNE_URL=x\nCONSIGNE_TOKEN=\nA=1"
    )
    monkeypatch.setenv("CONSIGNE_DB", "")
    monkeypatch.setenv("CONSIGNE_HOST", "environment")
    monkeypatch.setenv("CONSIGNE_PORT", "2")
    settings = Settings(port=3)
    assert (settings.db, settings.host, settings.port, settings.token) == ("file.db", "environment", 3, None)
    assert "A" not in os.environ


def test_the_ports_of_kubernetes_services_are_not_settings(env_file, monkeypatch):
    monkeypatch.setenv("CONSIGNE_PORT", "tcp://127.0.0.1:80")
    monkeypatch.setenv("CONSIGNE_SMTP_PORT", "tcp://[::1]:25")
    assert (Settings().port, Settings().smtp_port) == (8000, None)
    env_file.write_text("CONSIGNE_PORT=9000")
    assert Settings().port == 9000


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"A=1\n\nCONSIGNE_DB: hunter2\n", "Line 3 of"),
        (b'CONSIGNE_DB="hunter2\n', "Line 1 of"),
        (b"CONSIGNE_DB:hunter2\n", "Line 1 of"),
        ("CONSIGNE_DB=hunter2".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_setting_that_cannot_be_read_stops_the_start(env_file, content, cause):
    env_file.write_bytes(content)
    with pytest.raises(ValueError, match=cause) as caught:
        Settings()
    assert "hunter2" not in str(caught.value)


def test_a_folder_of_that_name_and_other_programs_lines_do_no_harm(env_file):
    env_file.mkdir()
    assert Settings().port == 8000
    env_file.rmdir()
    env_file.write_text("source other.sh\nCONSIGNE_PORT=1\n")
    assert Settings().port == 1


async def test_the_test_engine_does_not_read_the_file(env_file):
    env_file.write_text("CONSIGNE_MAX_CALLS=1")
    async with TestEngine(App()) as engine:
        assert engine.settings.max_calls > 1
