"""`consigne run`, `watch` and `tasks`. They use only the API, so one kind of database does."""

import asyncio
import contextlib
import json
import re
import shlex
import signal
import socket
import subprocess
import sys
import zipfile

import pytest

from consigne.cli.exits import CommandError
from consigne.cli.setup import Setup
from consigne.cli.target import Target
from tests.cli.conftest import APP
from tests.client.conftest import LossyProxy
from tests.support.client import until
from tests.support.processes import CONSIGNE, ROOT, environment, run_consigne


@pytest.fixture(scope="module")
def server(module_serve):
    return module_serve(APP, token=None, lease_seconds=1)


@contextlib.contextmanager
def in_background(folder, log, *arguments):
    with log.open("wb") as output:
        options = {"cwd": folder, "env": environment(), "stdin": subprocess.PIPE, "stdout": output, "stderr": output}
        with subprocess.Popen([*CONSIGNE, *arguments], **options) as process:
            try:
                yield process
            finally:
                process.kill()


def test_run_finds_the_server_and_asks_until_each_reply_is_valid(server, tmp_path):
    replies = ["Zoé 007\r", "blue", "", " green ", "1", "old", "41", '{"town": 1}', '{"city": "Lyon"}', "maybe", "Y"]
    arguments = "run", "interviewer", tmp_path / "ledger", "--approve", "effects", "--json"

    done = run_consigne(server.folder, *arguments, input="\n".join(replies))

    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["outcome"]["data"] == ["Zoé 007", "Green", "1", 41, "Lyon", "reservation 7"]
    assert f'reserve {{"ledger": "{tmp_path / "ledger"}"}}' in done.stderr


def test_a_verification_is_put_to_the_terminal(server, tmp_path):
    done = run_consigne(server.folder, "run", "rewording", tmp_path / "ledger", input="n\n")

    assert done.returncode == 0 and "Did it happen?" in done.stderr
    assert (tmp_path / "ledger").read_text().splitlines() == ["Please pay", "Kindly pay"]


