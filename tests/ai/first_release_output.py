"""An agent with an output function that acts. Release 0.1.0 ran this file as a script to write its journal, which is
`sample/0.1.0-output.sql`. One task waits before the output function, and the other after it.
"""

import asyncio
import sqlite3
import sys
import tempfile

from pydantic_ai import Agent
from pydantic_ai.messages import ModelResponse, ToolCallPart
from pydantic_ai.models.function import FunctionModel

import consigne.ai
from consigne import App
from consigne.testing import TestEngine

app, done = App(), []


def open_ticket(title: str) -> int:
    done.append("ticket")
    return 7


@app.tool()
async def announce(number: int) -> None:
    done.append(f"announced {number}")


async def model(messages, info):
    if len(messages) == 1 and messages[0].parts[0].content == "before":
        return ModelResponse([ToolCallPart("ask_person", {"question": "Open one?"})])
    return ModelResponse([ToolCallPart("final_result", {"title": "Printer"})])


agent = Agent(FunctionModel(model), name="desk", output_type=open_ticket, toolsets=[consigne.ai.task_tools()])


@app.agent()
async def desk(ctx):
    number = (await consigne.ai.run(ctx, agent, ctx.request, stream=False)).output
    await ctx.call(announce, number)
    await ctx.ask("Close it?")
    return f"Ticket {number}"


async def record(path):
    async with TestEngine(app, path) as engine:
        await engine.submit("desk", "before")
        await engine.submit("desk", "after")
    sys.stdout.writelines(f"{line}\n" for line in sqlite3.connect(path).iterdump())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(record(f"{folder}/consigne.db"))
