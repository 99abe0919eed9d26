"""Files that a tree is given and makes."""

import hashlib
import io
import random

import pytest

from consigne import File, NewFile, Outcome, Rejected, models
from consigne.engine.rules.blobs import CHUNK_BYTES
from tests.support.tasks import respond, summary


async def test_files_are_linked_to_their_maker_and_sources_and_never_change(app, start_both):
    @app.agent()
    async def helper(ctx):
        await ctx.write_file("notes.txt", "by the child")
        return "done"

    @app.agent()
    async def writer(ctx):
        first = await ctx.write_file("data.csv", "cleaned", derived_from=ctx.inputs)
        await (await ctx.delegate("helper", "Help")).outcome()
        second = await ctx.write_file("data.csv", b"final", "text/x-own", derived_from=[first])
        assert await ctx.write_file("data.csv", b"final") == second
        return Outcome.deliverable(str(len(await ctx.files())), files=[second])

    engine = await start_both()
    task = await engine.submit("writer", files=[NewFile("data.csv", "raw")])
    files = await engine.db.select(models.File, tree_id=models.ids.tree_of(task.id), order="id")
    (child,) = await engine.children(task.id)

    assert await summary(engine, task) == "4"
    assert [(file.version, file.role, file.task_id, file.derived_from, file.media_type) for file in files] == [
        (1, "INPUT", task.id, (), "text/csv"),
        (2, "PRODUCED", task.id, (files[0].id,), "text/csv"),
        (1, "PRODUCED", child.id, (), "text/plain"),
        (3, "DELIVERABLE", task.id, (files[1].id,), "text/x-own"),
    ]
    assert [await engine.read_file(file.id) for file in files] == [b"raw", b"cleaned", b"by the child", b"final"]


async def test_content_streams_in_and_out_in_chunks_and_is_stored_once_across_replays(app, start):
    content = random.Random(1).randbytes(2 * CHUNK_BYTES + 1)

    @app.tool()
    async def measure(file: File) -> list[int]:
        return [len(chunk) async for chunk in file]

    @app.agent()
    async def copier(ctx):
        first = await ctx.write_file("a.bin", io.BytesIO(content))
        copy = await ctx.write_file("b.bin", first.stream())
        empty = await ctx.write_file("empty", iter(()))
        await ctx.ask("Again?")
        return Outcome.deliverable(f"{await ctx.call(measure, copy)} {await empty.read()}", files=[copy])

    engine = await start(max_suspended_runs=0)
    task = await engine.submit("copier")
    await respond(engine, task, "QUESTION", "yes")
    outcome = await engine.outcome(task.id)

    assert outcome.summary == f"{[CHUNK_BYTES, CHUNK_BYTES, 1]} b''"
    assert outcome.files[0].sha256 == hashlib.sha256(content).hexdigest()
    assert await engine.read_file(outcome.files[0].id) == content
    assert len(await engine.db.select(models.Blob, id__gt="")) == 3


async def test_another_trees_file_is_out_of_reach(app, start):
    made = []

    @app.agent()
    async def maker(ctx):
        if not made:
            made.append(await ctx.write_file("secret.txt", "secret"))
            return "made"
        for use in (made[0].read(), ctx.write_file("a", "", derived_from=made), ctx.delegate("maker", "x", files=made)):
            with pytest.raises(Rejected, match="working set"):
                await use
        return Outcome.deliverable("Taken", files=made)

    engine = await start()
    await engine.submit("maker")
    assert "Rejected: The file 'secret.txt' is not" in (await engine.submit("maker")).failure.message
