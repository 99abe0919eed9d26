"""Streams a model's text to the task's followers without paying for a commit at every token."""

import asyncio
from typing import Self

from consigne.engine.sdk.current_call import CurrentCall

_INTERVAL_SECONDS = 0.05
_MOST_HELD_CHARACTERS = 4_000


class TextStream:
    """Sends text at once, unless some was sent in the last 50 ms. It is then joined to whatever else comes meanwhile.

    Close it before its call ends. In a thread, each piece is sent as it comes.
    """

    def __init__(self, call: CurrentCall) -> None:
        self._call = call
        self._held = ""
        self._interval: asyncio.TimerHandle | None = None

    def add(self, text: str) -> None:
        self._held += text
        if self._interval is None or len(self._held) > _MOST_HELD_CHARACTERS:
            self._send_and_pause()

    def close(self) -> None:
        if self._interval:
            self._interval.cancel()
        held, self._held, self._interval = self._held, "", None
        self._call.stream(held)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _send_and_pause(self) -> None:
        has_text = bool(self._held)
        self.close()
        if has_text and (loop := asyncio._get_running_loop()):
            self._interval = loop.call_later(_INTERVAL_SECONDS, self._send_and_pause)
