"""The workloads, written once for every system. Each checks every result; starting and warming up are not timed.

`python -m benchmarks.workloads SYSTEM WORKLOAD DB` runs one and prints its figures as JSON.
"""

import asyncio
import importlib
import json
import statistics
import sys
import time

import uvloop

CLIENTS = 64


def message(number):
    """A progress message with its time of sending. All the processes of a machine share the monotonic clock."""
    return f"{number} {time.monotonic()} {'x' * 64}"


async def pace(start, number, rate):
    if rate:
        await asyncio.sleep(start + number / rate - time.monotonic())


class Tally:
    """Checks that one reader gets every message in order."""

    def __init__(self, timed):
        self.count = 0
        self.delays = []
        self._timed = timed

    def add(self, text):
        number, sent, _ = text.split(" ", 2)
        assert int(number) == self.count, f"message {number} came in place of {self.count}"
        self.count += 1
        if self._timed:
            self.delays.append(time.monotonic() - float(sent))


async def timed(awaitable, expected):
    start = time.monotonic()
    result = await awaitable
    assert result == expected, f"got {result!r} in place of {expected!r}"
    return time.monotonic() - start


async def crowd(system, tasks, clients=CLIENTS, tool="look"):
    """Tasks per second, when each client submits a task of three calls, awaits it, and repeats."""
    left = iter(range(tasks))

    async def client():
        for _ in left:
            assert await system.steps(3, tool) == 3

    start = time.monotonic()
    await asyncio.gather(*(client() for _ in range(clients)))
    return tasks / (time.monotonic() - start)


async def with_each_tool(system, name, measure):
    """A figure with READ tools and one with EXTERNAL tools. A peer has one kind of step, which stands for both."""
    reads = await measure("look")
    return {f"{name} READ": reads, f"{name} EXTERNAL": await measure("act") if system.has_effects else reads}


async def throughput(system):
    async def measure(tool):
        # About three seconds' worth, so that a fast system also runs long enough to be measured.
        return await crowd(system, max(500, round(3 * await crowd(system, 256, tool=tool))), tool=tool)

    return await with_each_tool(system, "tasks", measure)


async def latency(system):
    async def measure(tool):
        seconds = []
        for number in range(200):
            await asyncio.sleep(number % 17 / 17000)  # Varied, so that tasks do not line up with a peer's polls.
            seconds.append(await timed(system.steps(3, tool), 3))
        return statistics.median(seconds) * 1000

    return await with_each_tool(system, "latency", measure)


async def sequence(system):
    async def measure(tool):
        return 1000 / await timed(system.steps(1000, tool), 1000)

    return await with_each_tool(system, "calls", measure)


async def fan_out(system):
    return {
        name: statistics.median([await timed(system.parent(200, in_a_loop), 200) for _ in range(3)]) * 1000
        for name, in_a_loop in (("children gathered", False), ("children in a loop", True))
    }


async def progress(system):
    figures = {}
    for name, count, rate, readers in (
        ("one_reader", 2000, 0, 1),
        ("many_readers", 2000, 0, 100),
        ("delay", 200, 50, 100),
    ):
        seconds, tallies = await system.stream(count, rate, readers)
        assert [tally.count for tally in tallies] == [count] * readers
        figures[name] = (
            statistics.median(d for tally in tallies for d in tally.delays) * 1000 if rate else count / seconds
        )
    return figures


WORKLOADS = {workload.__name__: workload for workload in (throughput, latency, sequence, fan_out, progress)}


async def measure(name, workload, db):
    async with importlib.import_module(f"benchmarks.systems.{name}").connect(db, workload) as system:
        await crowd(system, CLIENTS)
        return await WORKLOADS[workload](system)


if __name__ == "__main__":
    print(json.dumps(uvloop.run(measure(*sys.argv[1:]))))
