"""Consigne in the client's process, with default settings."""

from contextlib import asynccontextmanager

from benchmarks.agents import app


class Embedded:
    has_effects = True

    def __init__(self, engine):
        self.engine = engine

    async def run(self, agent, request):
        return (await self.engine.run(agent, request)).outcome.data

    def steps(self, count, tool):
        return self.run("steps", f"{tool} {count}")

    def parent(self, count, in_a_loop):
        return self.run("looping_parent" if in_a_loop else "parent", str(count))


@asynccontextmanager
async def connect(db, workload):
    async with app.start(db) as engine:
        yield Embedded(engine)
