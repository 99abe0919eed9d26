import asyncio
import errno
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from consigne import App, NewTask, TaskState, Unavailable
from consigne.testing import TestEngine
from tests.chaos.agents import pay
from tests.chaos.ledger import Ledger
from tests.support.client import until
from tests.support.processes import CONSIGNE

CREATE = """mutation($request: String!) { taskCreate(input: {agent: "packer", request: $request}) { task { id } } }"""


class Gated:
    """Each task makes one effect, which lasts until the gate opens, and then another."""

    def __init__(self):
        self.app, self.gate, self.effects = App(), asyncio.Event(), []

        @self.app.tool()
        async def act(name: str) -> None:
            self.effects.append(name)
            await self.gate.wait()

        @self.app.agent()
        async def actor(ctx):
            await ctx.call(act, "first")
            await ctx.call(act, "second")
            return "Done"


async def test_in_an_outage_mutations_fail_no_effect_starts_and_work_resumes_afterwards(private_postgres):
    world = Gated()
    async with TestEngine(world.app, private_postgres.create_database(), lease_seconds=1) as engine:
        task = await engine.create_task(NewTask("actor", "Go"))
        await until(lambda: world.effects)
        await asyncio.to_thread(private_postgres.stop, crash=True)
        world.gate.set()
        with pytest.raises(Unavailable, match="The database is unavailable"):
            await engine.create_task(NewTask("actor", "Refused"))
        await asyncio.sleep(1.2)  # Past the lease.
        assert world.effects == ["first"]
        await asyncio.to_thread(private_postgres.start)
        await until(lambda: len(world.effects) == 2)
        assert (await engine.finished(task.id)).state is TaskState.COMPLETED
        assert world.effects == ["first", "second"]
        assert [call.verification for call in await engine.calls(task.id)] == [None, None]


async def test_a_file_that_another_program_keeps_locked_fails_mutations_until_it_lets_go(tmp_path):
    async with TestEngine(Gated().app, tmp_path / "db", work=False, lease_seconds=0.5) as engine:
        with closing(sqlite3.connect(tmp_path / "db")) as other:
            other.execute("BEGIN IMMEDIATE")
            with pytest.raises(Unavailable, match="keeps the database locked"):
                await engine.create_task(NewTask("actor", "Go"))
        assert (await engine.create_task(NewTask("actor", "Go"))).state is TaskState.QUEUED


async def test_on_a_full_disk_mutations_fail_no_effect_starts_and_work_resumes_once_there_is_room(serve, tmp_path):
    # A small file system that only the server sees, and that goes with it.
    mount = 'mount -t tmpfs -o size=16m tmpfs "$0" && exec "$@"'
    on_small_disk = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, tmp_path]
    if subprocess.run([*on_small_disk, "true"], capture_output=True).returncode:
        pytest.skip("This system does not let a process mount a file system of its own")
    server = serve("tests.faults.test_outages:late", tmp_path / "db", program=[*on_small_disk, *CONSIGNE])
    ballast, ledger = Path(f"/proc/{server.pid}/root{tmp_path}/ballast"), Ledger(serve.folder)
    async with server.client() as api:
        accepted = await api.create("packer", "accepted")
        await api.wait(accepted, "DEADLINE")
        with pytest.raises(OSError) as full:
            ballast.write_bytes(bytes(16 << 20))
        assert full.value.errno == errno.ENOSPC

        (error,) = (await api.reply(CREATE, request="refused"))["errors"]
        assert error["extensions"]["code"] == "UNAVAILABLE"
        assert "disk is full" in error["message"]
        assert (await api.http.post("/files", content=b"x" * 100_000)).status_code == 503
        await asyncio.sleep(PAUSE + 0.2)
        assert await api.task(accepted) == {"state": "WAITING"}
        assert not ledger.read().paid

        ballast.unlink()
        assert (await api.finished(accepted))["state"] == "COMPLETED"
        assert (await api.query("{ tasks { totalCount } }"))["tasks"]["totalCount"] == 1
    assert ledger.read().paid == {"accepted": 1}
    assert "Traceback" not in server.log


PAUSE = 1.5
late = App()


@late.agent(name="packer")
async def _pay_after_a_pause(ctx):
    await ctx.sleep(PAUSE)
    return await ctx.call(pay, ctx.request)
