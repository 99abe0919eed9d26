"""The terminal of `consigne chat`. It draws streamed Markdown, takes commands at any time, and keeps typed lines."""

import asyncio
import re
import sys
import time
from collections import deque
from typing import Any, NoReturn

from rich.console import Console

from consigne.cli.chat_markdown import MarkdownStream
from consigne.cli.terminal import Terminal
from consigne.cli.text import one_line
from consigne.client.events import OutputChunk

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
        self._console = Console(stderr=True)
        self._can_redraw = sys.stderr.isatty() and not self._console.is_dumb_terminal
        self._open_outputs: dict[tuple[str, int], MarkdownStream] = {}
        """The texts that are still being streamed, by output id and run."""
        self._current_output: MarkdownStream | None = None
        """The one that is being written at the cursor."""
        self._next_drawing: asyncio.TimerHandle | None = None
        self._drawing_pause = 0.0

    def stream(self, chunk: OutputChunk) -> None:
        self.streamed += chunk.text
        if not self._can_redraw:
            super().stream(chunk)
            return
        key = chunk.output_id, chunk.run
        if key not in self._open_outputs:  # Any earlier run of this output was cut short.
            self._open_outputs = {other: text for other, text in self._open_outputs.items() if other[0] != key[0]}
        markdown = self._open_outputs.setdefault(key, MarkdownStream(self._console))
        if markdown is not self._current_output:
            self._make_way()
            self._current_output = markdown
        markdown.add(chunk.text)
        if chunk.done:
            self._end_output(self._open_outputs.pop(key))
        else:
            self._draw_soon()

    def say(self, text: str, **style: Any) -> None:
        self._make_way()
        super().say(text, **style)
        self._draw_soon()

    def end_line(self) -> None:
        for markdown in self._open_outputs.values():
            self._end_output(markdown)
        super().end_line()

    def _end_output(self, markdown: MarkdownStream) -> None:
        """Shows all of that text so far, and puts the cursor on a new line."""
        if markdown is not self._current_output:
            self._make_way()
        self._write(markdown.draw() + markdown.end_line())
        self._current_output = None

    def _make_way(self) -> None:
        if markdown := self._current_output:
            self._write(markdown.draw() + markdown.make_way())

    def _draw_soon(self) -> None:
        if self._current_output and self._next_drawing is None:
            self._next_drawing = asyncio.get_running_loop().call_later(self._drawing_pause, self._draw)

    def _draw(self) -> None:
        self._next_drawing, started = None, time.monotonic()
        if self._current_output:
            self._write(self._current_output.draw())
        # A long block is slow to draw, so it is drawn less often.
        self._drawing_pause = 4 * (time.monotonic() - started)

    async def read(self, prompt: str) -> str:
        if line := self._entered_line():
            self._queue_message(line)
        return _text_or_raise_command(await super().read(prompt))

    async def next_message(self) -> str:
        """The oldest message that was typed while a task ran, or else a new one."""
        if not self._next_messages:
            return _text_or_raise_command(await self._prompt("You:"))
        self.say(f"You: {self._next_messages[0]}", bold=True)
        return self._next_messages.popleft()

    async def listen(self) -> NoReturn:
        """Reads the keyboard while a task is followed. Commands raise `ChatCommand`, and other lines are queued."""
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            if line := self._entered_line():
                self._queue_message(line)

    def report_unsent(self) -> None:
        for message in self._next_messages:
            self.warn(f"Not sent: {message}")

    def _queue_message(self, line: str) -> None:
        self._next_messages.append(_text_or_raise_command(line))
        self.say(f"“{one_line(self._next_messages[-1])}” will be sent after this task. Ctrl+C sends it now.", dim=True)


def _text_or_raise_command(line: str) -> str:
    """`/status` raises `ChatCommand`, and `//status` is the text "/status"."""
    if command := _COMMAND.fullmatch(line):
        raise ChatCommand(command[1].lower(), command[2] or "")
    return line[1:] if line.startswith("//") else line
