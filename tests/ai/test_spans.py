"""Pydantic AI's own OpenTelemetry spans, for a task that is suspended and replayed."""

from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from pydantic_ai import Agent, InstrumentationSettings
from pydantic_ai.capabilities import Instrumentation

from consigne.ai import Handling, task_tools
from consigne.testing import TestEngine
from tests.ai.scripted import Script, app_of


async def test_replays_add_no_usage_and_a_suspension_is_no_error():
    def pay() -> str:
        return "Paid"

    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    traced = Instrumentation(InstrumentationSettings(tracer_provider=provider))
    model = Script(("list_files", {}), ("ask_person", {"question": "Pay?"}), ("pay", {}), "Done")
    agent = Agent(model, tools=[pay], toolsets=[task_tools()], capabilities=[traced])
    async with TestEngine(app_of(agent, effects={"pay": Handling(approval=True)})) as engine:
        task = await engine.submit("llm")
        for _ in range(2):
            await engine.restart()
            await engine.reply((await engine.waits(task.id))[0], True)
        assert (await engine.outcome(task.id)).summary == "Done"
    spans = exporter.get_finished_spans()

    def total(attribute):
        return sum(span.attributes.get(attribute, 0) for span in spans)

    assert (total("gen_ai.usage.input_tokens"), total("gen_ai.aggregated_usage.input_tokens")) == (400, 400)
    assert [span.name for span in spans if not span.status.is_ok] == []
    tools = [(span.attributes.get("gen_ai.tool.name"), "consigne.suspended" in span.attributes) for span in spans]
    assert [each for each in tools if each[0]] == [
        ("list_files", False),
        ("ask_person", True),
        ("ask_person", False),
        ("pay", False),
    ]
