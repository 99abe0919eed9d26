"""The two ways for agent code to do I/O outside a tool: `ctx.unrecorded` and `ctx.remember`."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from typing import Any

from consigne.engine.calls.invoke import invoke
from consigne.engine.replay.run import Run
from consigne.engine.sdk.current_call import CurrentCall, running_call


async def unrecorded(run: Run, function: Callable[..., Any], args: tuple[Any, ...]) -> Any:
    """Runs the function as a READ tool would run, a plain one in a thread, but with no record and no retry."""

    async def work() -> Any:
        running_call.set(CurrentCall("", run.task.id, run.task.owner))
        return await invoke(function, args, {}, run.store.settings.tool_timeout_seconds, lambda thread: None)

    return await run.loop.pause_for(work())


async def compute(run: Run, function: Callable[[], Any]) -> Any:
    """Calls the function at once, since most are as cheap as `uuid4`. An awaitable result runs on the host loop."""
    if run.loop.unsaved:
        # `pause_for` waits for the earlier steps to be committed, so the function cannot act on one that may be lost.
        await run.loop.pause_for(asyncio.sleep(0))
    value = run.loop.call_as_host(function)
    return (
        await run.loop.await_host(run.track(_await(value), interruptible=True)) if inspect.isawaitable(value) else value
    )


async def _await(value: Awaitable[Any]) -> Any:
    return await value
