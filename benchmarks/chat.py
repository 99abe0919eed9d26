"""How a chat with an LLM agent grows, on a scripted model: `python -m benchmarks.chat [--turns 1000]`.

Each turn calls a tool and then answers. To save time, a chat is filled by an agent whose model is given only one
earlier turn. The turns that are then timed are given as many as the default `history_tokens` allows.
"""

import argparse
import asyncio
import multiprocessing
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import AsyncExitStack, ExitStack
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

import psutil
import uvloop
from pydantic_ai import Agent
from pydantic_ai.messages import UserPromptPart
from pydantic_ai.models.function import DeltaToolCall, FunctionModel

import consigne.ai
from benchmarks.databases import KINDS, databases
from benchmarks.tables import figure, show
from consigne import App, NewMessage
from consigne.models import ALL_TABLES
from consigne.models.db.packing import by_name
from consigne.models.db.row import table_of
from consigne.testing import TestEngine
from tests.support.pages import blocks
from tests.support.processes import Processes

FILLED_AT_ONCE = 10
TIMED_TURNS = 9
OPENINGS = 100
SHOWN_TURNS = 10
"""Opening a chat shows this many, which even the shortest chat has."""

turns_heard = []
"""For each model request so far, how many earlier turns it held."""


async def respond(messages, info):
    prompts = [part for message in messages for part in message.parts if isinstance(part, UserPromptPart)]
    turns_heard.append(len(prompts) - 1)
    if messages[-1].parts[-1] is prompts[-1]:
        yield {0: DeltaToolCall("look_up", "{}")}
    else:
        yield "Here is what I found about that. " * 10


async def look_up() -> str:
    return "A line of a catalogue. " * 20


app = App()
consigne.ai.register(app, Agent(FunctionModel(stream_function=respond), name="helper", tools=[look_up]))
consigne.ai.register(
    app, Agent(FunctionModel(stream_function=respond), name="filler", tools=[look_up]), history_tokens=300
)


@dataclass
class Chat:
    """One chat, in a database of its own, and what has been measured of it."""

    db: str
    turns: int
    stored: int = 0
    """In characters."""
    stored_by_next_turn: float = 0
    heard_by_next_turn: int = 0
    next_turn_ms: float = 0
    """Processor time of the engine and the framework."""
    opening_ms: list[float] = field(default_factory=list)
    opening_server_ms: float = 0
    """Processor time of the server, without PostgreSQL's."""

    def fill(self):
        """Adds the turns, and returns the characters that they store. It runs in a process of its own."""

        async def add_turns():
            async with TestEngine(app, self.db) as engine:
                empty = await _stored_characters(engine)
                for first in range(0, self.turns, FILLED_AT_ONCE):
                    count = min(FILLED_AT_ONCE, self.turns - first)
                    await asyncio.gather(*(_turn(engine, "filler") for _ in range(count)))
                return await _stored_characters(engine) - empty

        return uvloop.run(add_turns())

    async def time_more_turns(self):
        async with TestEngine(app, self.db) as engine:
            before = await _stored_characters(engine)
            times = [await _turn(engine, "helper") for _ in range(TIMED_TURNS)]
            self.next_turn_ms, self.heard_by_next_turn = statistics.median(times), turns_heard[-TIMED_TURNS]
            self.stored_by_next_turn = (await _stored_characters(engine) - before) / TIMED_TURNS

    def row(self):
        opening = statistics.median(self.opening_ms), self.opening_server_ms
        next_turn = self.heard_by_next_turn, self.next_turn_ms, self.stored_by_next_turn
        return f"{self.turns:,}", self.stored, *opening, *next_turn


async def _stored_characters(engine):
    rows = []
    for table in map(table_of, ALL_TABLES):
        rows += by_name(table, await engine.db.select(table.model), table.columns)
    return sum(len(str(value)) for row in rows for value in row.values() if value is not None)


async def _turn(engine, agent):
    """Returns its processor time in milliseconds."""
    start = time.process_time()
    task = await engine.send_message(NewMessage("chat", agent, "What do you know about that item?"))
    assert (await engine.finished(task.id)).outcome
    return 1000 * (time.process_time() - start)


async def _time_openings(chats):
    """Sends the guide's query over HTTP. The chats take turns, so that other work on the machine slows them alike."""
    query, _, fragments = blocks("chat.md", "graphql")[1].split("\n\n", 2)
    document = query + fragments.replace("turns(last: 20)", f"turns(last: {SHOWN_TURNS})")

    async def open_chat(api):
        start = time.monotonic()
        opened = await api.query(document, conversationId="chat")
        assert len(opened["conversation"]["turns"]["nodes"]) == SHOWN_TURNS
        return 1000 * (time.monotonic() - start)

    async with AsyncExitStack() as stack:
        processes = stack.enter_context(Processes(Path(stack.enter_context(tempfile.TemporaryDirectory()))))
        servers = [processes(db=chat.db, args=["--no-worker"]) for chat in chats]
        clients = [await stack.enter_async_context(server.client()) for server in servers]
        for api in clients:
            await open_chat(api)  # The first request also parses and plans the query.
        before = [_processor_ms(server) for server in servers]
        for _ in range(OPENINGS):
            for chat, api in zip(chats, clients, strict=True):
                chat.opening_ms.append(await open_chat(api))
        for chat, server, earlier in zip(chats, servers, before, strict=True):
            chat.opening_server_ms = (_processor_ms(server) - earlier) / OPENINGS


def _processor_ms(server):
    return 1000 * sum(psutil.Process(server.pid).cpu_times()[:2])


async def _measure(kind, chats, most_turns):
    for chat in chats:
        await chat.time_more_turns()
    await _time_openings(chats)
    opening = ["Opening (ms)", "Its processor time (ms)"]
    next_turn = ["One more turn hears", "Its processor time (ms)", "Its characters"]
    show([f"Turns, on {kind}", "Characters stored", *opening, *next_turn], [chat.row() for chat in chats])
    shortest, longest = (statistics.median(chat.opening_ms) for chat in (chats[0], chats[-1]))
    tenth = next(chat for chat in chats if chat.turns == most_turns // 10)
    print(f"\nOpening, longest against shortest: {figure(longest / shortest)}×. Target: 1×.")
    print(f"Storage, for ten times the turns: {figure(chats[-1].stored / tenth.stored)}×. Target: at most 13×.")


def main(most_turns):
    sizes = sorted({10, 40, most_turns // 10, most_turns})
    with ExitStack() as stack:
        fresh = {kind: stack.enter_context(databases(kind)) for kind in KINDS}
        chats = {kind: [Chat(fresh[kind](), turns) for turns in sizes] for kind in KINDS}
        longest_first = sorted(chain(*chats.values()), key=lambda chat: -chat.turns)
        with ProcessPoolExecutor(len(KINDS), multiprocessing.get_context("spawn")) as pool:  # Filling is not timed.
            for chat, stored in zip(longest_first, pool.map(Chat.fill, longest_first), strict=True):
                chat.stored = stored
        for kind in KINDS:
            uvloop.run(_measure(kind, chats[kind], most_turns))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=1000, help="The longest chat. At least 100.")
    main(parser.parse_args().turns)
