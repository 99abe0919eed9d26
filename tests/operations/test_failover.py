"""Failovers to a real standby. A TCP relay stands in for the host name that moves from one server to the other."""

import asyncio
from contextlib import AsyncExitStack, ExitStack, suppress

import pytest

from consigne import NewTask, TaskState, Unavailable
from consigne.engine import restore_check, restore_hold
from consigne.testing import TestEngine
from tests.operations.test_restoring import tell_the_truth
from tests.support.client import until
from tests.support.postgres import Postgres
from tests.support.world import World

PAYS_AFTER_A_SIGNAL = ["signal", "pay"]


class Cluster:
    """`url` leads to the `leader`, which is at first the primary."""

    def __init__(self, primary, stack):
        self.primary = self.leader = primary
        self._stack, self._links = stack, set()

    async def start(self, database_url):
        relay = await asyncio.start_server(self._link, "127.0.0.1", 0)
        self._stack.callback(relay.close)
        self.url = database_url.replace(f":{self.primary.port}/", f":{relay.sockets[0].getsockname()[1]}/")

    async def add_standby(self, *, lagging=False):
        """A lagging one receives nothing that is committed from now on."""
        self.standby = await asyncio.to_thread(self._stack.enter_context, Postgres(standby_of=self.primary))
        if lagging:
            self.standby.stop()
            self.standby.settings["primary_conninfo"] = ""
            (self.standby.folder / "data" / "postgresql.auto.conf").write_text("")
            await asyncio.to_thread(self.standby.start)

    async def fail_over(self):
        """The primary's clean stop sends all that it has to a standby that is still connected."""
        await asyncio.to_thread(self.primary.stop)
        await asyncio.to_thread(self.standby.promote)
        self.lead_to(self.standby)

    def lead_to(self, server):
        self.leader = server
        for link in self._links:
            link.close()

    async def _link(self, client_in, client_out):
        async def pipe(source, sink):
            with suppress(OSError):
                while data := await source.read(1 << 16):
                    sink.write(data)
            sink.close()

        self._links.add(client_out)
        with suppress(OSError, asyncio.CancelledError):
            server_in, server_out = await asyncio.open_connection("127.0.0.1", self.leader.port)
            await asyncio.gather(pipe(client_in, server_out), pipe(server_in, client_out))
        client_out.close()


@pytest.fixture
async def cluster(private_postgres):
    with ExitStack() as stack:
        cluster = Cluster(private_postgres, stack)
        await cluster.start(private_postgres.create_database())
        yield cluster


async def is_back(engine):
    with suppress(Unavailable):
        await engine.create_task(NewTask("scripted", "Go", input=["look"]))
        return True


async def test_a_lossless_failover_holds_nothing_back_even_if_the_name_first_led_to_the_standby(cluster):
    world = World()
    await cluster.add_standby()
    async with TestEngine(world.app, cluster.url) as worker, TestEngine(world.app, cluster.url, work=False) as server:
        task = await worker.submit("scripted", input=PAYS_AFTER_A_SIGNAL)
        cluster.lead_to(cluster.standby)
        with pytest.raises(Unavailable):
            await server.create_task(NewTask("scripted", "Refused"))
        await cluster.fail_over()
        async with TestEngine(world.app, cluster.url, work=False) as newcomer:
            await newcomer.signal_task(task.id, "go")
            assert await restore_hold.current(newcomer.db) is None
        await until(lambda: is_back(server))
        assert (await server.finished(task.id)).state is TaskState.COMPLETED
    assert list(world.effects.values()) == [1]


@pytest.mark.parametrize("witness", ["the payer", "an idle server", "nobody"])
async def test_a_lagging_standby_repeats_nothing_whoever_is_running(cluster, witness, monkeypatch):
    monkeypatch.setattr(restore_check, "_PATIENCE_SECONDS", 0.1)
    world = World()
    async with AsyncExitStack() as stack:
        # Its heartbeat is too slow for any commit of its own to be among the lost ones.
        idle = await stack.enter_async_context(TestEngine(world.app, cluster.url, work=False, lease_seconds=3600))
        async with TestEngine(world.app, cluster.url) as first:
            task = await first.submit("scripted", input=PAYS_AFTER_A_SIGNAL)
            await first.running.stop()
        await idle.create_task(NewTask("scripted", "Its last commit", input=["look"]))
        await cluster.add_standby(lagging=True)

        payer = await stack.enter_async_context(TestEngine(world.app, cluster.url))
        await payer.signal_task(task.id, "go")
        await payer.settle()
        assert list(world.effects.values()) == [1]
        await until(lambda: payer.store.committer.process.id in idle.db.heard)
        for name, engine in (("the payer", payer), ("an idle server", idle)):
            if name != witness:
                await engine.running.kill()
        await cluster.fail_over()
        if witness == "the payer":
            await until(lambda: is_back(payer))
        if witness == "an idle server":
            with pytest.raises(Unavailable, match="Other processes have yet to check their commits"):
                await idle.create_task(NewTask("scripted", "Too early"))
            idle.clock.offset += 3601 * 10**6
            await until(lambda: is_back(idle))

        async with TestEngine(world.app, cluster.url, heartbeat_seconds=0.1, clock=idle.clock) as engine:
            hold = await restore_hold.current(engine.db)
            assert ("is gone" if witness == "the payer" else "another timeline") in hold.evidence
            await engine.signal_task(task.id, "go")
            await until(lambda: engine.waits(task.id))
            await payer.running.kill()
            assert await tell_the_truth(engine, world) == 1
            assert (await engine.get(task.id)).state is TaskState.COMPLETED
    assert list(world.effects.values()) == [1]


async def test_health_fails_while_the_database_takes_no_writes_and_recovers_by_itself(postgres, postgres_url, serve):
    server, name = serve("tests.cli.agents:app", postgres_url), postgres_url.rpartition("/")[2]
    async with server.client() as api:

        async def health_is(status):
            return (await api.http.get("/healthz")).status_code == status

        assert await health_is(200)
        postgres.execute(f"ALTER DATABASE {name} SET default_transaction_read_only = on")
        postgres.execute(f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{name}'")
        await until(lambda: health_is(503))
        postgres.execute(f"ALTER DATABASE {name} RESET default_transaction_read_only")
        await until(lambda: health_is(200))
        assert (await api.finished(await api.create("broken", "Go")))["state"] == "FAILED"
