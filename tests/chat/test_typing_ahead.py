"""What a person types into `consigne chat` while a task runs."""

import os
import pty
import subprocess

from tests.support.client import until
from tests.support.processes import CONSIGNE, environment

APP = """
import asyncio
from pathlib import Path
from consigne import App, Effect

app = App()

@app.tool(effect=Effect.READ)
async def wait_for_file(name: str) -> None:
    while not Path(name).exists():
        await asyncio.sleep(0.02)

@app.agent()
async def slow(ctx):
    if ctx.request != "first":
        return f"re: {ctx.request}"
    await ctx.progress("Working")
    await ctx.call(wait_for_file, "go")
    return f"answer: {await ctx.ask('Sure?')}"
"""


async def test_a_command_acts_at_once_and_a_message_waits_its_turn_without_answering_a_question(tmp_path):
    (tmp_path / "slow.py").write_text(APP)
    keyboard, terminal = pty.openpty()
    log = tmp_path / "log"

    async def type_after(shown, keys):
        await until(lambda: shown in log.read_text(), timeout=60)
        os.write(keyboard, keys)

    command = [*CONSIGNE, "chat", "slow", "--app", "slow.py"]
    with log.open("wb") as output:
        chat = subprocess.Popen(command, cwd=tmp_path, env=environment(), stdin=terminal, stdout=output, stderr=output)
    try:
        await type_after("You:", b"first\n")
        await type_after("Working", b"second\n")
        await type_after("will be sent after this task", b"/Status\n")
        await type_after("“first” is running", b"half a thou")
        (tmp_path / "go").touch()
        await type_after("Answer:", b"yes\n")
        await type_after("re: second\nYou:", b"/quit\n")
        await until(lambda: chat.poll() is not None)
    finally:
        chat.kill()
        chat.wait()
        os.close(keyboard)
        os.close(terminal)
    assert "before this question: half a thou" in log.read_text()
    assert "answer: yes\nYou: second\nre: second\n" in log.read_text()
