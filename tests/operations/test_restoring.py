"""Each test backs up as the docs say, lets work go on, and then goes back to the backup."""

import json
import sqlite3
import subprocess
from contextlib import closing

import pytest

from consigne import ApprovalKind, Contract, Destination, NewGoal, NewTask, TaskState, Verification, WaitKind
from consigne.engine import backup
from consigne.models import Entry, Goal, Wait
from consigne.models.db.opening import sqlite_path
from consigne.testing import TestEngine
from tests.faults.audit import Snapshot
from tests.faults.scripts import World
from tests.support.client import until
from tests.support.postgres import binaries
from tests.support.processes import CONSIGNE, environment

SENT = Contract(deliver_to=(Destination("post"),))


@pytest.fixture
def back_up(db_url, tmp_path, request):
    """Returns the URL of a database restored from a backup that is taken now."""

    def back_up():
        if path := sqlite_path(db_url):
            with closing(sqlite3.connect(path)) as connection:
                connection.execute(f"VACUUM INTO '{tmp_path}/backup.db'")
            return f"{tmp_path}/backup.db"
        url = request.getfixturevalue("postgres").create_database(migrated=False)
        subprocess.run([binaries() / "pg_dump", "--format=custom", f"--file={tmp_path}/dump", db_url], check=True)
        subprocess.run([binaries() / "pg_restore", f"--dbname={url}", tmp_path / "dump"], check=True)
        return url

    return back_up


def restored(url, *arguments):
    command = [*CONSIGNE, "restored", "--db", url, *arguments]
    return subprocess.run(command, env=environment(), capture_output=True, text=True)


async def tell_the_truth(engine, world):
    """Gives every verdict that is asked for, and returns how many that was."""
    for count in range(50):
        await engine.settle()
        if not (waits := await engine.db.select(Wait, kind=WaitKind.VERIFICATION, place__ne=None)):
            return count
        given = json.loads((await engine.db.get(Entry, waits[0].subject_id)).arguments)
        tag = given.get("tag") or f"{given['file']} {given['version']} in {waits[0].task_id}"
        await engine.reply(waits[0], Verification(bool(world.effects[tag] or tag in world.keys), tag))
    raise AssertionError("The questions do not end.")


async def test_after_the_command_each_effect_made_since_the_backup_is_verified_and_none_repeats(db_url, back_up):
    world = World()
    async with TestEngine(world.app, db_url) as engine:
        script = ["pay", "signal", "pay", "upsert", ["child", ["pay"]], "file"]
        task = await engine.submit("scripted", input=script, contract=SENT)
        url = back_up()
        await engine.signal_task(task.id, "go")
        await engine.settle()
    once = world.effects.copy()
    assert list(once.values()) == [1] * 4

    done = restored(url)
    assert "now wait for verification: 1." in done.stdout, done.stderr
    async with TestEngine(world.app, url) as engine:
        await engine.signal_task(task.id, "go")
        await engine.settle()
        (wait,) = await engine.waits(task.id)
        assert "restored from a backup" in wait.reason
        assert await tell_the_truth(engine, world) == 4
        assert (await engine.get(task.id)).state is TaskState.COMPLETED
        assert world.effects == once
        assert (await engine.submit("scripted")).state is TaskState.COMPLETED
        (await Snapshot.of(engine.db)).audit()


async def test_a_backup_that_is_simply_started_repeats_what_was_done_since(db_url, back_up):
    world = World()
    async with TestEngine(world.app, db_url) as engine:
        await engine.submit("scripted", input=["pay", "sleep", "pay"])
        url = back_up()
        await engine.advance(600)
    async with TestEngine(world.app, url, clock=engine.clock) as engine:
        await engine.settle()
    assert list(world.effects.values()) == [1, 2]


async def test_approvals_verdicts_and_retries_from_before_the_restore_let_nothing_run(db_url, back_up):
    world = World()
    async with TestEngine(world.app, db_url) as engine:
        approved = await engine.submit("scripted", contract=Contract(approvals=(ApprovalKind.EFFECTS,)))
        verified = await engine.submit("scripted", input=["miss"])
        failed = await engine.submit("scripted", input=["trip", "pay"])
        to_approve = Contract(approvals=(ApprovalKind.DELIVERY,), deliver_to=SENT.deliver_to)
        unsent = await engine.submit("scripted", input=["file"], contract=to_approve)
    async with TestEngine(world.app, db_url, work=False) as engine:
        for task, value in ((approved, True), (verified, Verification(False)), (unsent, True)):
            await engine.reply((await engine.waits(task.id))[0], value)
        await engine.create_goal(NewGoal("scripted", "Go", every_seconds=60))
        url = back_up()
    async with TestEngine(world.app, db_url) as engine:
        await engine.retry_task(failed.id)
        await engine.settle()
    once = world.effects.copy()
    assert list(once.values()) == [1] * 5

    assert await backup.hold(engine.settings.model_copy(update={"db": url})) == (5, 1)
    async with TestEngine(world.app, url) as engine:
        await engine.retry_task(failed.id)
        assert await tell_the_truth(engine, world) == 5
        await engine.advance(600)
        assert [goal.state for goal in await engine.db.select(Goal)] == ["PAUSED"]
    assert world.effects == once


async def test_an_effect_that_never_happened_runs_after_one_verdict_and_a_release_ends_the_questions(db_url):
    world = World()
    async with TestEngine(world.app, db_url) as engine:
        released = await engine.submit("scripted", input=["sleep", "pay", "pay"])
        engine.crash_at(2)
        held = await engine.create_task(NewTask("scripted", "Go", input=["pay", "upsert", "file"], contract=SENT))
        await until(lambda: engine.crashed)
        assert [call.state for call in await engine.calls(held.id)] == ["STARTED"]
    await backup.hold(engine.settings)
    await backup.release(engine.settings, [released.id])
    async with TestEngine(world.app, db_url) as engine:
        await engine.advance(600)
        assert (await engine.get(released.id)).state is TaskState.COMPLETED
        assert await tell_the_truth(engine, world) == 3
        assert (await engine.get(held.id)).state is TaskState.COMPLETED
    assert list(world.effects.values()) == [1] * 4


def test_the_command_refuses_a_database_that_does_not_exist(tmp_path):
    done = restored(str(tmp_path / "mistyped.db"))
    assert done.returncode != 0
    assert "There is no database at" in done.stderr
    assert not list(tmp_path.iterdir())
