"""Keeps the parsing of a large request, which can take seconds, off the event loop."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")

LARGE = 128 << 10
"""In bytes. A smaller request is parsed within some tens of milliseconds at worst."""

# One thread, because parsed JSON can take thirty times its size in memory, and the GIL makes more threads no faster.
_thread = ThreadPoolExecutor(1, thread_name_prefix="consigne-large-request")


async def parsed(size: int, parse: Callable[[], T]) -> T:
    return await asyncio.wrap_future(_thread.submit(parse)) if size >= LARGE else parse()
