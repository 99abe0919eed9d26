"""What a request or a task leaves behind once it has ended."""

import asyncio
import gc
import warnings
from contextlib import contextmanager
from itertools import count

from tests.resolvers.graph_world import admin_of

LISTING = """{ tasks { nodes { title origin { request } waits { reason task { origin { request } plan { id } } }
    calls { totalCount nodes { result task { budget { scope } lastAttempt { state } } } } } } }"""


@contextmanager
def cyclic_garbage():
    """Yields a list that ends up holding what only the cycle collector could free."""
    found = []
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        yield found
        gc.collect()
        found += gc.garbage
    finally:
        gc.set_debug(0)
        gc.garbage.clear()


async def test_finished_tasks_and_queries_are_freed_without_the_cycle_collector(db_url):
    async with admin_of(db_url) as graph:

        async def work():
            await graph.create("writer")
            await graph.query(LISTING)

        await work()
        with cyclic_garbage() as garbage:
            await work()
        names = {getattr(each, "__qualname__", type(each).__name__) for each in garbage}
        assert not names & {"Run", "Context", "Loaders", "Task", "_within.<locals>.expire"}


async def test_a_query_can_be_cancelled_at_any_moment_without_dropping_a_resolver(db_url):
    async with admin_of(db_url) as graph:
        for agent in "writer", "asker", "writer":
            await graph.create(agent)
        db, fetch, results = graph.engine.db, graph.engine.db.fetch, {}

        async def remembered(sql, parameters):
            """The same statement is answered at once, so that the query always takes the same steps."""
            if (key := repr((sql, parameters))) not in results:
                results[key] = await fetch(sql, parameters)
            return results[key]

        db.fetch = remembered
        whole = await graph.query(LISTING)
        with warnings.catch_warnings(record=True, action="always") as warned:
            for steps in count(1):
                query = asyncio.create_task(graph.query(LISTING))
                for _ in range(steps):
                    await asyncio.sleep(0)
                if not query.cancel():
                    break
                await asyncio.wait([query])
                assert query.cancelled()
            gc.collect()
        del db.fetch
        assert query.result() == whole
        assert [str(warning.message) for warning in warned] == []