def test_text_stays_text_and_saving_overwrites_nothing(server, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")

    done = run_consigne(server.folder, "run", "hostile", "\x1b[2Jtitle", "--save", tmp_path, input="1\n")
    listing = run_consigne(server.folder, "tasks", "--agent", "hostile")

    assert done.returncode == 0, done.stderr
    assert not set(done.stdout + done.stderr + listing.stdout) & set("\x1b\x07\r\x9b\u202e")
    assert done.stderr.count(r"\x1b[2J[bold red]plain[/]") >= 4
    assert re.search(r"completed .* hostile .*title", listing.stdout)
    saved = {path.name: path.read_text() for path in tmp_path.iterdir()}
    assert saved == {"notes.txt": "mine", "notes (2).txt": "from the agent"}


@pytest.mark.parametrize(
    ("agent", "code", "words"),
    [("broken", 1, "Failed"), ("nobody", 2, "nobody"), ("bundle", 3, "nothing to bundle")],
)
def test_the_exit_code_follows_the_outcome(server, tmp_path, agent, code, words):
    done = run_consigne(tmp_path, "run", agent, "Go", "--url", f"{server.url}/graphql", "--token", server.token)
    assert done.returncode == code and words in done.stdout + done.stderr


def test_a_command_against_a_server_imports_neither_the_engine_nor_another_command_line(server):
    command = [sys.executable, "-Ximporttime", "-m", "consigne", "tasks"]
    done = subprocess.run(command, cwd=server.folder, env=environment(), capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "httpx" in imported
    assert not imported & {"click", "pygments", "rich", "starlette", "strawberry", "tortoise"}


def test_a_suggested_command_leaves_out_the_token_of_a_pasted_link(server):
    done = run_consigne(
        server.folder, "run", "hostile", "Go", "--url", f"{server.url}/#token={server.token}", input="1"
    )
    assert f"--url {server.url} --save ." in done.stderr
    assert server.token not in done.stdout + done.stderr


async def test_a_command_that_gives_up_on_a_lost_reply_says_that_its_change_may_be_saved(server):
    async def submit(session):
        session.client.retry_for = 0
        await session.client.submit("bundle", "Go")

    async with LossyProxy(server.url) as proxy:
        proxy.lose_reply(b'"userErrors"')
        with pytest.raises(CommandError, match="may have been saved"):
            await asyncio.to_thread(Target(proxy.url, server.token, Setup()).execute, submit)


def test_a_wrong_token_is_one_line(server, tmp_path):
    done = run_consigne(tmp_path, "tasks", "--url", server.url, "--token", "wrong")
    assert done.returncode == 2 and done.stderr.count("\n") == 1 and "refused the token" in done.stderr


async def test_a_chat_goes_on_without_a_file_that_cannot_be_sent(serve, tmp_path):
    server, log = serve("tests.client.agents:app", token=None, max_file_bytes=10), tmp_path / "log"
    (large := tmp_path / "large").write_text("x" * 11)
    (gone := tmp_path / "gone").write_text("x")
    with in_background(server.folder, log, "chat", "echo") as chat:
        chat.stdin.write(f"/file {large}\nFirst\n/file {gone}\n".encode())
        chat.stdin.flush()
        await until(lambda: "gone goes with" in log.read_text())
        gone.unlink()
        chat.communicate(b"Second\nThird\n", timeout=30)

    assert chat.returncode == 0 and log.read_text().count("are detached") == 2
    assert [task["title"] for task in json.loads(run_consigne(server.folder, "tasks", "--json").stdout)] == ["Third"]


async def test_watch_ends_when_the_task_is_cancelled_during_a_prompt(server, api, tmp_path):
    log = tmp_path / "log"
    task_id = await api.create("two_halves")
    with in_background(server.folder, log, "watch", task_id) as watch:
        await until(lambda: "Answer:" in log.read_text())
        await api.mutate("mutation($id: ID!) { taskCancel(id: $id) { userErrors { code } } }", id=task_id)
        assert watch.wait(30) == 4


async def test_a_server_restart_shows_each_message_once_and_keeps_a_reply_typed_meanwhile(server, tmp_path):
    log = tmp_path / "log"
    with in_background(server.folder, log, "run", "two_halves", "Go") as run:
        await until(lambda: "Answer:" in log.read_text())
        server.kill()
        run.stdin.write(b"yes\n")
        run.stdin.flush()
        server.start()
        assert run.wait(30) == 0
    assert [log.read_text().count(text) for text in ("First half", "Go on?", "Second half", "Heard yes")] == [1] * 4


def test_the_token_is_not_sent_to_whatever_took_the_port_of_a_killed_server(server):
    server.kill()
    with socket.create_server(("127.0.0.1", server.port)) as stranger:
        done = run_consigne(server.folder, "tasks", "--json")
        stranger.setblocking(False)
        with pytest.raises(BlockingIOError):
            stranger.accept()
    server.start()
    assert done.returncode == 0 and isinstance(json.loads(done.stdout), list)


async def test_ctrl_c_with_no_server_records_the_call_in_flight_and_watch_does_not_repeat_it(tmp_path):
    log, ledger = tmp_path / "log", tmp_path / "ledger"
    with in_background(tmp_path, log, "run", "patient", str(ledger), "--app", APP) as run:
        await until(lambda: ledger.exists() and "Task task_" in log.read_text())
        run.send_signal(signal.SIGINT)
        advice = await until(lambda: re.search("To resume it: consigne (.*)", log.read_text()))
        ledger.write_text("go on\n")
        assert run.wait(30) == 130

    assert run_consigne(tmp_path, *shlex.split(advice[1])).stdout == "Completed\nreturned\n"
    assert ledger.read_text() == "go on\n"


def test_with_no_server_the_documented_command_waits_and_watch_resumes_it(tmp_path, db_url):
    for name in ("notes.txt", "copy.txt"):
        (tmp_path / name).write_text("same")
    command = re.search(r"^\$ consigne (run .*)", (ROOT / "docs/command-line.md").read_text(), re.MULTILINE)[1]

    started = run_consigne(tmp_path, *shlex.split(command), "--json", db=db_url)
    assert started.returncode == 5, started.stderr
    resumed = run_consigne(tmp_path, "watch", json.loads(started.stdout)["id"], "--save", "out", input="1\n", db=db_url)

    assert resumed.returncode == 0, resumed.stderr
    assert zipfile.ZipFile(tmp_path / "out/bundle.zip").namelist() == ["manifest.json", "notes.txt"]
