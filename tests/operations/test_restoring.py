"""Each test backs up as the docs say, lets work go on, and then goes back to the backup."""

import asyncio
import json
import os
import shutil
import sqlite3
import subprocess
from contextlib import AsyncExitStack, closing

import pytest

from consigne import (
    ApprovalKind,
    Contract,
    Destination,
    NewGoal,
    NewTask,
    TaskState,
    Unavailable,
    Verification,
    WaitKind,
)
from consigne.engine import backup, restore_check, restore_hold
from consigne.engine.rules import backup as backup_rules
from consigne.models import Entry, Goal, RestoreState, Tree, Wait
from consigne.models.db.database import DatabaseError
from consigne.models.db.opening import sqlite_path
from consigne.testing import TestEngine
from tests.faults.audit import Snapshot
from tests.support.client import until
from tests.support.postgres import binaries
from tests.support.processes import ROOT, run_consigne
from tests.support.world import World

SENT = Contract(deliver_to=(Destination("post"),))


class Backup:
    """A backup of the database as it is now."""

    def __init__(self, db_url, folder, request):
        self._url, self._path, self._file, self._request = db_url, sqlite_path(db_url), folder / "backup", request
        self._file.unlink(missing_ok=True)
        if self._path:
            with closing(sqlite3.connect(self._path)) as connection:
                connection.execute(f"VACUUM INTO '{self._file}'")
        else:
            subprocess.run([binaries() / "pg_dump", "--format=custom", f"--file={self._file}", db_url], check=True)

    def restore_elsewhere(self):
        if self._path:
            return str(shutil.copy(self._file, self._file.with_name(f"{os.urandom(4).hex()}.db")))
        url = self._request.getfixturevalue("postgres").create_database(migrated=False)
        self.pg_restore(url)
        return url

    def restore_in_place(self):
        """As SQLite's `.restore` and `pg_restore --clean` do it, which is possible under running processes."""
        if self._path:
            with closing(sqlite3.connect(self._file)) as source, closing(sqlite3.connect(self._path)) as target:
                source.backup(target)
        else:
            self.pg_restore(self._url, "--clean")
        return self._url

    def pg_restore(self, url, *options):
        subprocess.run([binaries() / "pg_restore", f"--dbname={url}", *options, self._file], check=True)


@pytest.fixture
def take_backup(tmp_path, request):
    return lambda url: Backup(url, tmp_path, request)


@pytest.fixture
def back_up(db_url, take_backup):
    """Returns the URL of a database restored from a backup that is taken now."""
    return lambda: take_backup(db_url).restore_elsewhere()


def restored(url, *arguments):
    return run_consigne(ROOT, "restored", "--db", url, *arguments)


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


@pytest.mark.parametrize("restore", [Backup.restore_elsewhere, Backup.restore_in_place])
async def test_with_no_command_each_effect_made_since_the_backup_is_verified_and_none_repeats(
    db_url, take_backup, restore, caplog
):
    world = World()
    async with TestEngine(world.app, db_url) as engine:
        script = ["pay", "signal", "pay", "upsert", ["child", ["pay"]], "file"]
        task = await engine.submit("scripted", input=script, contract=SENT)
        taken = take_backup(db_url)
        await engine.signal_task(task.id, "go")
        await engine.settle()
    once = world.effects.copy()
    assert list(once.values()) == [1] * 4

    async with TestEngine(world.app, restore(taken)) as engine:
        assert "Commits may be missing" in caplog.text
        assert (await restore_hold.current(engine.db)).held_tasks == 1
        await engine.signal_task(task.id, "go")
        await engine.settle()
        (wait,) = await engine.waits(task.id)
        assert "restored from a backup" in wait.reason
        assert await tell_the_truth(engine, world) == 4
        assert (await engine.get(task.id)).state is TaskState.COMPLETED
        assert world.effects == once
        assert await restore_hold.current(engine.db) is None
        assert (await engine.submit("scripted")).state is TaskState.COMPLETED
        (await Snapshot.of(engine.db)).audit()


def _overwrite_the_file(saved, live):
    shutil.copy2(saved / "db", live / "db")


def _rename_over_the_file(saved, live):
    (saved / "db").replace(live / "db")


def _overwrite_the_folder(saved, live):
    shutil.copytree(saved, live, dirs_exist_ok=True)


def _replace_the_folder(saved, live):
    shutil.rmtree(live)
    shutil.copytree(saved, live)


@pytest.mark.parametrize(
    "restore", [_overwrite_the_file, _rename_over_the_file, _overwrite_the_folder, _replace_the_folder]
)
async def test_a_sqlite_file_that_is_copied_back_repeats_nothing(tmp_path, restore):
    world, live, saved = World(), tmp_path / "live", tmp_path / "saved"
    async with TestEngine(world.app, live / "db") as engine:
        await engine.submit("scripted", input=["pay", "sleep", "pay"])
    shutil.copytree(live, saved)
    async with TestEngine(world.app, live / "db") as engine:
        await engine.advance(600)
    restore(saved, live)
    async with TestEngine(world.app, live / "db", clock=engine.clock) as engine:
        assert await tell_the_truth(engine, world) == 1
    assert list(world.effects.values()) == [1, 1]


