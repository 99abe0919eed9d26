"""Finds the effects that an agent asked for and returned without awaiting, so that they do not vanish silently."""

import inspect
from collections.abc import Coroutine
from typing import Any


class UnawaitedSteps:
    def __init__(self) -> None:
        self._coroutines: list[tuple[Coroutine[Any, Any, Any], str]] = []
        self._not_begun: dict[object, str] = {}

    def coroutine_made(self, coroutine: Coroutine[Any, Any, Any], description: str) -> None:
        while self._coroutines and not _never_started(self._coroutines[-1][0]):
            self._coroutines.pop()
        self._coroutines.append((coroutine, description))

    def add(self, step: object, description: str | None) -> None:
        """The step has been asked for, but could still be cancelled without leaving a trace."""
        if description:
            self._not_begun[step] = description

    def remove(self, step: object) -> None:
        self._not_begun.pop(step, None)

    def take(self) -> list[str]:
        """Describes each step that has not begun."""
        forgotten = [(coroutine, text) for coroutine, text in self._coroutines if _never_started(coroutine)]
        for coroutine, _ in forgotten:
            coroutine.close()
        self._coroutines.clear()
        return [*(text for _, text in forgotten), *self._not_begun.values()]


def _never_started(coroutine: Coroutine[Any, Any, Any]) -> bool:
    return inspect.getcoroutinestate(coroutine) == inspect.CORO_CREATED
