import pytest
from pydantic_ai import Agent, BinaryContent, ToolOutput

from consigne import Contract, NewFile, Outcome
from consigne.ai import finish, task_tools
from consigne.ai.pydantic_ai.task_tools import PAGE_CHARACTERS
from consigne.testing import TestEngine
from tests.ai.scripted import Script, app_of, results


def working_app(model):
    tools = task_tools(delegates={"counter": "Counts bytes."})
    app = app_of(Agent(model, toolsets=[tools], output_type=[str, ToolOutput(finish, name="finish")], retries=3))

    @app.agent()
    async def counter(ctx):
        return Outcome.synthesis("Counted", data=len(await ctx.inputs[0].read()))

    return app


async def test_a_model_plans_reads_delegates_writes_and_finishes(db_url):
    async def tick(messages):
        return "mark_step", {"key": results(messages)[0][0]["key"], "state": "DONE"}

    model = Script(
        ("set_plan", {"titles": ["Read", "Report"]}),
        ("read_file", {"name": "notes.txt"}),
        ("delegate", {"agent": "counter", "request": "Count", "contribution": "A size", "files": ["notes.txt"]}),
        tick,
        ("write_file", {"name": "report.md", "text": "Größe: 9", "derived_from": ["notes.txt"]}),
        [("ask_person", {"question": "Send?", "choices": ["yes", "no"]}), ("read_plan", {}), ("list_files", {})],
        ("finish", {"kind": "deliverable", "summary": "Here", "files": ["report.md"], "follow_ups": ["Recount"]}),
    )
    async with TestEngine(working_app(model), db_url) as engine:
        task = await engine.submit("llm", files=[NewFile("notes.txt", "\ufeffcafé\n")])
        await engine.restart()
        await engine.reply((await engine.waits(task.id))[0], "yes")
        outcome = await engine.outcome(task.id)
        assert await engine.read_file(outcome.files[0].id) == "Größe: 9".encode()
        assert len(await engine.children(task.id)) == 1
    assert (outcome.kind, outcome.summary, outcome.follow_ups[0].request) == ("DELIVERABLE", "Here", "Recount")
    _, text, counted, _, _, answer, plan, files = model.results
    assert (text, counted["data"], answer) == ("café\n", 9, "yes")
    assert [(step["title"], step["state"]) for step in plan] == [("Read", "DONE"), ("Report", "PENDING")]
    assert [file["name"] for file in files] == ["notes.txt", "report.md"]
    assert len(model.requests) == 7


async def test_the_models_mistakes_come_back_to_it_and_fail_no_task():
    model = Script(
        ("read_file", {"name": "missing.txt"}),
        ("delegate", {"agent": "nobody", "request": "Do", "contribution": "It"}),
        ("delegate", {"agent": "counter", "request": "No file", "contribution": "A crash"}),
        ("mark_step", {"key": "none", "state": "DONE"}),
        ("write_file", {"name": "", "text": "x"}),
        ("ask_person", {"question": ""}),
        ("verify_call", {"call_id": "17"}),
        ("finish", {"kind": "deliverable", "summary": "Nothing"}),
        ("finish", {"kind": "synthesis", "summary": "Wrong", "files": ["missing.txt"]}),
        ("finish", {"kind": "impossibility", "summary": "It cannot be done."}),
    )
    async with TestEngine(working_app(model)) as engine:
        outcome = await engine.outcome((await engine.submit("llm")).id)
    assert (outcome.kind, len(model.results)) == ("IMPOSSIBILITY", 9)
    assert "no file 'missing.txt'" in model.results[0]
    assert "Choose from: counter" in model.results[1]


async def test_a_refused_plan_tells_the_model_the_note():
    model = Script(("set_plan", {"titles": ["Guess"]}), "Done")
    async with TestEngine(working_app(model)) as engine:
        task = await engine.submit("llm", contract=Contract(approvals=("PLAN",)))
        await engine.reply((await engine.waits(task.id))[0], False, note="Measure it")
    assert "Measure it" in model.results[0]


async def test_long_text_comes_in_pages_and_a_picture_as_itself():
    reads = [{"name": "long.txt"}, {"name": "long.txt", "start": PAGE_CHARACTERS}, {"name": "dot.png"}]
    model = Script([("read_file", arguments) for arguments in reads], "Done")
    files = [NewFile("long.txt", "é" * PAGE_CHARACTERS + "end"), NewFile("dot.png", b"\x89PNG", "image/png")]
    async with TestEngine(working_app(model)) as engine:
        await engine.submit("llm", files=files)
    first, second, picture = model.results
    assert first.endswith(f"é\n[More follows: read again with start={PAGE_CHARACTERS}]")
    assert (second, type(picture), picture.data) == ("end", BinaryContent, b"\x89PNG")


def test_tools_can_be_chosen_by_name():
    assert list(task_tools("ask_person").tools) == ["ask_person"]
    with pytest.raises(ValueError, match="No task tool is named ask"):
        task_tools("ask")
