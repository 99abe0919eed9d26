"""Set STATE_MACHINE_SEED and STATE_MACHINE_EXAMPLES to search further."""

import asyncio
import inspect
import os
from collections import Counter

from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis.errors import Flaky
from hypothesis.stateful import run_state_machine_as_test

from consigne import Engine
from consigne.models.db.opening import open_database
from tests.faults.machine import Machine
from tests.operations.sample.storage import TABLES

SEARCH = settings(
    max_examples=int(os.environ.get("STATE_MACHINE_EXAMPLES", 4)),
    stateful_step_count=40,
    deadline=None,
    database=None,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)


async def _empty(db_url):
    db = await open_database(db_url)
    try:
        await db.writer.begin()
        for table in TABLES:
            await db.writer.execute(f"DELETE FROM {table.name}")
        await db.writer.execute("COMMIT")
    finally:
        await db.close()


def test_no_sequence_of_mutations_crashes_and_clock_jumps_breaks_a_guarantee(db_url):
    tally, failures = Counter(), []

    @seed(int(os.environ.get("STATE_MACHINE_SEED", 1)))
    def machine():
        asyncio.run(_empty(db_url))
        return Machine(db_url, tally, failures)

    try:
        run_state_machine_as_test(machine, settings=SEARCH)
    except Flaky:
        # A failure that depends on a race does not recur in a replay, and Hypothesis then reports only the mismatch.
        if failures:
            raise failures[0] from None
        raise
    print(tally)
    assert tally["crash"]
    assert len(tally) > 8, "too few kinds of mutation were accepted for the run to mean much"


def test_the_machine_drives_every_mutation_but_those_listed():
    operations = {
        name
        for name, method in vars(Engine).items()
        if callable(method) and name[0] != "_" and "viewer" in inspect.signature(method).parameters
    }
    source = inspect.getsource(Machine)
    driven = {name for name in operations if f'"{name}"' in source or f'"{name.removesuffix("_goal")}"' in source}
    reads = {"actions", "calls", "goal", "inbox", "reads", "tasks", "usage", "waits"}
    not_yet_driven = {"answer_once", "apply_to_tasks", "fork_task", "upload"}
    assert operations - driven - reads == not_yet_driven
