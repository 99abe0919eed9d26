"""DBOS, with a queue, in the client's process. Its settings are the best that a sweep on two cores found."""

import asyncio
import multiprocessing
import sqlite3
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import asynccontextmanager, closing

from dbos import DBOS

from benchmarks.workloads import Tally, message, pace

_go = asyncio.Event()


@DBOS.step()
async def step(number):
    return 1


@DBOS.step()
async def emit(count, rate):
    await _go.wait()
    _go.clear()
    start = time.monotonic()
    for number in range(count):
        await pace(start, number, rate)
        await DBOS.write_stream_async("progress", message(number))


@DBOS.workflow()
async def steps(count):
    return sum([await step(number) for number in range(count)])


@DBOS.workflow()
async def parent(count, poll):
    children = [await DBOS.enqueue_workflow_async("tasks", steps, 1) for _ in range(count)]
    return sum([await child.get_result(polling_interval_sec=poll) for child in children])


@DBOS.workflow()
async def writer(count, rate):
    await emit(count, rate)
    await DBOS.close_stream_async("progress")


def launch(db, poll, name):
    """On SQLite: the same durability as ours, and one connection, so that writers queue instead of sleeping."""
    on_sqlite = not db.startswith("postgres")
    if on_sqlite:
        with closing(sqlite3.connect(db)) as connection:
            connection.execute("PRAGMA journal_mode=WAL")
    config = {
        "name": "benchmark",
        "executor_id": name,
        "system_database_url": f"sqlite:///{db}" if on_sqlite else db,
        "sys_db_pool_size": 1 if on_sqlite else 20,
        "max_executor_threads": 1 if on_sqlite else 8,
        "db_engine_kwargs": {"pool_pre_ping": False},
        "notification_listener_polling_interval_sec": poll if on_sqlite else 1.0,
        "notification_coalesce_sec": 0.001,
        "enable_otlp": False,
        "log_level": "ERROR",
    }
    DBOS(config=config)
    DBOS.launch()


def read_streams(id, readers, timed):
    async def read():
        tally = Tally(timed)
        async for text in DBOS.read_stream_async(id, "progress"):
            tally.add(text)
        return tally

    async def read_all():
        return await asyncio.gather(*(read() for _ in range(readers))), time.monotonic()

    return asyncio.run(read_all())


class Dbos:
    has_effects = False

    def __init__(self, db, poll):
        self._poll = poll
        # Readers get a process of their own, as they would behind a web server.
        self.readers = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), launch, (db, poll, "readers"))

    async def _run(self, workflow, *arguments):
        handle = await DBOS.enqueue_workflow_async("tasks", workflow, *arguments)
        return await handle.get_result(polling_interval_sec=self._poll)

    def steps(self, count, tool):
        return self._run(steps, count)

    def parent(self, count, in_a_loop):
        return self._run(parent, count, self._poll)

    async def stream(self, count, rate, readers):
        await asyncio.wrap_future(self.readers.submit(int))  # Starts the readers' process before the timing does.
        handle = await DBOS.start_workflow_async(writer, count, rate)
        reading = asyncio.wrap_future(self.readers.submit(read_streams, handle.workflow_id, readers, bool(rate)))
        await asyncio.sleep(0.5)
        start = time.monotonic()
        _go.set()
        tallies, end = await reading
        await handle.get_result()
        return end - start, tallies


@asynccontextmanager
async def connect(db, workload):
    poll = 0.05 if workload == "throughput" else 0.01
    launch(db, poll, "worker")
    await DBOS.register_queue_async("tasks", polling_interval_sec=poll)
    system = Dbos(db, poll)
    try:
        yield system
    finally:
        if workload == "progress":
            system.readers.submit(DBOS.destroy)
        system.readers.shutdown()
        DBOS.destroy()
