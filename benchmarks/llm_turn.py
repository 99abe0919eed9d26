"""The processor time of an LLM agent's turn, with Consigne and without: `python -m benchmarks.llm_turn [--quick]`.

The model is scripted and answers at once. Each turn gives 1 kB of text, and calls an EXTERNAL tool that returns 2 kB.
Everything runs in this process, on SQLite. The two agents take turns, and each figure is the least of its rounds.
It takes a minute or two.
"""

import argparse
import asyncio
import gc
import json
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import uvloop

import consigne.ai
from benchmarks.llm_frameworks import WORDS, Run, act, langgraph, openai_agents, plain_openai
from benchmarks.tables import figure, show
from consigne import App
from consigne.cli import COLLECTOR_THRESHOLDS


@dataclass(frozen=True)
class Workload:
    name: str
    turns: int
    runs: int
    at_once: int
    chunks: int = 0
    """The text is streamed in this many pieces."""
    rounds: int = 3

    def shortened(self) -> "Workload":
        return replace(self, runs=self.runs // 8) if self.runs > 1 else replace(self, name="40 turns", turns=40)


WARM_UP = Workload("Not shown: it builds the schemas that frameworks leave to their first use", 2, 1, 1, rounds=1)
WORKLOADS = [
    Workload("10 turns, 32 at once", turns=10, runs=64, at_once=32),
    Workload("10 turns, each streamed in 100 chunks", turns=10, runs=8, at_once=8, chunks=100),
    Workload("300 turns", turns=300, runs=1, at_once=1, rounds=1),
]


def pydantic_ai(app: App, workload: Workload) -> Run:
    from pydantic_ai import Agent, UsageLimits
    from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import DeltaToolCall, FunctionModel
    from pydantic_ai.usage import RequestUsage

    def is_last(messages: list[Any]) -> bool:
        return len(messages) >= 2 * workload.turns - 1

    async def answer(messages: list[Any], _: Any) -> ModelResponse:
        calls = [] if is_last(messages) else [ToolCallPart("act", {"turn": len(messages)})]
        usage = RequestUsage(input_tokens=500, output_tokens=WORDS)
        return ModelResponse([TextPart("word " * WORDS), *calls], usage=usage)

    async def stream(messages: list[Any], _: Any) -> Any:
        for _ in range(workload.chunks):
            yield "word " * (WORDS // workload.chunks)
            await asyncio.sleep(0)
        if not is_last(messages):
            yield {1: DeltaToolCall("act", json.dumps({"turn": len(messages)}))}

    async def drain(_: Any, events: Any) -> None:
        async for _ in events:
            pass

    agent = Agent(FunctionModel(answer, stream_function=stream), tools=[act])
    consigne.ai.register(app, agent, name="clerk", stream=bool(workload.chunks))

    async def bare() -> str:
        handler = drain if workload.chunks else None
        return (
            await agent.run("go", usage_limits=UsageLimits(request_limit=None), event_stream_handler=handler)
        ).output

    return bare


FRAMEWORKS: dict[str, Callable[[App, Workload], Run]] = {
    "pydantic-ai": pydantic_ai,
    "langgraph": langgraph,
    "openai-agents": openai_agents,
    "openai": plain_openai,
}
"""Each function adds the agent `clerk` to the app, and returns a function that runs that agent without Consigne."""


async def milliseconds_per_turn(run: Run, workload: Workload) -> float:
    left = iter(range(workload.runs))

    async def client() -> None:
        for _ in left:
            assert (await run()).startswith("word")

    started = time.process_time()
    await asyncio.gather(*(client() for _ in range(workload.at_once)))
    return (time.process_time() - started) * 1000 / (workload.runs * workload.turns)


async def compare(framework: str, workload: Workload) -> list[str]:
    app = App()
    bare = FRAMEWORKS[framework](app, workload)
    with tempfile.TemporaryDirectory() as folder:
        async with app.start(db=f"sqlite:///{folder}/consigne.db") as engine:

            async def durable() -> str:
                return (await engine.run("clerk", "go")).outcome.summary

            times = [
                [await milliseconds_per_turn(run, workload) for run in (bare, durable)] for _ in range(workload.rounds)
            ]
    without, with_consigne = map(min, zip(*times, strict=True))
    return [framework, workload.name, figure(without), figure(with_consigne), f"{with_consigne / without:.2f}×"]


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--framework", choices=FRAMEWORKS, action="append", help="Default: all of them.")
    parser.add_argument("--quick", action="store_true", help="An eighth of the work, to try the benchmark itself.")
    args = parser.parse_args()
    workloads = [each.shortened() for each in WORKLOADS] if args.quick else WORKLOADS
    gc.set_threshold(*COLLECTOR_THRESHOLDS)  # As under `consigne serve`, and for the bare agent too.
    rows = []
    for name in args.framework or FRAMEWORKS:
        await compare(name, WARM_UP)
        gc.freeze()
        rows += [await compare(name, each) for each in workloads]
    show(["Framework", "Run", "Bare, ms a turn", "With Consigne", "Ratio"], rows)


if __name__ == "__main__":
    uvloop.run(main())
