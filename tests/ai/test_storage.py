import sqlite3
from contextlib import closing

from pydantic_ai import Agent

from consigne import Effect
from consigne.testing import TestEngine
from tests.ai.scripted import Script, app_of


async def stored_bytes(path, turns):
    """The size of every value in the database, less that of a database with no task."""

    def size():
        with closing(sqlite3.connect(path)) as db:
            tables = [name for (name,) in db.execute("SELECT name FROM sqlite_schema WHERE type = 'table'")]
            return sum(
                len(str(value)) for table in tables for row in db.execute(f"SELECT * FROM {table}") for value in row
            )

    async def look(page: int):
        return f"Page {page}. " * 20

    model = Script(*[("look", {"page": page}) for page in range(turns - 1)], "Done")
    async with TestEngine(app_of(Agent(model, tools=[look]), effects={"look": Effect.READ}), path) as engine:
        empty = size()
        assert (await engine.run("llm", "Read it all")).state == "COMPLETED"
        assert len(model.requests) == turns
        return size() - empty


async def test_storage_grows_with_the_turns_and_not_with_their_square(tmp_path):
    assert await stored_bytes(tmp_path / "long.db", 60) <= 7 * await stored_bytes(tmp_path / "short.db", 10)
