"""Two servers and three workers on one PostgreSQL, and the faults that befall them."""

import asyncio
import signal
import time
from collections import Counter
from contextlib import asynccontextmanager, suppress

import asyncpg
import psutil

APP = "tests.chaos.agents:app"
FAULTS = "kill", "freeze", "freeze_in_transaction", "terminate", "drop_connections", "restart_database"
_WEIGHTS = 6, 3, 3, 3, 3, 1


class Cluster:
    def __init__(self, processes, postgres, lease):
        self.postgres, self.lease = postgres, lease
        self.db = postgres.create_database()
        settings = {"lease_seconds": lease, "log_format": "json", "wait": False}
        self.servers = [processes(APP, self.db, args=args, **settings) for args in ([], ["--no-worker"])]
        self.members = self.servers + [processes.worker(APP, self.db, **settings) for _ in range(3)]
        for member in self.members:
            member.wait_until_ready()
        self.faults = Counter()
        self.frozen = {}
        """When each process that is now stopped was stopped."""
        self.problems = []
        self._busy = set()
        self._database = asyncio.Lock()

    @property
    def pids(self):
        return {member.pid for member in self.members if member.running}

    async def inject(self, count, random):
        """Injects one fault of each kind, and then random ones, two at a time.

        Each kind is a method. One that returns False found nothing to disturb, and is tried again later.
        """
        kinds = [*FAULTS, *random.choices(FAULTS, _WEIGHTS, k=max(count - len(FAULTS), 0))][:count]

        async def inject_in_turn():
            while kinds:
                kind = kinds.pop(0)
                await asyncio.sleep(random.uniform(0, 0.5))
                async with self._victim(random) as victim:
                    done = await getattr(self, kind)(victim, random)
                if done is False:
                    kinds.append(kind)
                else:
                    self.faults[kind] += 1

        await asyncio.gather(inject_in_turn(), inject_in_turn())

    @asynccontextmanager
    async def _victim(self, random):
        victim = random.choice([member for member in self.members if member not in self._busy])
        self._busy.add(victim)
        yield victim
        self._busy.remove(victim)

    async def kill(self, victim, random):
        await self._replace(victim, victim.kill, -signal.SIGKILL)

    async def terminate(self, victim, random):
        await self._replace(victim, victim.terminate, 0)

    async def _replace(self, victim, stop, expected):
        if (code := await asyncio.to_thread(stop)) != expected:
            self.problems.append(f"{victim.command[3]} exited with {code} in place of {expected}")
        async with self._database:  # A process exits if its database is down when it starts.
            await asyncio.to_thread(victim.start)

    async def freeze(self, victim, random):
        async with self._stopped(victim):
            await asyncio.sleep(self.lease * random.uniform(1.2, 1.8))

    async def freeze_in_transaction(self, victim, random):
        """Says whether it caught the victim holding locks."""
        query = "SELECT 1 FROM pg_stat_activity WHERE client_port = ANY($1) AND backend_xid IS NOT NULL"
        # The other fault may restart the database under this connection.
        with suppress(OSError, asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError):
            async with self._connection() as connection:
                for _ in range(300):
                    ports = self._ports(victim)
                    async with self._stopped(victim):
                        await asyncio.sleep(0.005)
                        if await connection.fetch(f"{query} AND state = 'idle in transaction'", ports):
                            await asyncio.sleep(self.lease * random.uniform(1.2, 1.8))
                            return True
                    await asyncio.sleep(random.uniform(0, 0.02))
        return False

    async def drop_connections(self, victim, random):
        async with self._database, self._connection() as connection:
            query = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE client_port = ANY($1)"
            return bool(await connection.fetch(query, self._ports(victim)))

    async def restart_database(self, victim, random):
        async with self._database:
            await asyncio.to_thread(self.postgres.stop, crash=random.random() < 0.5)
            await asyncio.sleep(self.lease * random.uniform(0, 1.5))
            await asyncio.to_thread(self.postgres.start)

    @asynccontextmanager
    async def _stopped(self, victim):
        self.frozen[victim] = time.monotonic()
        victim.signal(signal.SIGSTOP)
        try:
            yield
        finally:
            victim.signal(signal.SIGCONT)
            del self.frozen[victim]

    def _ports(self, victim):
        connections = psutil.Process(victim.pid).net_connections("tcp4")
        return [each.laddr.port for each in connections if each.raddr and each.raddr.port == self.postgres.port]

    @asynccontextmanager
    async def _connection(self):
        connection = await asyncpg.connect(self.db, ssl=False)
        try:
            yield connection
        finally:
            connection.terminate()
