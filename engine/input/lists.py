"""Reads an argument for which Python code may give a list, an iterator or a single value."""

from collections.abc import Iterable
from typing import TypeVar, cast

T = TypeVar("T")


def as_tuple(given: Iterable[T]) -> tuple[T, ...]:
    """A single value counts as a list of one, so `sources=("web")` means the source "web", and not its letters."""
    return tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (cast(T, given),)
