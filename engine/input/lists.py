"""Reads an argument for which Python code may give a list, an iterator or a single value."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TypeVar, cast

from consigne.engine.input.types import NewGoal
from consigne.models.values import Contract

T = TypeVar("T")


def as_tuple(given: Iterable[T]) -> tuple[T, ...]:
    """A single value counts as a list of one, so `sources=("web")` means the source "web", and not its letters."""
    return tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (cast(T, given),)


def rereadable(given: T) -> T:
    """An iterator as a list. In a `Contract` or a `NewGoal`, each field that is an iterator becomes one.

    Use it on input that is read more than once, as by a rule or a fingerprint. An iterator is empty the second time.
    """
    if isinstance(given, Contract | NewGoal):
        return cast(T, replace(given, **{name: rereadable(value) for name, value in vars(given).items()}))
    return cast(T, list(given)) if isinstance(given, Iterator) else given
