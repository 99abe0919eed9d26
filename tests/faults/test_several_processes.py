import asyncio
import random
from contextlib import AsyncExitStack

from consigne.models import Attempt, Task, Wait, ids
from consigne.models.db.opening import open_database
from consigne.models.values import AttemptState, TaskState, WaitKind
from tests.chaos.agents import HABITS, payments_of
from tests.chaos.cluster import APP
from tests.chaos.ledger import Ledger
from tests.chaos.users import Users
from tests.faults.audit import Snapshot
from tests.support.client import until

PLAIN_ORDERS = [number for number in range(10_000) if number % 11 not in HABITS]
"""The other orders lose a reply or give up on a payment, and then need a person."""


def start_together(serve, db, servers, workers):
    members = [serve(APP, db, wait=False) for _ in range(servers)]
    members += [serve.worker(APP, db, wait=False) for _ in range(workers)]
    return [member.wait_until_ready() for member in members]


async def all_went_well(serve, db_url, orders):
    db = await open_database(db_url)
    try:
        seen = await Snapshot.of(db)
    finally:
        await db.close()
    seen.audit()
    assert {task.state for task in seen[Task]} == {TaskState.COMPLETED}
    assert Ledger(serve.folder).read().paid == {tag: 1 for number in orders for tag in payments_of(number)}
    assert not [attempt for attempt in seen[Attempt] if attempt.state is AttemptState.ABANDONED]
    assert not [wait for wait in seen[Wait] if wait.kind is WaitKind.VERIFICATION]
    for process in serve.started:
        assert not {"WARNING", "ERROR", "Traceback"} & set(process.log.split()), process.log
    return seen


async def test_four_processes_create_and_share_one_sqlite_file_with_no_lock_error(serve, tmp_path):
    db = str(tmp_path / "shared.db")
    first, second, *_ = start_together(serve, db, servers=2, workers=2)
    async with first.client() as one, second.client() as other:

        async def customer(api, numbers):
            for task in [await api.create("order", str(number)) for number in numbers]:
                await api.finished(task)

        await asyncio.gather(*(customer((one, other)[n % 2], PLAIN_ORDERS[n:200:20]) for n in range(20)))
    seen = await all_went_well(serve, db, PLAIN_ORDERS[:200])
    assert len({attempt.worker for attempt in seen[Attempt]}) > 1


async def test_a_rolling_restart_under_load_abandons_no_attempt_and_asks_for_no_verification(serve, postgres_url):
    members = start_together(serve, postgres_url, servers=2, workers=1)
    async with AsyncExitStack() as stack:
        clients = [await stack.enter_async_context(server.client()) for server in members[:2]]
        users, numbers = Users(clients, random.Random(1)), iter(PLAIN_ORDERS)

        async def roll():
            await until(lambda: len(users.streams) >= 12)
            for member in members:
                assert await asyncio.to_thread(member.terminate) == 0
                await asyncio.to_thread(member.start)

        async def customer():
            while not rolling.done() and (number := next(numbers, None)) is not None:
                await users.order(number)
                await users.watch(users.orders[number])

        rolling = asyncio.create_task(roll())
        await asyncio.gather(rolling, *(customer() for _ in range(12)))
    seen = await all_went_well(serve, postgres_url, users.orders)
    assert users.counts["resumed streams"], "the restarts met no load"
    for task_id, cursors in users.streams.items():
        assert len(set(cursors)) == len(cursors) == seen.rows[ids.tree_of(task_id)].events
