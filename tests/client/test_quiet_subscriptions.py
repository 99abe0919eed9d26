"""Subscriptions that have nothing to send outlast any number of outages, in both clients."""

import asyncio
import subprocess

import pytest

from consigne import Client
from tests.browser import agents
from tests.browser.tools import MODULES, run_npm_tool
from tests.client.conftest import serving
from tests.support.client import until
from tests.support.processes import ROOT, TOKEN


async def test_each_outage_of_a_quiet_subscription_gets_its_own_time(url, client, monkeypatch):
    monkeypatch.setattr("consigne.client.connection._WORKING_SECONDS", 0)
    document = 'subscription ($after: String) { conversationChanged(id: "chat", after: $after) { cursor turnId } }'
    outages, variables = [], {}
    async with Client(url, TOKEN, retry_for=0.01, on_outage=outages.append) as reader:
        updates = reader.subscribe(document, variables)
        variables["after"] = (await anext(updates))["conversationChanged"]["cursor"]
        next_update = asyncio.ensure_future(anext(updates))

        def subscribed():
            return [socket for socket in reader._connection._sockets if socket.is_open and socket.subscriptions]

        for _ in range(3):
            await until(lambda: next_update.done() or subscribed())
            await asyncio.gather(*(socket.close() for socket in subscribed()))
        await client.send_message("chat", "echo", "Hello")

        assert (await next_update)["conversationChanged"]["cursor"] != variables["after"]
        await updates.aclose()
    assert len(outages) == 3


@pytest.mark.skipif(not MODULES.is_dir(), reason="The npm packages are missing: run `npm ci`.")
@pytest.mark.xdist_group("browser")  # Those tests generate the same files.
async def test_the_typescript_client_renews_its_token_and_drops_the_text_of_a_failed_try(tmp_path):
    subprocess.run([MODULES / ".bin/graphql-codegen", "--silent"], cwd=ROOT / "clients/typescript", check=True)
    script = tmp_path / "following.cjs"
    run_npm_tool("esbuild", "tests/client/following.mjs", "--bundle", "--platform=node", f"--outfile={script}")
    async with serving(str(tmp_path / "consigne.db"), agents.app) as url:
        command = ["node", script, url, TOKEN]
        done = await asyncio.to_thread(subprocess.run, command, capture_output=True, text=True, timeout=60)
    assert done.stdout == "Passed\n", done.stderr
