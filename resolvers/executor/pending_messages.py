"""What a subscription's resolver yields."""

from collections.abc import Awaitable, Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from consigne.models import Row


@dataclass(slots=True)
class PendingMessages:
    """A subscription's next messages, not yet executed. Another reader's results may be used for them instead."""

    payloads: Callable[[], Awaitable[Sequence[Any]]]
    """Gives the root object of each message. When it is called, the request's context holds only `rows`."""
    rows: Sequence[Row] = ()
    """Rows that are already in memory, so the resolvers need not read them."""
    key: Hashable | None = None
    """Readers with equal keys have the same payloads, and may share a result. None if nobody else is reading."""
    version: int = 0
    """The tree's version. A shared result from an earlier version is out of date."""
    state_summary: Hashable | None = None
    """If it is set, the messages are skipped when their JSON and this summary are both unchanged."""
    split: Callable[[Any], Sequence[Any]] = lambda payload: [payload]
    """Splits a payload into the smallest ones that together say the same. Used when a message is too large."""
    is_last: bool = False
    """The subscription completes after these messages."""
    needed_only_tasks: bool = False
    """Set by the executor if the messages were made from nothing but the tasks among `rows`."""