async def test_a_backup_copied_over_a_crashed_database_is_refused_until_the_old_log_is_gone(tmp_path, take_backup):
    world, path, log = World(), tmp_path / "db", tmp_path / "db-wal"
    async with TestEngine(world.app, path) as engine:
        await engine.submit("scripted", input=["sleep", "pay"])
        copy = take_backup(str(path)).restore_elsewhere()
        await engine.restart()
        await engine.advance(600)
        left_by_a_crash = log.read_bytes()
    log.write_bytes(left_by_a_crash)
    os.utime(log, (0, 0))
    shutil.copy(copy, path)
    with pytest.raises(DatabaseError, match="delete db-wal and db-shm"):
        await TestEngine(world.app, path).__aenter__()
    log.unlink()
    (tmp_path / "db-shm").unlink()
    async with TestEngine(world.app, path, clock=engine.clock) as engine:
        assert await tell_the_truth(engine, world) == 1
    assert list(world.effects.values()) == [1]


async def test_a_restart_a_crash_and_routine_maintenance_hold_nothing_back(db_url, request):
    world = World()
    async with TestEngine(world.app, db_url) as engine:
        task = await engine.submit("scripted", input=["signal", "pay"])
        await engine.restart()
        await engine.crash()
    if path := sqlite_path(db_url):
        with closing(sqlite3.connect(path)) as connection:
            connection.execute("VACUUM")
        subprocess.run(["chmod", "-R", "g+rw", path.parent], check=True)
        db_url = path.parent.rename(f"{path.parent}-renamed") / path.name
    else:
        request.getfixturevalue("postgres").execute("VACUUM FULL consigne_tree", db_url.rpartition("/")[2])
    async with TestEngine(world.app, db_url) as engine:
        await engine.signal_task(task.id, "go")
        assert await tell_the_truth(engine, world) == 0
    assert list(world.effects.values()) == [1]


async def test_a_restore_under_running_processes_repeats_nothing(db_url, take_backup):
    world = World()
    async with TestEngine(world.app, db_url) as engine, TestEngine(world.app, db_url, work=False) as server:
        task = await engine.submit("scripted", input=["signal", "pay", "sleep", "pay"])
        taken = take_backup(db_url)
        await engine.signal_task(task.id, "go")
        await engine.settle()  # The run and its tree stay in memory, ahead of the backup.
        for _ in range(2):
            await asyncio.to_thread(taken.restore_in_place)
            await server.signal_task(task.id, "go")
            assert await tell_the_truth(engine, world) == 1
        await engine.advance(600)
        assert await tell_the_truth(engine, world) == 1
        assert (await engine.get(task.id)).state is TaskState.COMPLETED
        (await Snapshot.of(engine.db)).audit()
    assert list(world.effects.values()) == [1, 1]


async def test_nothing_is_written_while_pg_restore_is_at_work(postgres_url, take_backup, postgres):
    async with TestEngine(World().app, postgres_url) as engine:
        await engine.submit("scripted", input=["signal"])
        taken = take_backup(postgres_url)
        postgres.execute("DROP SCHEMA public CASCADE", name := postgres_url.rpartition("/")[2])
        postgres.execute("CREATE SCHEMA public", name)
        for section in ("pre-data", "data"):
            await asyncio.to_thread(taken.pg_restore, postgres_url, f"--section={section}")
            with pytest.raises(Unavailable, match="is being restored"):
                await engine.create_task(NewTask("scripted", "Too early"))
        await asyncio.to_thread(taken.pg_restore, postgres_url, "--section=post-data")
        assert (await engine.submit("scripted")).state is TaskState.COMPLETED
        assert (await restore_hold.current(engine.db)).held_tasks == 1


async def test_a_process_whose_sqlite_file_is_replaced_writes_no_more(tmp_path, take_backup):
    async with TestEngine(World().app, path := tmp_path / "db") as engine:
        os.replace(take_backup(str(path)).restore_elsewhere(), path)
        with pytest.raises(Unavailable, match="was replaced or removed"):
            await engine.create_task(NewTask("scripted", "Would be lost"))


async def test_processes_that_start_together_finish_one_hold_that_was_interrupted(db_url, back_up, monkeypatch):
    world, hold_tree, held = World(), backup_rules.hold_tree, set()

    def dying(tx, id, restored_at):
        if len(held | {id}) > 2:
            raise Unavailable("The process dies here.")
        hold_tree(tx, id, restored_at)
        held.add(id)

    async with TestEngine(world.app, db_url) as engine:
        for _ in range(6):
            await engine.submit("scripted", input=["sleep", "pay"])
        url = back_up()
        await engine.advance(600)
    monkeypatch.setattr(restore_check, "PAGE", 1)
    with monkeypatch.context() as patch, pytest.raises(Unavailable, match="dies here"):
        patch.setattr(backup_rules, "hold_tree", dying)
        await TestEngine(world.app, url).__aenter__()
    async with AsyncExitStack() as stack:
        engines = [TestEngine(world.app, url, clock=engine.clock, work=not number) for number in range(3)]
        await asyncio.gather(*map(stack.enter_async_context, engines))
        (restore,) = await engines[0].db.select(RestoreState)
        assert [tree.restored_at for tree in await engines[0].db.select(Tree)] == [restore.restored_at] * 6
        assert await tell_the_truth(engines[0], world) == 6
    assert list(world.effects.values()) == [1] * 6


