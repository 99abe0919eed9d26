"""Agents that use as much of something as their request says."""

import asyncio
import threading
from collections import Counter
from contextlib import suppress
from typing import Any

from pydantic_ai import Agent, BinaryContent, ModelResponse, TextPart, Tool, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from consigne import App, Context, Effect, Outcome, ai

app = App()

MIB = 1 << 20
_PATIENCE_SECONDS = 10
_runs = Counter()
_async_barriers, _thread_barriers = {}, {}


@app.tool(effect=Effect.READ)
async def produce(size: int) -> str:
    return "x" * size


@app.tool(effect=Effect.READ)
async def consume(text: str) -> None:
    pass


@app.tool(effect=Effect.READ)
async def meet(count: int) -> bool:
    """Whether that many calls were running at once."""
    barrier = _async_barriers.setdefault(count, asyncio.Barrier(count))
    meeting, waiting = asyncio.create_task(barrier.wait()), None
    while not meeting.done() and waiting != barrier.n_waiting:  # On a busy machine, the calls arrive slowly.
        waiting = barrier.n_waiting
        await asyncio.wait([meeting], timeout=_PATIENCE_SECONDS)
    if not meeting.done():
        await barrier.abort()
    with suppress(asyncio.BrokenBarrierError):
        await meeting
        return True
    return False


@app.tool(effect=Effect.READ)
def meet_in_thread(count: int) -> bool:
    with suppress(threading.BrokenBarrierError):
        _thread_barriers.setdefault(count, threading.Barrier(count)).wait(_PATIENCE_SECONDS)
        return True
    return False


@app.agent()
async def echo(ctx: Context) -> str:
    return "Done"


for _length in 64, 65:  # On either side of the limit on an MCP tool's name.
    app.agent(name="n" * _length)(echo)


@app.agent(input_type=list[Any])
async def typed(ctx: Context) -> str:
    return "Done"


@app.agent()
async def sayer(ctx: Context) -> str:
    return "é" * int(ctx.request)


@app.agent()
async def failer(ctx: Context) -> str:
    raise ValueError("x" * int(ctx.request))


@app.transport(name="bin")
async def discard(file, to) -> str:
    return "Discarded"


@app.agent()
async def results(ctx: Context) -> str:
    count, size = map(int, ctx.request.split())
    for _ in range(count):
        await ctx.call(produce, size)
    return "Done"


@app.agent()
async def arguments(ctx: Context) -> str:
    await ctx.call(consume, "x" * int(ctx.request))
    return "Done"


@app.agent()
async def writer(ctx: Context) -> str:
    async def content():
        for start in range(0, size := int(ctx.request), MIB):
            yield bytes(min(MIB, size - start))

    await ctx.write_file("zeros", content())
    return "Done"


@app.agent()
async def wide(ctx: Context) -> str:
    for child in [await ctx.delegate(echo, "Go") for _ in range(int(ctx.request))]:
        await child.outcome()
    return "Done"


@app.agent()
async def deep(ctx: Context) -> str:
    if levels := int(ctx.request):
        await (await ctx.delegate("deep", str(levels - 1))).outcome()
    return "Done"


@app.agent()
async def meeter(ctx: Context) -> Outcome:
    return Outcome.synthesis("Done", data=await ctx.call(meet, int(ctx.request)))


@app.agent()
async def threads(ctx: Context) -> Outcome:
    own, in_all = map(int, ctx.request.split())
    met = await asyncio.gather(*(ctx.call(meet_in_thread, in_all) for _ in range(own)))
    return Outcome.synthesis("Done", data=all(met))


@app.agent()
async def waiter(ctx: Context) -> Outcome:
    """Its data says whether it was resumed in memory, without a replay."""
    _runs[ctx.request] += 1
    await ctx.wait_for_signal("go")
    return Outcome.synthesis("Done", data=_runs[ctx.request] == 1)


# Agents whose scripted models report what they were shown


def _register(name, reply, **options):
    """`reply` gets the parts of all the messages so far and the tools' names, and gives the response's one part."""

    async def respond(messages, info):
        parts = [part for message in messages for part in message.parts]
        return ModelResponse([reply(parts, [tool.name for tool in info.function_tools])])

    ai.register(app, Agent(FunctionModel(respond), name=name, **options), stream=False)


def _results(parts):
    return [part.content for part in parts if part.part_kind in ("tool-return", "retry-prompt")]


def _view(parts, tools):
    if not (results := _results(parts)):
        return ToolCallPart("read_file", {"name": "scan.png"})
    shown = results[0]
    return TextPart(f"{len(shown.data)} bytes" if isinstance(shown, BinaryContent) else str(shown))


def _recall(parts, tools):
    if not (results := _results(parts)):
        return ToolCallPart("fill", {"size": int(parts[-1].content)})
    return TextPart(str(results[0].count("#")))


async def fill(size: int) -> str:
    return "#" * size


_register("viewer", _view, toolsets=[ai.task_tools("read_file")])
_register("lister", lambda parts, tools: TextPart(" ".join(tools)), tools=[Tool(fill, name="t" * n) for n in (64, 65)])
_register("recaller", _recall, tools=[fill])
