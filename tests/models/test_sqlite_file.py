"""How Consigne writes to a SQLite file that several processes share."""

import asyncio
import sqlite3
from contextlib import closing

import pytest

from consigne import App, NewTask
from consigne.models import Task
from consigne.models.db import sqlite
from consigne.testing import TestEngine

app = App()


@app.agent()
async def greeter(ctx):
    return "Hello"


async def test_commits_are_flushed_to_the_drive(tmp_path):
    async with TestEngine(app, tmp_path / "db", work=False) as engine:
        settings = [await engine.db.writer.fetch(f"PRAGMA {name}", ()) for name in ("synchronous", "fullfsync")]
    assert settings == [[(2,)], [(1,)]]


async def test_no_connection_can_write_during_a_checkpoint_and_the_log_stays_small(tmp_path, monkeypatch):
    path, checkpoint, log_sizes = tmp_path / "db", sqlite._checkpoint, []

    def watched(file):
        with closing(sqlite3.connect(file, timeout=0)) as other, pytest.raises(sqlite3.Error, match="locked"):
            other.execute("BEGIN IMMEDIATE")
        log_sizes.append((tmp_path / "db-wal").stat().st_size)
        checkpoint(file)

    async def create_many(engine):
        for _ in range(30):
            await engine.create_task(NewTask("greeter", "x" * 20_000))

    monkeypatch.setattr(sqlite, "WAL_BYTES", 1 << 20)
    monkeypatch.setattr(sqlite, "_checkpoint", watched)
    async with TestEngine(app, path, work=False) as first, TestEngine(app, path, work=False) as second:
        assert await first.db.writer.fetch("PRAGMA wal_autocheckpoint", ()) == [(0,)]
        await asyncio.gather(create_many(first), create_many(second))
        assert len(await first.db.select(Task)) == 60
        assert await first.db.fetch("PRAGMA integrity_check", ()) == [("ok",)]
    assert len(log_sizes) >= 3
    assert max(log_sizes) < 2 << 20
