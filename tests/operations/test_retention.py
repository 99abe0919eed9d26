from datetime import timedelta

import pytest

from consigne import ApprovalKind, Contract, Destination, ErrorCode, NewFile, NewTask, Refusal, TaskState, Unavailable
from consigne.models import Blob, Chunk, Task, Tombstone
from consigne.testing import TestEngine
from tests.operations.sample.storage import TABLES
from tests.support.world import World


async def tidy_after(engine, **duration):
    await engine.advance(timedelta(**duration))
    await engine.running.retention.erase_expired()
    await engine.settle()


async def stream(content):
    yield content


async def test_by_default_nothing_is_erased(db_url):
    async with TestEngine(World().app, db_url) as engine:
        task = await engine.submit("scripted", input=["file"])
        await tidy_after(engine, days=3650)
        assert await engine.read_file((await engine.get(task.id)).outcome.file_ids[0])


async def test_old_finished_trees_go_in_small_batches_and_leave_only_their_keys(db_url):
    async with TestEngine(World().app, db_url, retention_days=30) as engine:
        new = NewTask("scripted", "Go", input=["file", "plan", "phase", ["child", ["pay"]]], idempotency_key="k")
        await engine.create_task(new)
        for _ in range(44):
            await engine.create_task(NewTask("scripted", "Go", input=["file"]))
        await engine.settle()
        await tidy_after(engine, days=29)
        assert len(await engine.db.select(Task)) == 46

        erased = []
        engine.store.on_commit(lambda commit: erased.append(len(commit.of(Tombstone))))
        await tidy_after(engine, days=2)
        await tidy_after(engine, days=1)
        assert sum(erased) == 46
        assert max(erased) < 46
        left = {table.model.KIND for table in TABLES if await engine.db.select(table.model)}
        assert left == {"agent", "transport", "process", "key", "total"}
        with pytest.raises(Refusal):
            await engine.create_task(new)


async def test_retention_spares_what_is_unfinished_recent_unverified_or_unsent(db_url):
    async with TestEngine(World().app, db_url, retention_days=30) as engine:
        waiting = await engine.submit("scripted", input=[["child", ["pay"]], "signal"])
        recent = await engine.submit("scripted", input=["signal"])
        unverified = await engine.cancel_task((await engine.submit("scripted", input=["pay_unheard"])).id)
        to_approve = Contract(approvals=(ApprovalKind.DELIVERY,), deliver_to=(Destination("post"),))
        unsent = await engine.submit("scripted", input=["file"], contract=to_approve)
        old = await engine.submit("scripted", input=["file"])
        shared = NewFile("copy.txt", file_id=old.outcome.file_ids[0])
        await engine.advance(timedelta(days=20))
        sharer = await engine.submit("scripted", files=[shared])
        await engine.signal_task(recent.id, "go")
        await engine.settle()
        await tidy_after(engine, days=20)

        roots = {task.id for task in await engine.db.select(Task, parent_id=None)}
        assert roots == {waiting.id, recent.id, unverified.id, unsent.id, sharer.id}
        assert [child.state for child in await engine.children(waiting.id)] == [TaskState.COMPLETED]
        assert len(await engine.db.select(Chunk)) == 2


async def test_an_upload_that_no_task_uses_expires_even_if_it_was_cut_short(db_url):
    async def cut_short():
        yield bytes(1 << 20)
        await engine.crash()
        yield b""

    async with TestEngine(World().app, db_url) as engine:
        used, unused = await engine.upload(stream(b"used")), await engine.upload(stream(b"unused"))
        await engine.submit("scripted", files=[NewFile("a", upload_id=used)])
        with pytest.raises(Unavailable):
            await engine.upload(cut_short())
        await engine.advance(timedelta(hours=23))
        assert len(await engine.db.select(Blob)) == 3
        await engine.advance(timedelta(hours=2))
        assert [chunk.content for chunk in await engine.db.select(Chunk)] == [b"used"]
        with pytest.raises(Refusal) as refusal:
            await engine.submit("scripted", files=[NewFile("a", upload_id=unused)])
        assert refusal.value.code is ErrorCode.NOT_FOUND
