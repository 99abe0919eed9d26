"""The server's processor time for a short task and for a message. Unlike elapsed time, it varies little with load.

python -m benchmarks.api_cost [--db SQLite PostgreSQL] [--tasks 3000] [--variants default extension]
"""

import argparse
import asyncio
import uuid

import psutil
import uvloop

from benchmarks.databases import KINDS, databases
from benchmarks.systems.api import FINISHED, PROGRESS, serving
from benchmarks.workloads import CLIENTS

VARIANTS = ("default", "no-plans", "no-joined-writes", "extension")
RUN = """subscription($input: TaskCreateInput!) {
    taskRun(input: $input) { task { state outcome { data } } userErrors { message } } }"""
LIST = "{ tasks(first: 100) { nodes { id title state createdAt priority revision outcome { summary data } } } }"


async def task_changed(socket):
    assert (await socket.until(await socket.create("steps", "look 3")))["outcome"]["data"] == 3


async def task_progress(socket):
    assert await socket.ask(PROGRESS, id=await socket.create("steps", "look 3")) is None


async def task_run(socket):
    payload = await socket.ask(RUN, input={"agent": "steps", "request": "look 3", "idempotencyKey": str(uuid.uuid4())})
    while payload["task"]["state"] not in FINISHED:
        payload = await socket.next()
    assert payload["task"]["outcome"]["data"] == 3


async def list_of_100(socket):
    assert len((await socket.ask(LIST))["nodes"]) == 100


async def microseconds(server, sockets, action, count):
    """The server's mean processor time for one action, when the sockets share `count` of them."""
    left, process = iter(range(count)), psutil.Process(server.pid)

    async def client(socket):
        for _ in left:
            await action(socket)

    before = sum(process.cpu_times()[:2])
    await asyncio.gather(*map(client, sockets))
    return (sum(process.cpu_times()[:2]) - before) * 1e6 / count


async def measure(db, tasks, variant):
    follow = task_changed, task_progress, task_run
    async with serving(db, app="benchmarks.api_variants:app", env={"VARIANT": variant}) as api:
        sockets = [await api.socket() for _ in range(CLIENTS)]
        await microseconds(api.server, sockets, task_changed, 256)
        figures = {action.__name__: await microseconds(api.server, sockets, action, tasks) for action in follow}
        figures["list_of_100"] = await microseconds(api.server, sockets[:1], list_of_100, tasks // 30)
        talker = await sockets[0].create("talker", str(tasks))
        await sockets[0].until(talker)

        async def read_all(socket):
            await socket.start(PROGRESS, id=talker)
            heard = 0
            while await socket.next():
                heard += 1
            assert heard == tasks

        figures["message"] = await microseconds(api.server, sockets[:1], read_all, 3) / tasks
        figures["shared_message"] = await microseconds(api.server, sockets[:20], read_all, 20) / tasks
        return {name: round(figure, 1) for name, figure in figures.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Prints the server's processor time in microseconds.")
    parser.add_argument("--db", nargs="+", choices=KINDS, default=KINDS)
    parser.add_argument("--tasks", type=int, default=3000)
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=VARIANTS)
    arguments = parser.parse_args()
    for kind in arguments.db:
        with databases(kind) as fresh:
            for variant in arguments.variants:
                print(kind, variant, uvloop.run(measure(fresh(), arguments.tasks, variant)), flush=True)
