"""Finds the effects that an agent asked for and returned without awaiting, so that they do not vanish silently."""

import asyncio
import inspect
from collections.abc import Awaitable, Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


class UnawaitedSteps:
    def __init__(self) -> None:
        self._coroutines: list[tuple[Coroutine[Any, Any, Any], str]] = []
        self._not_begun: dict[object, str] = {}
        self._beginning: set[object] = set()
        """The steps whose intent is being committed. The commit may be refused, for want of an approval for example."""
        self._commit_ended: asyncio.Future[None] | None = None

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

    async def begin(self, step: object, commit_intent: Awaitable[T]) -> T:
        """Awaits the commit. The step counts as begun only if that succeeds."""
        self._beginning.add(step)
        try:
            committed = await commit_intent
            self.remove(step)
            return committed
        finally:
            self._beginning.discard(step)
            if self._commit_ended and not self._commit_ended.done():
                self._commit_ended.set_result(None)

    @property
    def undecided(self) -> bool:
        """Whether `take` has to wait for `until_decided`, because some step may or may not be about to begin."""
        return not self._beginning.isdisjoint(self._not_begun)

    async def until_decided(self) -> None:
        while self.undecided:
            self._commit_ended = asyncio.get_running_loop().create_future()
            await self._commit_ended

    def take(self) -> list[str]:
        """Describes each step that has not begun."""
        forgotten = [(coroutine, text) for coroutine, text in self._coroutines if _never_started(coroutine)]
        for coroutine, _ in forgotten:
            coroutine.close()
        self._coroutines.clear()
        return [*(text for _, text in forgotten), *self._not_begun.values()]


def _never_started(coroutine: Coroutine[Any, Any, Any]) -> bool:
    return inspect.getcoroutinestate(coroutine) == inspect.CORO_CREATED
