"""How time, storage and memory grow with the size of a task, of the database and of the audience."""

import asyncio
import os
import statistics
import subprocess
import time

import httpx
import psutil
import uvloop

from benchmarks.databases import databases
from benchmarks.stock import stocked
from benchmarks.systems.api import WATCH, serving
from benchmarks.tables import figure, show
from benchmarks.workloads import timed
from consigne import Settings
from consigne.engine.lifecycle import bare_store
from consigne.models import TREE_TABLES
from tests.support.processes import CONSIGNE

MIB = 1 << 20
_WAITS = "waits { id kind reason resumesWhen }"
PAGES = {
    "Task page": f"""query($id: ID!) {{ task(id: $id) {{ title state cursor origin {{ request }} {_WAITS}
        progress {{ text }} lastAttempt {{ state }} calls {{ nodes {{ tool }} }}
        workingSet {{ nodes {{ name }} }} actions {{ allowed }} }} }}""",
    "Task list": f"{{ tasks(filter: {{rootsOnly: true}}) {{ nodes {{ id title state {_WAITS} }} }} }}",
    "Inbox": "{ waits(kinds: [QUESTION, APPROVAL]) { nodes { id reason task { title } } } }",
}
_SIZES = {
    "calls": ("steps", "look {}", 3000),
    "waits": ("napper", "{}", 100),
    "children": ("parent", "{}", 500),
    "events": ("talker", "{}", 10_000),
}


async def median_ms(action, runs=31):
    seconds = []
    for _ in range(runs):
        start = time.monotonic()
        await action()
        seconds.append(time.monotonic() - start)
    return statistics.median(seconds) * 1000


async def _one_task(db, agent, request, size):
    """The median time of three such tasks, and the characters that they store."""
    async with serving(db) as api:
        seconds = statistics.median([await timed(api.run(agent, request.format(size)), size) for _ in range(3)])
    async with bare_store(Settings(db=db)) as store:
        rows = [row for model in TREE_TABLES for row in await store.db.select(model)]
    return seconds, sum(len(str(value)) for row in rows for value in vars(row).values() if value is not None)


async def task_size(kind, fresh, options):
    for name, (agent, request, size) in _SIZES.items():
        small, large = [await _one_task(fresh(), agent, request, count) for count in (size, 10 * size)]
        yield (
            f"{10 * size:,} {name} against {size:,}: time, storage",
            f"{large[0] / small[0]:.1f}×, {large[1] / small[1]:.1f}×",
            "13×",
        )


async def database_size(kind, fresh, options):
    times = []
    for tasks in (1000, options.tasks):
        db, id = await stocked(kind, tasks)
        start = time.monotonic()
        async with serving(db) as api:
            socket = await api.socket()
            await socket.ask("{ viewer { role } }")
            started = time.monotonic() - start
            times.append([await median_ms(lambda page=page: socket.ask(page, id=id)) for page in PAGES.values()])  # noqa: B023
            if tasks == options.tasks:
                server = psutil.Process(api.server.pid)
                server.cpu_percent()
                await asyncio.sleep(10)
                idle = f"{server.memory_info().rss / 1e6:.0f} MB, {server.cpu_percent():.1f}%"
    for name, small, large in zip(PAGES, *times, strict=True):
        yield f"{name}: {options.tasks:,} tasks against 1,000", f"{large / small:.1f}× ({figure(large)} ms)", "2×"
    yield f"Idle with {options.tasks // 10:,} waiting tasks: memory, of a core", idle, "200 MB, 1%"
    yield "`consigne serve` to first reply", f"{started:.2f} s", "2 s"


async def audience(kind, fresh, options):
    async with serving(fresh()) as api:
        control = await api.socket()
        task_ids = [await control.create("asker", "Ask") for _ in range(1000)]
        for number in range(1000):
            socket = await api.socket()
            for offset in range(5):
                await socket.ask(WATCH, id=task_ids[(number + offset) % 1000])
        memory = psutil.Process(api.server.pid).memory_info().rss
    yield "5,000 subscriptions on 1,000 sockets: memory", f"{memory / 1e6:.0f} MB", "500 MB"


async def large_file(kind, fresh, options):
    block = os.urandom(MIB)

    async def body():
        for _ in range(256):
            yield block

    async def transfer(api):
        headers = {"authorization": f"Bearer {api.server.token}"}
        async with httpx.AsyncClient(base_url=api.server.url, headers=headers, timeout=120, trust_env=False) as http:
            upload, socket = (await http.post("/files", content=body())).json(), await api.socket()
            id = await socket.create("asker", "Keep", files=[{"name": "large", **upload}])
            task = await socket.ask("query($id: ID!) { task(id: $id) { origin { files { url } } } }", id=id)
            async with http.stream("GET", task["origin"]["files"][0]["url"]) as response:
                assert sum([len(part) async for part in response.aiter_raw()]) == 256 * MIB

    async with serving(fresh()) as api:
        await api.steps(3, "look")
        server, start = psutil.Process(api.server.pid), time.monotonic()
        before = peak = server.memory_info().rss
        moving, others = asyncio.create_task(transfer(api)), []
        while not moving.done():
            others.append(await timed(api.steps(3, "look"), 3))
            peak = max(peak, server.memory_info().rss)
        await moving
    more = f"{(peak - before) / 1e6:.0f} MB more, {time.monotonic() - start:.1f} s"
    yield "A 256 MiB file in and out", more, "64 MB more"
    yield (
        "Another task meanwhile: median, longest",
        f"{statistics.median(others) * 1000:.0f} ms, {max(others) * 1000:.0f} ms",
        "",
    )


async def help_text(kind, fresh, options):
    milliseconds = await median_ms(lambda: asyncio.to_thread(subprocess.check_output, [*CONSIGNE, "--help"]), 5)
    yield "`consigne --help`", f"{milliseconds / 1000:.2f} s", "0.3 s"


CASES = (task_size, database_size, audience, large_file, help_text)


async def _column(kind, options):
    with databases(kind) as fresh:
        return [
            row
            for case in CASES
            if not options.only or case.__name__ in options.only
            async for row in case(kind, fresh, options)
        ]


def main(options):
    columns = [uvloop.run(_column(kind, options)) for kind in options.kinds]
    rows = ([cells[0][0], *(cell[1] for cell in cells), cells[0][2]] for cells in zip(*columns, strict=True))
    show(["Case", *options.kinds, "At most"], rows)
