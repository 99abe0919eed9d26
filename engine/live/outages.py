"""Reads that outlast an outage of the database."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from consigne.models.db.database import DatabaseError

T = TypeVar("T")

_OUTAGE_PAUSE_SECONDS = 0.5


async def despite_outages(read: Callable[[], Awaitable[T]]) -> T:
    """Repeats the read until the database answers."""
    while True:
        try:
            return await read()
        except DatabaseError:
            await asyncio.sleep(_OUTAGE_PAUSE_SECONDS)
