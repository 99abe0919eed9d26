"""A chaos run, and the count of what went wrong in it."""

import asyncio
import json
import random
import time
from collections import Counter
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass

from consigne.models import Attempt, Entry, Event, RestoreState, Task, ids
from consigne.models.db.opening import open_database
from consigne.models.values import AttemptState, EventKind, TaskState
from tests.chaos.agents import payments_of, tasks_of
from tests.chaos.cluster import Cluster
from tests.chaos.ledger import Ledger
from tests.chaos.users import Users
from tests.faults.audit import Snapshot

_CUSTOMERS = 20
_SECONDS_PER_FAULT = 1
_WATCHED = 4
"""One order in this many has a live subscriber."""
_UNFINISHED = "{ tasks(filter: {states: [QUEUED, RUNNING, WAITING, PAUSED, STOPPING]}) { totalCount } }"


@dataclass
class Report:
    figures: dict[str, int]
    failures: dict[str, list]
    """By kind. Every list is empty after a good run."""


async def run(processes, postgres, *, tasks, faults, seed, lease=2, patience=120):
    """`patience` is how many seconds the tasks get to finish after the last fault."""
    cluster, ledger, started = Cluster(processes, postgres, lease), Ledger(processes.folder), time.monotonic()
    async with AsyncExitStack() as stack:
        clients = [await stack.enter_async_context(server.client()) for server in cluster.servers]
        users = Users(clients, random.Random(seed))
        group = await stack.enter_async_context(asyncio.TaskGroup())
        verifier = group.create_task(users.verify_forever(cluster, ledger))
        watchers = {}

        async def order(number):
            await users.order(number)
            if number % _WATCHED == 0:
                watchers[number] = group.create_task(users.watch(users.orders[number]))

        injecting = group.create_task(cluster.inject(faults, random.Random(seed)))
        await _pace(order, tasks, cluster, faults)
        await injecting
        with suppress(TimeoutError):
            async with asyncio.timeout(patience):
                while (await users.ask(_UNFINISHED))["tasks"]["totalCount"]:
                    await asyncio.sleep(0.2)
                await asyncio.wait(watchers.values())
        endless = [number for number, watcher in watchers.items() if watcher.cancel()]
        verifier.cancel()
    seconds = round(time.monotonic() - started)
    db = await open_database(cluster.db)
    try:
        seen, (restore,) = await Snapshot.of(db), await db.select(RestoreState)
    finally:
        await db.close()
    failures = _failures(seen, ledger.read(), users) | {"streams that never ended": endless}
    failures["faults taken for a restore"] = [restore.evidence] if restore.restored_at else []
    failures["errors in processes"] = cluster.problems + _errors_of(cluster)
    if not any(failures.values()):
        seen.audit()
    return Report(_figures(seen, ledger, users, cluster) | {"seconds": seconds}, failures)


async def _pace(order, count, cluster, faults):
    """Spreads the orders over the faults, so that each fault meets work. Orders slow down when they get ahead."""
    numbers = iter(range(count))

    async def customer():
        for number in numbers:
            faults_ahead = number / count * faults - cluster.faults.total()
            even_pause = _CUSTOMERS * _SECONDS_PER_FAULT * faults / count
            await asyncio.sleep(even_pause * min(max(1 + faults_ahead, 0), 5) * random.uniform(0, 2))
            await order(number)

    await asyncio.gather(*(customer() for _ in range(_CUSTOMERS)))


def _failures(seen, ledger, users):
    due = {tag for number in users.orders for tag in payments_of(number)}
    tasks_due = sum(map(tasks_of, users.orders))
    events = seen.grouped(Event, lambda event: ids.root_of(event.id))
    messages = Counter((event.task_id, event.text) for event in seen[Event] if event.kind is EventKind.PROGRESS)
    outcomes = {number: getattr(seen.rows.get(id), "outcome", None) for number, id in users.orders.items()}
    return {
        "effects repeated": [tag for tag, count in ledger.paid.items() if count > 1],
        "effects lost": sorted(due - set(+ledger.paid)),
        "idempotent calls without exactly one key": [n for n in users.orders if len(ledger.keys[f"order-{n}"]) != 1],
        "tasks stuck or failed": [(t.id, t.state, t.failure) for t in seen[Task] if t.state is not TaskState.COMPLETED],
        "tasks lost or made twice": [] if len(seen[Task]) == tasks_due else [len(seen[Task]), tasks_due],
        "wrong outcomes": [n for n, made in outcomes.items() if not made or made.summary.split() != payments_of(n)],
        "messages repeated": [message for message, count in messages.items() if count > 1],
        "streams with a gap or a repeat": [
            id for id, cursors in users.streams.items() if cursors != [event.id for event in events[id]]
        ],
    }


def _errors_of(cluster):
    lines = [line for member in cluster.members for line in member.log.splitlines()]
    errors = [json.loads(line) for line in lines if line.startswith("{") and '"level": "ERROR"' in line]
    died = [f"{member.command[3]} died" for member in cluster.members if not member.running]
    return died + errors + [line for line in lines if line.startswith("Traceback")]


def _figures(seen, ledger, users, cluster):
    verdicts = Counter(entry.verification.verdict for entry in seen[Entry] if entry.verification)
    return {
        "root tasks": len(users.orders),
        "delegated tasks": len(seen[Task]) - len(users.orders),
        "external effects": ledger.paid.total(),
        "faults": cluster.faults.total(),
        **{f"faults: {kind}": count for kind, count in sorted(cluster.faults.items())},
        "abandoned attempts": sum(attempt.state is AttemptState.ABANDONED for attempt in seen[Attempt]),
        **{f"verdicts: {verdict}": count for verdict, count in sorted(verdicts.items())},
        "streams": len(users.streams),
        "streamed events": sum(map(len, users.streams.values())),
        **users.counts,
    }
