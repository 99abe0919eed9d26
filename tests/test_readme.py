"""The README's commands run as they are written, and the docs agree with the code."""

import json
import os
import re
import runpy
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from consigne import Settings
from tests.support.pages import blocks
from tests.support.processes import ROOT, environment

README = (ROOT / "README.md").read_text()
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def block(holding):
    (found,) = [code for code in re.findall(r"```\w+\n(.*?)```", README, re.DOTALL) if holding in code]
    return found


def shell(command, server, replies=""):
    command = command.replace(".venv/bin/", f"{Path(sys.executable).parent}/").replace(":8000", f":{server.port}")
    options = {"cwd": server.folder, "env": environment(), "input": replies, "timeout": 60}
    return subprocess.run(command, shell=True, check=True, text=True, stdout=subprocess.PIPE, **options).stdout


def test_the_first_task_runs_from_the_terminal_and_through_the_api(serve):
    server = serve(token=None)
    for name in ("README.md", "schema.graphql"):
        os.symlink(ROOT / name, server.folder / name)
    shell(block("run bundle"), server)
    assert zipfile.ZipFile(server.folder / "bundle.zip").read("README.md").decode() == README
    assert json.loads(shell(block("curl"), server))["data"]["taskCreate"]["userErrors"] == []


def test_the_first_agent_orders_from_the_supplier_that_a_person_picks(serve):
    (serve.folder / "shop.py").write_text(block("async def buyer"))
    start, run = block("run buyer").splitlines()
    assert "Ordered from south" in shell(run, serve(start.removeprefix("./serve "), token=None), "south\n")


def test_the_quickstart_pays_once_though_the_reply_is_lost(serve):
    (code,), (start, run) = blocks("quickstart.md", "python"), blocks("quickstart.md", "sh")
    (serve.folder / "billing.py").write_text(code)
    assert "Receipt 1" in shell(run, serve(start.removeprefix("./serve ").strip(), token=None), "yes\nyes\nReceipt 1\n")
    assert (serve.folder / "bank.txt").read_text() == "Paid INV-7\n"


def test_the_page_of_settings_is_generated_from_the_code():
    generator = runpy.run_path(ROOT / "scripts/settings_page.py")
    page = generator["PAGE"].read_text()
    assert page == generator["current_text"](), "Run: python scripts/settings_page.py"
    assert set(re.findall(r"^\| `CONSIGNE_(\w+)`", page, re.MULTILINE)) == set(map(str.upper, Settings.model_fields))


def test_the_index_lists_every_page():
    index = (ROOT / "docs/README.md").read_text()
    assert [page.name for page in PAGES if page.name != "README.md" and f"]({page.name})" not in index] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "code", page.read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings], (path, anchor)
