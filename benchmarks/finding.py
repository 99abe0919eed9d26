"""Searches, reports on usage and bulk actions in a large database, through the API of a real server."""

import asyncio
import random
import statistics
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx
import uvloop

from benchmarks.agents import app
from benchmarks.databases import databases
from benchmarks.growth import median_ms
from benchmarks.stock import copy_of, rows_of, store
from benchmarks.tables import show
from consigne import Client
from consigne.engine.rules import usage
from consigne.engine.storage.transaction import Transaction
from consigne.models import Label, Origin, Task, ids
from consigne.models.db.opening import open_database
from consigne.models.usage import DAY
from consigne.models.values import Amounts
from consigne.models.words import searchable
from consigne.testing import TestEngine
from tests.support.processes import Processes

_DAYS = 360
_CUSTOMERS = 1000
_OWNERS = 100
_VERBS = ("Reconcile", "Chase", "Check", "Approve", "Summarise")
_MONTHS = [f"{datetime(2030, month, 1):%B}" for month in range(1, 13)]
_LIST = "query($filter: TaskFilter) { tasks(filter: $filter, first: 20) { nodes { id title state labels } } }"
_COUNT = "query($filter: TaskFilter) { tasks(filter: $filter) { totalCount } }"
_FILTERS = {
    "One customer's label": {"labels": ["customer:42"]},
    "A label of every task": {"labels": ["region:eu"]},
    "Both labels": {"labels": ["region:eu", "customer:42"]},
    "A label and a state": {"labels": ["customer:40"], "states": ["WAITING"]},
    "A label that no task has": {"labels": ["customer:none"]},
    "Words: march müller": {"text": "march müller"},
    "A word of every task": {"text": "invoices"},
    "That word and a rare one": {"text": "invoices muller"},
    "A word of the oldest twelfth": {"text": "january"},
    "A word that no task has": {"text": "zebra"},
    "Words and a label": {"text": "chase invoices", "labels": ["customer:41"]},
    "An owner and a day": {"owner": "owner7", "createdBefore": datetime.now(UTC) - timedelta(100)},
}


async def fill(url, tasks):
    """A year of tasks for a thousand customers, with their usage. One task in ten waits for an answer."""
    async with TestEngine(app, url) as engine:
        samples = [await engine.submit(*new, labels=["a", "b"]) for new in (("asker", "Ask"), ("talker", "0"))]
        originals = [await rows_of(engine.db, task.id) for task in samples]
        now, settings = engine.clock.now(), engine.settings
    chance, spent = random.Random(1), {}

    def tree(number):
        at, customer = now - DAY * _DAYS * (tasks - number) // tasks, chance.randrange(_CUSTOMERS)
        name = "Café Müller" if customer == 42 else f"Company{customer}x"
        text = f"{chance.choice(_VERBS)} the {_MONTHS[12 * number // tasks]} invoices for {name}, order {number}"
        labels, owner = (f"customer:{customer}", "region:eu"), f"owner{customer % _OWNERS}"
        rows = copy_of(originals[number % 10 != 0], number)
        task = next(row for row in rows if type(row) is Task)
        vars(task).update(title=text, labels=labels, owner=owner, created_at=at, place=ids.place(at, task.id))
        origin = next(row for row in rows if type(row) is Origin)
        vars(origin).update(request=text, search=searchable(text), place=task.place)
        for row, label in zip((row for row in rows if type(row) is Label), labels, strict=True):
            vars(row).update(label=label, place=task.place)
        spender = usage.Spender.of(task, at)
        spent[spender] = spent.get(spender, 0) + 1
        return rows

    db = await open_database(url)
    try:
        tx = Transaction(now, settings, None)
        await store(db, map(tree, range(tasks)))
        for spender, count in spent.items():
            usage.count(tx, spender, Amounts(1000 * count, 2_000_000 * count), "openai:gpt-5")
            usage.count(tx, spender, Amounts(micros=50_000 * count))
        await store(db, ([row] for row in tx.loose.rows.values()))
    finally:
        await db.close()


async def _reads(client):
    figures = {}
    for name, filter in _FILTERS.items():
        figures[f"List: {name}"] = await median_ms(lambda filter=filter: client.query(_LIST, filter=filter), 11)
    for name in ("One customer's label", "Words: march müller"):
        figures[f"Count: {name}"] = await median_ms(lambda name=name: client.query(_COUNT, filter=_FILTERS[name]), 11)
    since = datetime.now(UTC).date() - timedelta(6)
    for by in ("day", "agent", "model", "owner", "label"):
        figures[f"A week's usage by {by}"] = await median_ms(lambda by=by: client.usage(by, since=since, limit=100), 11)
    figures["A week's usage of one label"] = await median_ms(
        lambda: client.usage("day", since=since, label="customer:42")
    )
    return figures


async def _bulk(client, server):
    """Cancels every waiting task in one request, while another client keeps running short tasks."""
    mutation = "mutation { tasksApply(filter: {states: [WAITING]}, action: CANCEL) { applied } }"
    start = time.monotonic()
    headers = {"authorization": f"Bearer {server.token}"}
    async with httpx.AsyncClient(base_url=server.url, headers=headers, timeout=None, trust_env=False) as patient:
        cancelling, waits = asyncio.create_task(patient.post("/graphql", json={"query": mutation})), []
        while not cancelling.done():
            asked = time.monotonic()
            await client.run("talker", "0")
            waits.append(1000 * (time.monotonic() - asked))
    applied = cancelling.result().json()["data"]["tasksApply"]["applied"]
    return {
        "Bulk cancel: tasks": applied,
        "Bulk cancel: tasks a second": applied / (time.monotonic() - start),
        "A short task meanwhile, median": statistics.median(waits),
        "A short task meanwhile, slowest": max(waits),
    }


async def _measure(url, tasks):
    await fill(url, tasks)
    with tempfile.TemporaryDirectory() as folder, Processes(Path(folder)) as serve:
        server = serve("benchmarks.agents:app", url)
        async with Client(server.url, server.token) as client:
            return await _reads(client) | await _bulk(client, server)


def main(options):
    columns = []
    for kind in options.kinds:
        with databases(kind) as fresh:
            columns.append(uvloop.run(_measure(fresh(), options.tasks)))
    rows = [[name, *(column[name] for column in columns)] for name in columns[0]]
    show([f"With {options.tasks:,} tasks (ms)", *options.kinds], rows)
