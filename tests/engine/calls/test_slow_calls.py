"""The timer that calls share until they have run for a tenth of a second."""

import asyncio

import pytest

from consigne.engine.calls.invoke import invoke
from consigne.engine.calls.slow_calls import SLOW_SECONDS, slow_calls_on
from consigne.engine.errors import TimedOut


async def test_each_callback_comes_in_its_own_time_unless_it_is_forgotten():
    loop = asyncio.get_running_loop()
    slow_calls, first, last = slow_calls_on(loop), asyncio.Event(), asyncio.Event()
    slow_calls.watch(loop, first.set)
    slow_calls.forget(first.set)
    await asyncio.sleep(SLOW_SECONDS / 2)
    watched_at = loop.time()
    slow_calls.watch(loop, last.set)
    await last.wait()

    assert not first.is_set() and loop.time() - watched_at > 0.95 * SLOW_SECONDS


@pytest.mark.parametrize("timeout", [SLOW_SECONDS / 2, SLOW_SECONDS * 2])
async def test_a_timeout_holds_on_either_side_of_that_time(timeout):
    loop = asyncio.get_running_loop()
    started = loop.time()
    with pytest.raises(TimedOut):
        await invoke(asyncio.sleep, (60,), {}, timeout, lambda thread: None)

    assert loop.time() - started > 0.95 * timeout
