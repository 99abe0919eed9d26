"""Times the Python client against a real server: `python -m benchmarks.client [TASKS]`."""

import asyncio
import statistics
import sys
import tempfile
import time
from collections.abc import Awaitable
from pathlib import Path

from consigne import BlockingClient, Client
from tests.support.processes import Processes

FILE_MEBIBYTES = 50


async def report(name: str, count: int, work: Awaitable[object]) -> None:
    started, processor = time.perf_counter(), time.process_time()
    await work
    rate, cost = count / (time.perf_counter() - started), (time.process_time() - processor) / count
    print(f"{name}: {rate:,.0f} a second, {cost * 1000:.2f} ms of the client's processor each")


async def measure(url: str, token: str, tasks: int) -> None:
    async def one_at_a_time() -> None:
        for _ in range(tasks):
            await client.run("echo", "Go")

    async def copy_file() -> None:
        copied = await client.run("copier", "Copy", files=[await client.upload(bytes(FILE_MEBIBYTES << 20), "zeros")])
        assert copied.outcome
        await client.read_file(copied.outcome.files[0])

    async with Client(url, token) as client:
        await client.run("echo", "Warm up")
        await report("run, one at a time", tasks, one_at_a_time())
        await report("run, all at once", tasks, asyncio.gather(*(client.run("echo", "Go") for _ in range(tasks))))
        await report("submit, all at once", tasks, asyncio.gather(*(client.submit("echo", "Go") for _ in range(tasks))))
        await report("MiB uploaded, copied and downloaded", FILE_MEBIBYTES, copy_file())


def measure_blocking(url: str, token: str, tasks: int) -> None:
    seconds = []
    with BlockingClient(url, token) as client:
        for _ in range(tasks):
            started = time.perf_counter()
            client.run("echo", "Go")
            seconds.append(time.perf_counter() - started)
    print(f"blocking run: a median of {statistics.median(seconds) * 1000:.2f} ms")


def main() -> None:
    tasks = int(sys.argv[1]) if sys.argv[1:] else 2000
    with tempfile.TemporaryDirectory() as folder, Processes(Path(folder)) as processes:
        server = processes("tests.client.agents:app")
        asyncio.run(measure(server.url, server.token, tasks))
        measure_blocking(server.url, server.token, tasks)


if __name__ == "__main__":
    main()
