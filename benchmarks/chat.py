"""How a chat with an LLM agent grows, on a scripted model: `python -m benchmarks.chat [--turns 1000]`."""

import argparse
import tempfile
import time
from pathlib import Path

import uvloop
from pydantic_ai import Agent
from pydantic_ai.models.test import TestModel

import consigne.ai
from benchmarks.databases import KINDS, databases
from benchmarks.growth import median_ms
from benchmarks.tables import figure, show
from consigne import App, NewMessage
from consigne.models import ALL_TABLES
from consigne.models.db.packing import by_name
from consigne.models.db.row import table_of
from consigne.testing import TestEngine
from tests.support.pages import blocks
from tests.support.processes import Processes

app = App()
model = Agent(TestModel(custom_output_text="Here is what I found about that. " * 10), name="helper")
consigne.ai.register(app, model)


@model.tool_plain
def look_up() -> str:
    return "A line of a catalogue. " * 20


async def _stored_characters(engine):
    rows = []
    for table in map(table_of, ALL_TABLES):
        rows += by_name(table, await engine.db.select(table.model), table.columns)
    return sum(len(str(value)) for row in rows for value in row.values() if value is not None)


async def _chat(db, turns):
    """Returns the characters that the turns add to the database, and the milliseconds that the last five took each."""
    async with TestEngine(app, db) as engine:
        empty, seconds = await _stored_characters(engine), []
        for number in range(turns):
            start = time.monotonic()
            task = await engine.send_message(NewMessage("chat", "helper", f"What do you know about item {number}?"))
            assert (await engine.finished(task.id)).outcome
            seconds.append(time.monotonic() - start)
        return await _stored_characters(engine) - empty, 1000 * sum(seconds[-5:]) / 5


async def _opening_ms(db, folder):
    """The guide's query over HTTP, for the ten turns that every chat here has."""
    query, _, fragments = blocks("chat.md", "graphql")[1].split("\n\n", 2)
    document = query + fragments.replace("turns(last: 20)", "turns(last: 10)")
    with Processes(folder) as processes:
        async with processes("benchmarks.chat:app", db).client() as api:
            assert len((await api.query(document, conversationId="chat"))["conversation"]["turns"]["nodes"]) == 10
            return await median_ms(lambda: api.query(document, conversationId="chat"), runs=101)


async def _measure(kind, turns):
    rows = []
    with databases(kind) as fresh, tempfile.TemporaryDirectory() as folder:
        for size in (10, turns // 10, turns):
            stored, turn_ms = await _chat(db := fresh(), size)
            rows.append((f"{size:,}", await _opening_ms(db, Path(folder)), turn_ms, stored))
    show([f"Turns, on {kind}", "Opening (ms)", "One more turn (ms)", "Characters stored"], rows)
    print(f"\nOpening, longest against shortest: {figure(rows[2][1] / rows[0][1])}×. Target: 1×.")
    print(f"Storage, for ten times the turns: {figure(rows[2][3] / rows[1][3])}×. Target: at most 13×.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=1000, help="The longest chat. At least 100.")
    for each in KINDS:
        uvloop.run(_measure(each, parser.parse_args().turns))
