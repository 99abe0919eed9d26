"""Numbers reserved for an attempt's next children, so that a loop of delegations need not await a commit for each."""

from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

_MOST_AT_ONCE = 64
_FRESH_SECONDS = 0.05
"""Limits are checked when numbers are reserved, so older ones are not used."""


class ChildNumbers:
    def __init__(self) -> None:
        self._spare: Iterator[int] = iter(())
        self._fresh_until = 0.0
        self._wanted = self._asking = 0

    def take(self) -> int | None:
        return next(self._spare, None) if monotonic() < self._fresh_until else None

    @contextmanager
    def asking(self) -> Iterator[int]:
        """Goes around a delegation that awaits its commit, and gives how many numbers it should reserve.

        That grows while delegations follow each other quickly. Parallel ones share a commit, and need none.
        """
        in_a_series = not self._asking and monotonic() < self._fresh_until
        self._wanted = min(4 * self._wanted or 4, _MOST_AT_ONCE) if in_a_series else 0
        self._asking += 1
        try:
            yield self._wanted
        finally:
            self._asking -= 1

    def reserved(self, numbers: range) -> None:
        self._spare, self._fresh_until = iter(numbers), monotonic() + _FRESH_SECONDS
