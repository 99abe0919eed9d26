"""Writes to and reads from the terminal while a task is followed."""

import asyncio
import os
import select
import termios
import tty
from typing import Any

import typer

from consigne.cli.text import inert
from consigne.client.events import OutputChunk

_STDIN = 0
_PASTE_GAP_SECONDS = 0.03


def _decode(typed: bytes) -> str:
    return typed.decode("utf-8-sig", errors="replace").strip()


def _waiting_input(gap_seconds: float) -> bytes:
    """All that the keyboard has sent, up to a pause of that length. It includes a last line that has no Enter yet."""
    usual = termios.tcgetattr(_STDIN)
    by_character = termios.tcgetattr(_STDIN)
    by_character[tty.LFLAG] &= ~termios.ICANON
    termios.tcsetattr(_STDIN, termios.TCSANOW, by_character)
    rest = b""
    try:
        while select.select([_STDIN], [], [], gap_seconds)[0] and (more := os.read(_STDIN, 1 << 16)):
            rest += more
    finally:
        termios.tcsetattr(_STDIN, termios.TCSANOW, usual)
    return rest


class Terminal:
    """The commentary on a task, on standard error, and the person's replies, from standard input."""

    def __init__(self) -> None:
        self._interactive = os.isatty(_STDIN)
        self._unread = b""
        self._held: list[str] | None = None
        """The output that waits while a prompt is shown. None when there is no prompt."""
        self._mid_line = False

    def say(self, text: str, **style: Any) -> None:
        """Further lines are indented, so a message cannot pass for a prompt or for another message."""
        self._write("\n" * self._mid_line + typer.style(inert(text).replace("\n", "\n      "), **style) + "\n")
        self._mid_line = False

    def warn(self, text: str) -> None:
        self.say(text, fg="red")

    def stream(self, chunk: OutputChunk) -> None:
        if chunk.text:
            self._write(inert(chunk.text))
            self._mid_line = not chunk.text.endswith("\n")
        if chunk.done:
            self.end_line()

    def end_line(self) -> None:
        self._write("\n" * self._mid_line)
        self._mid_line = False

    async def read(self, prompt: str) -> str:
        """The next line or paste, trimmed. Raises `EOFError` when there is none. Other output waits meanwhile.

        On a keyboard, what was typed before the prompt appeared never answers it.
        """
        if self._interactive and (early := _decode(_waiting_input(0))):
            self._typed_too_early(early)
        try:
            return await self._prompt(prompt)
        except asyncio.CancelledError:
            if self._interactive:  # Half an answer to a question that was closed elsewhere is of no more use.
                termios.tcflush(_STDIN, termios.TCIFLUSH)
            raise

    def _typed_too_early(self, text: str) -> None:
        self.say(f"Not used, because you typed it before this question: {text}", dim=True)

    def _entered_line(self) -> str | None:
        """A line or paste that was entered on the keyboard while no prompt is shown. It does not wait for one."""
        if not self._interactive or self._held is not None or not select.select([_STDIN], [], [], 0)[0]:
            return None
        if not (line := os.read(_STDIN, 1 << 16)):
            raise EOFError
        return _decode(line + _waiting_input(_PASTE_GAP_SECONDS))

    async def _prompt(self, prompt: str) -> str:
        self.end_line()
        self._write(typer.style(f"{prompt} ", bold=True))
        self._held = []
        echo = "\n"
        try:
            line = await self._next_line()
            echo = "" if self._interactive else f"{inert(line)}\n"
            return line
        finally:
            held, self._held = self._held, None
            self._write(echo + "".join(held))

    async def _next_line(self) -> str:
        while b"\n" not in self._unread:
            # A blocking read could not be cancelled, and the loop cannot watch a redirected file.
            if not (await asyncio.to_thread(select.select, [_STDIN], [], [], 0.1))[0]:
                continue
            more = os.read(_STDIN, 1 << 16)
            if not more and not self._unread:
                raise EOFError
            self._unread += more or b"\n"
        line, _, self._unread = self._unread.partition(b"\n")
        if self._interactive:
            line += b"\n" + await asyncio.to_thread(_waiting_input, _PASTE_GAP_SECONDS)
        return _decode(line)

    def _write(self, text: str) -> None:
        if self._held is None:
            typer.echo(text, nl=False, err=True)
        else:
            self._held.append(text)
