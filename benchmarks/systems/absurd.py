"""Absurd, on PostgreSQL, in the client's process. Its settings are the best that a sweep on two cores found."""

import asyncio
from contextlib import asynccontextmanager
from itertools import cycle

import psycopg
from absurd_sdk import AsyncAbsurd
from absurdctl import BUNDLED_SCHEMA_SQL

from benchmarks.workloads import CLIENTS

TUNING = {
    "throughput": (4, 0.01, 0.1),
    "latency": (1, 0.001, 0.001),
    "sequence": (1, 0.01, 0.05),
    "fan_out": (4, 0.01, 0.05),
}
"""By workload: the number of clients and of workers, a worker's seconds between polls, and a client's."""


async def one():
    return 1


async def steps(count, ctx):
    return sum([await ctx.step(f"step-{number}", one) for number in range(count)])


class Absurd:
    has_effects = False

    def __init__(self, clients, poll):
        self._clients = cycle(clients)
        self._poll = poll

    async def _run(self, name, count):
        client = next(self._clients)
        id = (await client.spawn(name, count, queue=name))["task_id"]
        while True:
            await asyncio.sleep(self._poll)
            if (snapshot := await client.fetch_task_result(id, name)).state == "completed":
                return snapshot.result

    def steps(self, count, tool):
        return self._run("steps", count)

    def parent(self, count, in_a_loop):
        return self._run("parent", count)

    async def delegate(self, count, ctx):
        async def spawn():
            keys = [f"{ctx.task_id}-{number}" for number in range(count)]
            spawning = (next(self._clients).spawn("steps", 1, queue="steps", idempotency_key=key) for key in keys)
            return [str(child["task_id"]) for child in await asyncio.gather(*spawning)]

        children = await ctx.step("spawn", spawn)
        return sum([(await ctx.await_task_result(child, queue_name="steps")).result for child in children])


@asynccontextmanager
async def connect(db, workload):
    connections, worker_poll, client_poll = TUNING[workload]
    with psycopg.connect(db, autocommit=True) as connection:
        connection.execute(BUNDLED_SCHEMA_SQL)
    clients = [AsyncAbsurd(db, queue_name="steps") for _ in range(connections)]
    system = Absurd(clients, client_poll)
    served = [("steps", steps)] * connections + [("parent", system.delegate)] * (workload == "fan_out")
    workers = [AsyncAbsurd(db, queue_name=name) for name, _ in served]
    for each in clients + workers:
        await each.create_queue()
    for worker, (name, handler) in zip(workers, served, strict=True):
        worker.register_task(name)(handler)
    working = asyncio.gather(
        *(w.start_worker(concurrency=CLIENTS // connections, poll_interval=worker_poll) for w in workers)
    )
    yield system
    for worker in workers:
        worker.stop_worker()
    await working
    for each in clients + workers:
        await each.close()
