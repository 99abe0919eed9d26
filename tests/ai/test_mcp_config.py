"""MCP configuration files as editors write them."""

import json
import sys

import pytest
from pydantic_ai import Agent

from consigne.ai.pydantic_ai import mcp_config
from consigne.testing import TestEngine
from tests.ai.scripted import Script, app_of
from tests.ai.test_mcp import SERVER

VS_CODE = """// Servers for this project
{
	"inputs": [{"type": "promptString", "id": "key", "password": true}],
	"servers": {
		"shop": {
			"type": "stdio",
			"command": "${env:SHOP_PYTHON}",
			/* The ledger is the second argument. */
			"args": ["${env:SHOP_SERVER}", "${workspaceFolder}${/}${workspaceFolderBasename}.txt",],
			"envFile": "${workspaceFolder}/.env",
			"env": {"REGION": "${REGION_OF_SHOP:-north}", "RETRIES": 3, "DEBUG": null},
		},
		"wiki": {"type": "http", "url": "http://127.0.0.1:1//a/*b*/mcp", "headers": {"X-Home": "${userHome}"}},
		"off": {"command": "${env:NEVER_SET}", "env": {"KEY": "${input:key}"}, "envFile": "gone", "disabled": true},
	},
}
"""


def write(folder, name, text):
    (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8-sig", newline="\r\n")
    return path


def transports(servers):
    return {toolset.wrapped.id: toolset.wrapped.client.transport for toolset in servers.toolsets}


async def test_a_file_of_vs_code_starts_a_real_server_in_its_workspace(tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_PYTHON", sys.executable)
    monkeypatch.setenv("SHOP_SERVER", SERVER)
    monkeypatch.setenv("HOME", str(tmp_path))
    workspace = tmp_path / "my project"
    write(workspace, ".env", "TOKEN='a b'\nREGION=south\nDEBUG=1\n")
    servers = mcp_config.load(write(workspace, ".vscode/mcp.json", VS_CODE))
    shop, wiki = transports(servers).values()
    assert (shop.env, shop.cwd) == ({"TOKEN": "a b", "REGION": "north", "RETRIES": "3"}, str(workspace))
    assert (wiki.url, wiki.headers) == ("http://127.0.0.1:1//a/*b*/mcp", {"X-Home": str(tmp_path)})

    model = Script(("shop_price", {"item": "tea"}), "Done")
    try:
        async with TestEngine(app_of(Agent(model, toolsets=servers.toolsets[:1]))) as engine:
            await engine.submit("llm")
    finally:
        await shop.close()
    assert (workspace / "my project.txt").read_text() == "price tea\n"


@pytest.mark.parametrize(("file", "workspace"), [("a/.cursor/mcp.json", "a"), (".cursor/mcp.json", "b"), ("c/x", "b")])
def test_the_workspace_is_the_project_whose_editor_folder_holds_the_file(tmp_path, monkeypatch, file, workspace):
    (tmp_path / "b").mkdir()
    monkeypatch.chdir(tmp_path / "b")
    monkeypatch.setenv("HOME", str(tmp_path))
    config = {"mcpServers": {"files": {"command": "~/serve", "args": ["${workspaceFolder}"]}}}
    (files,) = transports(mcp_config.load(write(tmp_path, file, json.dumps(config)))).values()
    assert (files.command, files.args) == (str(tmp_path / "serve"), [str(tmp_path / workspace)])


@pytest.mark.parametrize(
    ("server", "cause"),
    [
        ({"command": "${env:NEVER_SET}"}, "'a' needs the environment variable NEVER_SET"),
        ({"command": "x", "env": {"KEY": "${input:key}"}}, r"'a' uses \$\{input:key\}, which only the editor"),
        ({"command": "x", "envFile": "gone.env"}, "'a' has an envFile .*gone.env cannot be read"),
    ],
)
def test_what_cannot_be_filled_in_is_named(tmp_path, server, cause):
    with pytest.raises(ValueError, match=cause):
        mcp_config.load(write(tmp_path, "mcp.json", json.dumps({"servers": {"a": server}})))
