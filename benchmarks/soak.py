"""A steady mix of what users do, and the server's memory as time passes. It exits with 1 if memory keeps growing."""

import asyncio
import itertools
import sys
import time
from contextlib import AsyncExitStack

import httpx
import psutil
import uvloop

from benchmarks.databases import databases
from benchmarks.systems.api import EVENTS, Api, serving
from benchmarks.tables import show

_SAMPLES = 10
_ALLOWED_GROWTH = 1.05
"""From the middle of the run to its end."""
_USERS = 32


async def _steps(api, socket, http):
    await socket.until(await socket.create("steps", "act 3"))


async def _delegation(api, socket, http):
    await socket.until(await socket.create("parent", "3"))


async def _unanswered_question(api, socket, http):
    id = await socket.create("asker", "Ask")
    await socket.until(id, ["WAITING"])
    return id


async def _answered_question(api, socket, http):
    """Its ids are written into the documents, so no two are alike."""
    id = await _unanswered_question(api, socket, http)
    (wait,) = (await socket.ask(f'{{ task(id: "{id}") {{ title state waits {{ id kind reason }} }} }}'))["waits"]
    await socket.ask(
        f'mutation {{ questionAnswer(waitId: "{wait["id"]}", answer: "yes") {{ userErrors {{ code }} }} }}'
    )
    await socket.until(id)


async def _page_opened(api, socket, http):
    """A socket of its own follows a task's events to the end, and closes."""
    async with AsyncExitStack() as stack:
        page = await Api(api.server, stack).socket()
        await page.start(EVENTS, id=await page.create("talker", "20"))
        while await page.next():
            pass


async def _listing(api, socket, http):
    query = "{ tasks { nodes { title state calls { nodes { tool result } } } } waits { nodes { reason } } }"
    assert "errors" not in (await http.post("/graphql", json={"query": query})).json()


_MIX = (_steps, _delegation, _answered_question, _steps, _unanswered_question, _page_opened, _steps, _listing)


async def _follow(socket, subscription):
    await socket.start(subscription)
    while await socket.next() is not None:
        pass


async def _soak(db, seconds, rate):
    """The time, the actions done and the megabytes resident, at the start and after each tenth of the actions.

    A machine that cannot keep up the rate takes longer, and does as many actions.
    """
    async with serving(db) as api, asyncio.TaskGroup() as group:
        headers = {"authorization": f"Bearer {api.server.token}"}
        http = httpx.AsyncClient(base_url=api.server.url, headers=headers, trust_env=False, timeout=60)
        server, numbers, start, done = psutil.Process(api.server.pid), itertools.count(), time.monotonic(), 0

        async def act(socket):
            nonlocal done
            for number in numbers:
                await asyncio.sleep(start + number / rate - time.monotonic())
                await _MIX[number % len(_MIX)](api, socket, http)
                done += 1

        lists = "subscription { tasksChanged { task { state } } }", "subscription { waitsChanged { state } }"
        users = [group.create_task(_follow(await api.socket(), subscription)) for subscription in lists]
        users += [group.create_task(act(await api.socket())) for _ in range(_USERS)]
        samples = []
        for sample in range(_SAMPLES + 1):
            while done < seconds * rate * sample / _SAMPLES:
                await asyncio.sleep(0.1)
            samples.append([time.monotonic() - start, done, server.memory_info().rss / 1e6])
        for user in users:
            user.cancel()
        await asyncio.wait(users)
        await http.aclose()
    return samples


def main(options):
    grew = False
    for kind in options.kinds:
        with databases(kind) as fresh:
            samples = uvloop.run(_soak(fresh(), options.seconds, options.rate))
        show([f"{kind}: seconds", "Actions", "Resident MB"], samples)
        grew |= samples[-1][2] > _ALLOWED_GROWTH * samples[_SAMPLES // 2][2]
    if grew:
        sys.exit("The server's memory was still growing in the second half of the run.")