async def test_the_hold_shows_in_the_log_the_health_check_and_the_api_until_it_is_lifted(tmp_path, take_backup, serve):
    world = World()
    async with TestEngine(world.app, tmp_path / "db") as engine:
        await engine.submit("scripted", input=["signal"])
        url = take_backup(str(tmp_path / "db")).restore_elsewhere()
    taken = take_backup(url)
    server, shown = serve("tests.cli.agents:app", url), "{ restoreHold { evidence heldTasks pausedGoals detectedAt } }"
    assert "consigne restored --nothing-lost" in server.log
    async with server.client() as api:
        hold = (await api.query(shown))["restoreHold"]
        assert (hold["heldTasks"], hold["pausedGoals"], "is a copy" in hold["evidence"]) == (1, 0, True)
        health = await api.http.get("/healthz")
        assert (health.status_code, health.json()["restoreHold"]) == (200, True)
        assert "Trees freed: 1." in restored(url, "--nothing-lost").stdout
        assert await api.query(shown) == {"restoreHold": None}
        assert "restoreHold" not in (await api.http.get("/healthz")).json()

        # A restore under the running server ends its subscriptions, whose cursors may be ahead of the database.
        async with api.socket() as socket:
            await asyncio.to_thread(taken.restore_in_place)
            await until(lambda: api.http.get("/healthz"), lambda health: "restoreHold" in health.json())
            await asyncio.wait_for(socket.wait_closed(), 30)
        assert socket.close_code == 1012


@pytest.mark.parametrize("started_first", [False, True])
async def test_after_a_deliberate_move_nothing_lost_lets_everything_go_on(db_url, back_up, started_first):
    world = World()
    async with TestEngine(world.app, db_url) as engine:
        task = await engine.submit("scripted", input=["signal", "pay", "upsert", "file"], contract=SENT)
        goals = [await engine.create_goal(NewGoal("scripted", "Go", cron="@yearly")) for _ in range(2)]
        await engine.pause_goal(goals[1].id)
    moved = engine.settings.model_copy(update={"db": back_up()})
    if not started_first:
        assert await backup.lift(moved) == (0, 0)
    async with TestEngine(world.app, moved.db) as engine:
        await engine.signal_task(task.id, "go")
        await engine.settle()
        if started_first:
            assert not world.effects
            assert await backup.lift(moved) == (1, 1)
        assert await tell_the_truth(engine, world) == 0
        assert (await engine.get(task.id)).state is TaskState.COMPLETED
        assert [(await engine.db.get(Goal, goal.id)).state for goal in goals] == ["ACTIVE", "PAUSED"]
    assert list(world.effects.values()) == [1, 1]


@pytest.mark.parametrize("started_first", [False, True])
async def test_nothing_lost_in_a_move_leaves_the_hold_of_an_earlier_restore(tmp_path, take_backup, started_first):
    world, url = World(), str(tmp_path / "db")
    async with TestEngine(world.app, url) as engine:
        await engine.submit("scripted", input=["sleep", "pay"])
        url = take_backup(url).restore_elsewhere()
        await engine.advance(600)
    async with TestEngine(world.app, url, work=False):
        moved = engine.settings.model_copy(update={"db": take_backup(url).restore_elsewhere()})
    if started_first:
        async with TestEngine(world.app, moved.db, clock=engine.clock) as held:
            await held.settle()
    assert [await backup.lift(moved) for _ in range(2)] == [(0, 0)] * 2
    async with TestEngine(world.app, moved.db, clock=engine.clock) as engine:
        assert await tell_the_truth(engine, world) == 1
    assert list(world.effects.values()) == [1]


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

    assert "wait for verification: 5. Goals on hold until resumed: 1." in restored(url).stdout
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


async def test_a_task_that_replaces_a_held_one_is_held_too(tmp_path, take_backup):
    world = World()
    async with TestEngine(world.app, tmp_path / "db") as engine:
        task = await engine.submit("scripted", input=["sleep", "pay"])
    async with TestEngine(world.app, take_backup(str(tmp_path / "db")).restore_elsewhere()) as engine:
        successor = await engine.replace_task(task.id, 1, NewTask("scripted", "Pay now", input=["pay"]))
        await engine.settle()
        assert [wait.kind for wait in await engine.waits(successor.id)] == [WaitKind.VERIFICATION]
        assert (await restore_hold.current(engine.db)).held_tasks == 1
    assert not world.effects


def test_the_command_refuses_a_database_that_does_not_exist(tmp_path):
    done = restored(str(tmp_path / "mistyped.db"))
    assert done.returncode != 0
    assert "There is no database at" in done.stderr
    assert not list(tmp_path.iterdir())
