"""Consigne on both cores: two `consigne serve` processes on one database, with half of the clients on each."""

from contextlib import asynccontextmanager
from itertools import cycle

from benchmarks.systems import api


class TwoServers:
    has_effects = True

    def __init__(self, servers):
        self._in_turn = cycle(servers)

    def steps(self, count, tool):
        return next(self._in_turn).steps(count, tool)


@asynccontextmanager
async def connect(db, workload):
    async with api.serving(db) as first, api.serving(db) as second:
        yield TwoServers([first, second])
