"""Values of many annotated types arrive equal and of the same types, by every route, live and replayed."""

import json
import os

import pytest
from hypothesis import HealthCheck, Phase, given, seed, settings

from consigne import Effect, EffectUnknown, Rejected, Verification
from consigne.engine import encoding
from consigne.engine.input import schemas
from tests.engine.watching import respond, summary
from tests.values.samples import TYPES, portrait

EXAMPLES = int(os.environ.get("VALUE_EXAMPLES", 12))


def examples_of(strategy, count):
    found = []

    @seed(12)
    @settings(
        max_examples=count,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(strategy)
    def collect(value):
        found.append(value)

    collect()
    return found


@pytest.fixture(scope="module")
def examples():
    return [(annotation, examples_of(strategy, EXAMPLES)) for annotation, strategy in TYPES]


@pytest.mark.parametrize("position", range(len(TYPES)), ids=[str(annotation)[-40:] for annotation, _ in TYPES])
def test_a_codec_gives_back_what_it_was_given_and_leaves_it_untouched(examples, position):
    annotation, values = examples[position]
    for value in values:
        before = portrait(value)
        for encoded in (encoding.codec(annotation).encode(value), encoding.dumps_typed(value)):
            assert portrait(encoding.Codec(annotation).decode(encoded)) == before == portrait(value), encoded
            json.loads(encoding.shown(encoded))
        assert schemas.misfit(encoding.codec(annotation).schema, encoded) is None, encoded


async def test_values_arrive_unchanged_by_every_route_live_and_replayed(app, start, examples):
    """Each task carries a tuple with one value of every type."""
    everything = tuple[*(annotation for annotation, _ in examples)]
    arrivals = []

    @app.tool()
    async def echo(value: everything) -> everything:
        arrivals.append(("argument", value))
        return value

    async def look(value):
        arrivals.append(("probe's argument", value))
        return Verification(True, value)

    async def lose(value: everything) -> everything:
        raise ConnectionError

    probed, unprobed = app.tool("probed", probe=look)(lose), app.tool("unprobed")(lose)

    @app.tool(effect=Effect.IDEMPOTENT)
    async def flaky(value: everything) -> None:
        arrivals.append(("retried argument", value))
        if [route for route, _ in arrivals].count("retried argument") == 1:
            raise Rejected("Busy.", retry_after=60)

    @app.agent(input_type=everything)
    async def child(ctx):
        arrivals.append(("child's input", ctx.input))
        return "done"

    @app.agent(input_type=everything)
    async def carrier(ctx):
        arrivals.append(("input", ctx.input))
        arrivals.append(("result", await ctx.call(echo, ctx.input)))
        await ctx.call(flaky, ctx.input)
        await (await ctx.delegate(child, "carry", input=ctx.input)).outcome()
        for tool in (probed, unprobed):
            try:
                await ctx.call(tool, ctx.input)
            except EffectUnknown as error:
                arrivals.append((f"{tool.name} verdict", (await ctx.verify(error)).result))
        arrivals.append(("answer", await ctx.ask("Which?", answer_type=everything)))
        arrivals.append(("signal", await ctx.wait_for_signal("go", payload_type=everything)))
        await ctx.sleep(60)
        return "done"

    engine = await start(max_suspended_runs=0)
    for number in range(1, EXAMPLES, 4):
        arrivals.clear()
        sent = tuple(values[number % len(values)] for _, values in examples)
        task = await engine.submit("carrier", input=sent)
        await engine.advance(61)
        await respond(engine, task, "VERIFICATION", Verification(True, sent))
        await respond(engine, task, "QUESTION", sent)
        await respond(engine, task, "SIGNAL", sent)
        await engine.advance(61)

        assert await summary(engine, task) == "done"
        routes = [route for route, _ in arrivals]
        assert len(set(routes)) == 10
        for replayed in ("input", "result", "probed verdict", "unprobed verdict", "answer", "signal"):
            assert routes.count(replayed) > 1
        for route, value in arrivals:
            assert portrait(value) == portrait(sent), route
