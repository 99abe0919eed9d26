"""An agent whose journal release 0.1.0 wrote to `sample/0.1.0.sql`, by running this file as a script."""

import asyncio
import sqlite3
import sys
import tempfile

from pydantic_ai import Agent, ModelRetry
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

import consigne.ai
from consigne import App, NewTask
from consigne.engine.input.types import NewAmendment
from consigne.testing import TestEngine

TURNS = [
    [("pay", {"amount": 0}), ("pay", {"amount": 5})],
    [("ask_person", {"question": "First?"})],
    [("ask_person", {"question": "Second?"})],
]
requests, paid = [], []


def pay(amount: int) -> str:
    if not amount:
        raise ModelRetry("Pay more than nothing.")
    paid.append(amount)
    return "Receipt"


async def model(messages, info):
    requests.append(messages)
    turn = sum(isinstance(message, ModelResponse) for message in messages)
    return ModelResponse([ToolCallPart(*call) for call in TURNS[turn]] if turn < len(TURNS) else [TextPart("Done")])


app, agent = App(), Agent(FunctionModel(model), name="clerk", tools=[pay], toolsets=[consigne.ai.task_tools()])


@app.agent(amendable=True)
async def clerk(ctx):
    return (await consigne.ai.run(ctx, agent, "Pay the rent", stream=False)).output


async def record(path):
    async with TestEngine(app, path) as engine:
        task = await engine.create_task(NewTask("clerk", "The request"))
        await engine.settle()
        await engine.amend_task(task.id, NewAmendment(task.revision, "In euros"))
        await engine.settle()
        await engine.reply((await engine.waits(task.id))[0], "Yes")
    sys.stdout.writelines(f"{line}\n" for line in sqlite3.connect(path).iterdump())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(record(f"{folder}/consigne.db"))
