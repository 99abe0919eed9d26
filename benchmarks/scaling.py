"""One, two and four workers on PostgreSQL, with tools that take 50 ms, and where the processors' time goes."""

import time

import psutil
import uvloop

from benchmarks.databases import databases
from benchmarks.systems.api import serving
from benchmarks.tables import show
from benchmarks.workloads import crowd


def _seconds(processes):
    return sum(sum(process.cpu_times()[:2]) for process in processes if process.is_running())


async def _measure(db, workers, slots):
    async with serving(db, workers, max_running_tasks=slots) as api:
        clients = min(2 * workers * slots, 512)
        tasks = round(8 * await crowd(api, 2 * clients, clients, "linger"))
        groups = [
            [psutil.Process(api.server.pid)],
            [psutil.Process(worker.pid) for worker in api.workers],
            [process for process in psutil.Process().children(recursive=True) if process.name() == "postgres"],
            [psutil.Process()],
        ]
        before, start = [_seconds(group) for group in groups], time.monotonic()
        rate = await crowd(api, tasks, clients, "linger")
        spent = [_seconds(group) - was for group, was in zip(groups, before, strict=True)]
        return [
            str(slots),
            str(workers),
            rate,
            *(each / tasks * 1000 for each in spent),
            sum(spent) / (time.monotonic() - start),
        ]


def main(options):
    heading = ["Slots each", "Workers", "Tasks/s", "Server ms/task", "Workers", "PostgreSQL", "Clients", "Cores busy"]
    with databases("PostgreSQL") as fresh:
        show(heading, (uvloop.run(_measure(fresh(), workers, slots)) for slots in (16, 256) for workers in (1, 2, 4)))
