"""The app that real processes serve. Each request and each payment goes to the file named by LEDGER."""

import asyncio
import os
from pathlib import Path

from pydantic_ai import Agent

from tests.ai.scripted import Script, app_of, results


def note(line):
    with Path(os.environ["LEDGER"]).open("a") as ledger:
        print(line, file=ledger)


async def first(_):
    note("request 1")
    return "pay", {"amount": 5}


async def second(messages):
    note("request 2")
    return results(messages)[0]


async def pay(amount: int) -> str:
    note(f"paid {amount}")
    await asyncio.Future()


app = app_of(Agent(Script(first, second), tools=[pay]))
