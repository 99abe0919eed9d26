"""`consigne chat`."""

import os
import pty
import signal
import subprocess

import pytest

from tests.cli.test_terminal import in_background
from tests.support.client import until
from tests.support.processes import CONSIGNE, environment, run_consigne


@pytest.fixture(scope="module")
def server(module_serve):
    return module_serve("tests.chat.agents:app", token=None)


def test_a_chat_is_amended_replaced_answered_and_reopened(server, tmp_path):
    (tmp_path / "my notes.txt").write_text("notes")
    lines = ["/amend nothing", "/file nowhere", f"/file '{tmp_path}/my notes.txt'", "Paris", "/amnd May"]
    lines += ["/amend in May", "/status", "/replace Rome", "yes", "//etc is a folder", "/quit", "never sent"]
    first = run_consigne(server.folder, "chat", "asker", "--conversation", "trip", input="\n".join(lines))

    assert (first.returncode, first.stdout.splitlines()[0]) == (0, "yes"), first.stderr
    assert '"Paris",\n      "in May",\n      "REPLACED"' in first.stdout
    for told in ("none to amend", "no file at nowhere", "no command /amnd", "“Paris” is ", "--conversation trip"):
        assert told in first.stderr

    again = run_consigne(server.folder, "chat", "asker", "--conversation", "trip", input="no\n")
    assert "You: Paris\n      With my notes.txt\n      Amended: in May\n      Replaced." in again.stderr
    assert "You: /etc is a folder" in again.stderr and "never sent" not in again.stderr
    assert [line for line in again.stdout.splitlines() if line in ("yes", "no")] == ["yes", "no"]


async def test_ctrl_c_brings_the_prompt_back_and_the_task_goes_on(server, tmp_path):
    log = tmp_path / "log"

    async def type_after(seen, times, line):
        await until(lambda: log.read_text().count(seen) >= times)
        process.stdin.write(line)
        process.stdin.flush()

    with in_background(server.folder, log, "chat", "asker") as process:
        await type_after("You:", 1, b"Paris\n")
        await type_after("Choose", 1, b"")
        process.send_signal(signal.SIGINT)
        await type_after("You:", 2, b"/watch\n")
        await type_after("Choose", 2, b"2\n")
        await type_after("You:", 3, b"")
        process.send_signal(signal.SIGINT)
        await until(lambda: process.poll() is not None)
    assert "\nno\n" in log.read_text() and "To come back: consigne chat asker" in log.read_text()


def test_lines_that_are_pasted_together_are_one_message(server):
    keyboard, terminal = pty.openpty()
    options = {"cwd": server.folder, "env": environment(), "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*CONSIGNE, "chat", "echo"], stdin=terminal, **options) as process:
        for keys in (b"one\n  two\nthree", b"/quit\n"):
            shown = b""
            while b"You:" not in shown:
                shown += process.stderr.read1() or pytest.fail(shown.decode())
            os.write(keyboard, keys)
        assert process.stdout.read().startswith(b"re: one\n  two\nthree\n")
    os.close(keyboard)
    os.close(terminal)
