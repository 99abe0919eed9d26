from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from consigne import App, Contract, Destination, Effect, Outcome, Rejected
from consigne.testing import TestEngine


async def test_attempts_calls_and_sends_are_spans_and_a_replay_adds_none(monkeypatch):
    provider, exporter, app = TracerProvider(), InMemorySpanExporter(), App()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", provider)  # The public way works once in a process.

    @app.tool()
    def fetch() -> None:
        provider.get_tracer("mine").start_span("own").end()

    @app.tool(effect=Effect.READ)
    async def refuse() -> None:
        raise Rejected("No.")

    @app.transport()
    async def post(file, to): ...

    @app.agent()
    async def traced(ctx):
        await ctx.call(fetch)
        await ctx.sleep(10)
        await ctx.call(fetch)
        await ctx.sleep(10)
        try:
            await ctx.call(refuse)
        except Rejected:
            return Outcome.deliverable("Done", files=[await ctx.write_file("a.txt", "a")])

    async with TestEngine(app) as engine:
        task = await engine.submit("traced", contract=Contract(deliver_to=(Destination("post"),)))
        await engine.advance(10)  # The run goes on from memory.
        await engine.restart()
        await engine.advance(10)  # The run is replayed.

    spans = exporter.get_finished_spans()
    names = ["own", "call fetch", "attempt traced"] * 2 + ["call refuse", "attempt traced", "send post"]
    assert [span.name for span in spans] == names
    for child in (0, 1, 3, 4, 6):
        assert spans[child].parent.span_id == spans[child + 1].context.span_id
    assert [span.parent for span in spans if span.name == "attempt traced"] == [None] * 3
    assert {span.attributes["consigne.task.id"] for span in spans if span.name != "own"} == {task.id}
    assert [span.name for span in spans if not span.status.is_ok] == ["call refuse"]
