"""`consigne serve --model`, as a user runs it."""

import json
import subprocess
import sys
import threading

import pytest

from consigne import App
from consigne.ai.pydantic_ai import assistant
from tests.ai.provider import CUT, USAGE, says
from tests.ai.test_mcp import SERVER

CHUNKS = """subscription($id: ID!, $after: String) {
    taskEvents(taskId: $id, after: $after) { events { ... on OutputChunk { outputId run text } } } }"""


@pytest.fixture(scope="module")
def server(module_serve, provider):
    shop = {"command": sys.executable, "args": [SERVER, "${LEDGER}"], "trustHints": True}
    config = {"mcpServers": {"my shop": shop, "off": {"command": "no-such-program", "disabled": True}}}
    (module_serve.folder / "mcp.json").write_text(json.dumps(config, indent=2), "utf-8-sig", newline="\r\n")
    args = ["--model", "openai-chat:local", "--mcp-config", "mcp.json"]
    env = {**provider.env, "LEDGER": str(module_serve.folder / "ledger")}
    return module_serve(args=args, env=env, model_price="1, 2")


async def shown(api, task_id, page=None):
    """The texts that a client shows once the task is over, going on from a page's snapshot."""
    outputs = {output["id"]: (output["run"], output["text"]) for output in (page["outputs"] if page else ())}
    async with api.subscribe(CHUNKS, id=task_id, after=page and page["cursor"]) as batches:
        async for batch in batches:
            for chunk in filter(None, batch["taskEvents"]["events"]):
                run, text = outputs.get(chunk["outputId"], (None, ""))
                outputs[chunk["outputId"]] = chunk["run"], (text if run == chunk["run"] else "") + chunk["text"]
    return [text for _, text in outputs.values()]


async def test_the_assistant_uses_mcp_tools_and_task_tools_within_a_cost_limit(api, provider):
    provider.script(
        says("Looking. ", ("my_shop_price", {"item": "tea"}), ("ask_person", {"question": "How many?"})),
        says(("my_shop_order", {"item": "tea", "quantity": 2}), ("write_file", {"name": "order.txt", "text": "2 tea"})),
        says(("finish", {"kind": "deliverable", "summary": "Ordered", "files": ["order.txt"]})),
    )
    task_id = await api.create("assistant", "Order tea", limits={"cost": "1"})
    await api.answer((await api.wait(task_id, "QUESTION"))["id"], "Two")
    task = await api.finished(
        task_id,
        "outcome { summary files { url } } calls { nodes { tool effect result } } budget { recorded { tokens cost } }",
    )
    assert (task["failure"], task["outcome"]["summary"]) == (None, "Ordered")
    assert await api.download(task["outcome"]["files"][0]["url"]) == b"2 tea"
    assert [call for call in task["calls"]["nodes"] if call["tool"].startswith("my_shop")] == [
        {"tool": "my_shop_price", "effect": "READ", "result": 42},
        {"tool": "my_shop_order", "effect": "EXTERNAL", "result": "2 tea ordered"},
    ]
    recorded = task["budget"]["recorded"]
    assert (recorded["tokens"], float(recorded["cost"])) == (3 * USAGE["total_tokens"], 0.00042)
    assert provider.requests[0]["messages"][-1] == {"role": "user", "content": "Order tea"}


async def test_after_a_cut_stream_a_client_shows_one_answer(api, provider):
    provider.script(says("The first ", "try", CUT), says("The second ", "try."))
    task_id = await api.create("assistant")
    assert await shown(api, task_id) == ["The second try."]
    assert (await api.task(task_id, "outputs { text done }"))["outputs"] == [{"text": "The second try.", "done": True}]


async def test_a_page_reopened_in_mid_stream_shows_the_answer_whole(api, provider):
    provider.script(says("One, ", "two, ", resume := threading.Event(), "three."))
    task_id = await api.create("assistant")
    page = await api.until(task_id, "cursor outputs { id run text }", lambda task: "two" in str(task["outputs"]))
    resume.set()
    assert page["outputs"][0]["text"] == "One, two, "
    assert await shown(api, task_id, page) == ["One, two, three."]


@pytest.mark.parametrize(
    ("model", "config", "price", "message"),
    [
        ("openai:gpt-6.1-sol", None, "", "Set the `OPENAI_API_KEY` environment variable"),
        ("groq:llama", None, "", r"pip install .pydantic-ai-slim\[groq\]"),
        ("no-such-model", None, "", "PROVIDER:NAME"),
        ("test", None, "cheap", "CONSIGNE_MODEL_PRICE is two amounts"),
        ("test", None, "1,-2", "CONSIGNE_MODEL_PRICE is two amounts"),
        ("test", '{"mcpServers": {', "", "line 1 .* column"),
        ("test", "{}", "", "mcpServers: Field required"),
        ("test", '{"mcpServers": {"a": {}}}', "", "'a' needs a command or a url"),
        ("test", '{"mcpServers": {"a": {"command": "${UNSET_NAME}"}}}', "", "UNSET_NAME"),
        ("test", '{"mcpServers": {"a": {"command": "x", "effects": {"b": "SAFE"}}}}', "", "a.effects.b"),
    ],
)
def test_a_bad_setup_says_what_to_change(monkeypatch, tmp_path, model, config, price, message):
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("CONSIGNE_MODEL_PRICE", price)
    (path := tmp_path / "mcp.json").write_text(config or "")
    with pytest.raises((ValueError, ImportError), match=message):
        assistant.add(App(), model, config and path)


def test_without_the_extra_the_import_says_what_to_install():
    code = "import sys; sys.modules['pydantic_ai'] = None; import consigne.ai; consigne.ai.task_tools"
    assert 'pip install ".[ai]"' in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
