"""Consigne on both cores: two `consigne serve` processes on one database, with half of the clients on each."""

from contextlib import asynccontextmanager
from itertools import cycle

from benchmarks.systems import api


class TwoServers:
    has_effects = True

    def __init__(self, servers):
        self.servers = servers
        self._in_turn = cycle(servers)

    def steps(self, count, tool):
        return next(self._in_turn).steps(count, tool)


@asynccontextmanager
async def connect(db, workload, app=api.APP):
    async with api.serving(db, app=app) as first, api.serving(db, app=app) as second:
        yield TwoServers([first, second])
