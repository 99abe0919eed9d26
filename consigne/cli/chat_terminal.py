"""The terminal of `consigne chat`. It takes commands at any time, and keeps what is typed while a task runs."""

import asyncio
import re
from collections import deque
from typing import NoReturn

from consigne.cli.terminal import Terminal

_COMMAND = re.compile(r"/([a-z]+)(?:\s+(.*))?", re.DOTALL | re.IGNORECASE)
_POLL_SECONDS = 0.05


class ChatCommand(Exception):
    """A line such as `/amend in May`. It is raised from any prompt, so that it is never taken for an answer."""

    def __init__(self, name: str, argument: str) -> None:
        self.name, self.argument = name, argument


class ChatTerminal(Terminal):
    def __init__(self) -> None:
        super().__init__()
        self.streamed = ""
        """The text streamed since the last task ended."""
        self._next_messages: deque[str] = deque()

    def stream(self, text: str) -> None:
        self.streamed += text
        super().stream(text)

    async def read(self, prompt: str) -> str:
        if line := self._entered_line():
            self._keep(line)
        return _unless_command(await super().read(prompt))

    async def next_message(self) -> str:
        """The oldest message that was typed while a task ran, or else a new one."""
        if not self._next_messages:
            return _unless_command(await self._prompt("You:"))
        self.say(f"You: {self._next_messages[0]}", bold=True)
        return self._next_messages.popleft()

    async def listen(self) -> NoReturn:
        """Run it while a task is followed. It raises a command as soon as one is entered, and keeps any other line."""
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            if line := self._entered_line():
                self._keep(line)

    def report_unsent(self) -> None:
        for message in self._next_messages:
            self.warn(f"Not sent: {message}")

    def _keep(self, line: str) -> None:
        self._next_messages.append(_unless_command(line))
        self.say("That will be sent after this task. Press Ctrl+C to send it now.", dim=True)


def _unless_command(line: str) -> str:
    if command := _COMMAND.fullmatch(line):
        raise ChatCommand(command[1].lower(), command[2] or "")
    return line[1:] if line.startswith("//") else line
