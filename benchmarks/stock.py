"""Fills a database quickly, with copies of trees that the engine really made."""

import atexit
import itertools
from contextlib import ExitStack

from benchmarks.agents import app
from benchmarks.databases import databases
from consigne import NewTask
from consigne.engine.clock import Clock
from consigne.models import TREE_TABLES, Tree, ids
from consigne.models.db.database import Changes
from consigne.models.db.opening import open_database
from consigne.models.db.row import table_of
from consigne.testing import TestEngine

_AT_ONCE = 2000

_kept = ExitStack()
atexit.register(_kept.close)
_stocked = {}


async def stocked(kind, tasks):
    """A database for reading, made once. One task in ten waits for an answer. Gives its URL, and such a task's id."""
    if (kind, tasks) not in _stocked:
        url = _kept.enter_context(databases(kind))()
        _stocked[kind, tasks] = url, await _fill(url, tasks)
    return _stocked[kind, tasks]


async def _fill(url, tasks):
    yesterday = Clock()
    yesterday.offset = -86_400_000_000
    async with TestEngine(app, url, clock=yesterday) as engine:
        done = await engine.submit("talker", "0")
        waiting = await engine.create_task(NewTask("asker", "Ask"))
        await engine.settle()
    db = await open_database(url)
    try:
        originals = [await rows_of(db, task.id) for task in (waiting, done)]
        await store(db, (copy_of(originals[number % 10 != 0], number) for number in range(tasks - 2)))
    finally:
        await db.close()
    return waiting.id


def copy_of(original, number):
    """Copies what `rows_of` gave, under a key made from `number`. Such keys sort by number, before any real key."""
    (key, rows), new_key = original, f"{number:0{ids.TREE_KEY}x}"
    copies = [row.copy() for row, _ in rows]
    for copy, (_, keyed) in zip(copies, rows, strict=True):
        vars(copy).update({column: value.replace(key, new_key) for column, value in keyed})
    return copies


async def store(db, trees):
    """Inserts each list of rows that the iterator gives."""
    while some := list(itertools.islice(trees, _AT_ONCE)):
        changes = Changes()
        for row in itertools.chain.from_iterable(some):
            changes.inserts.setdefault(table_of(type(row)), []).append(row)
        await db.writer.begin()
        await db.writer.commit(changes)
    if db.shared:
        await db.writer.lock_schema()  # Lifts the timeouts.
        await db.writer.execute("VACUUM ANALYZE")  # As autovacuum would have by now.


async def rows_of(db, task_id):
    """The tree's key, and each of its rows with the columns that hold that key."""
    tree_id = ids.tree_of(task_id)
    key = ids.key_of(tree_id)
    rows = [
        row
        for model in (Tree, *TREE_TABLES)
        for row in await db.select(model, id__startswith=ids.twin(model.KIND, tree_id))
    ]
    return key, [
        (row, [(c, value) for c, value in vars(row).items() if type(value) is str and key in value]) for row in rows
    ]
