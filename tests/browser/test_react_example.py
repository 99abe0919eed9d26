"""The packed npm package, installed in examples/react and used by a REQUESTER."""

import asyncio
import re
import shutil
import subprocess
import sys

import pytest
from playwright.async_api import expect

from consigne import Client
from tests.browser.conftest import fixture
from tests.browser.tools import IN_BROWSER, MODULES, button, run_npm_tool, section
from tests.support.client import until
from tests.support.pages import blocks
from tests.support.ports import free_port
from tests.support.processes import ROOT, TOKEN, Server, environment

pytestmark = IN_BROWSER
EXAMPLE = ROOT / "examples/react"
CHATS = "useConversation", "useChat"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The example's folder. Its other dependencies are the repository's, so that nothing is downloaded."""
    parent = tmp_path_factory.mktemp("react")
    (parent / "node_modules").symlink_to(MODULES)
    folder = shutil.copytree(
        EXAMPLE, parent / "app", ignore=shutil.ignore_patterns("node_modules", "dist", "package*", "*.tgz")
    )
    (folder / "package.json").write_text('{"type": "module"}')

    def npm(*arguments):
        subprocess.run(["npm", *arguments, "--offline", "--loglevel=error"], cwd=folder, check=True)

    npm("pack", ROOT / "clients/typescript")
    dependencies = MODULES / "graphql-ws", MODULES / "@graphql-typed-document-node/core"
    npm("install", "--ignore-scripts", "--legacy-peer-deps", "--no-audit", *folder.glob("*.tgz"), *dependencies)
    for name, code in re.findall(r"// (\w+\.ts)\n(.*?)\0", "\0".join([*blocks("react.md", "ts"), ""]), re.DOTALL):
        (folder / name).exists() or (folder / name).write_text(code)
    run_npm_tool("tsc", "-p", folder)
    run_npm_tool("esbuild", folder / "main.tsx", "--bundle", "--format=esm", f"--outdir={folder}/dist")
    return folder


@pytest.fixture(scope="module")
def server(built):
    port = free_port()
    command = [sys.executable, "-m", "uvicorn", "tests.client.site:site", "--port", port, "--no-access-log"]
    server = Server(command, built, environment(port=port, token=TOKEN, lease_seconds=1.5), built / "server.log")
    server.ready = "Uvicorn running"
    yield server.start()
    server.kill()


@fixture
async def tokens(server, page, request):
    """Opens the example as a new customer. Gives the tokens that its back end has minted, each for three seconds."""
    minted = []
    async with Client(f"{server.url}/agents", server.token) as admin:

        async def mint(route):
            minted.append(await admin.create_token(request.node.name, "REQUESTER", expires_in_seconds=3))
            await route.fulfill(body=minted[-1].token)

        await page.route("**/token", mint)
        await page.goto(server.url)
        yield minted
        await page.goto("about:blank")
        await page.unroute_all(behavior="ignoreErrors")


async def send(panel, text):
    await panel.get_by_label("Message").fill(text)
    await button(panel, "Send").click()


async def test_every_word_is_shown_once_through_a_reload_an_expired_token_and_a_killed_server(tokens, server, page):
    script, words = server.folder / "speech.txt", []

    async def dictate(*more):
        words.extend(more)
        (draft := script.with_suffix(".new")).write_text(" ".join(words))
        draft.replace(script)
        for name in (*CHATS, "useTask"):
            await expect(section(page, name).locator(".answer")).to_have_text([" ".join(words)])

    script.touch()
    for name in CHATS:
        await send(section(page, name), "speech.txt")
    await dictate("before", "the", "reload")

    await page.reload()
    await dictate("with", "an", "old", "token")

    before = len(tokens)
    await until(lambda: len(tokens) > before)
    await dictate("with", "a", "new", "one")

    server.kill()
    await expect(section(page, "useConversation").get_by_role("status")).to_have_text("Connecting…")
    await asyncio.to_thread(server.start)
    await dictate("after", "the", "restart")  # The tool runs again, and streams every word again.

    await dictate("end")
    await expect(section(page, "useTask")).to_contain_text("COMPLETED")
    await dictate()
    await page.reload()
    await dictate()
    for name in CHATS:
        await expect(section(page, name).locator(".message")).to_have_text(["speech.txt"])


@pytest.mark.parametrize("name", CHATS)
async def test_a_message_whose_reply_is_lost_starts_one_turn_with_its_file_and_its_question(name, tokens, page):
    chat, inbox, lost = section(page, name), section(page, "useInbox"), []

    async def lose_the_first_reply(route):
        if "messageSend" not in route.request.post_data or lost:
            await route.fallback()
        elif (response := await route.fetch()).status == 401:  # The token ran out first, so the page sends again.
            await route.fulfill(response=response)
        else:
            lost.append(response)
            await route.abort()

    await page.route("**/graphql", lose_the_first_reply)
    await chat.get_by_label("Attachments").set_input_files({"name": "a.txt", "mimeType": "text/plain", "buffer": b"Hi"})
    await send(chat, "Choose")
    await expect(button(inbox, "Red")).to_be_visible()
    await button(chat, "Green").click()

    await expect(chat.locator(".answer")).to_have_text(["It is Green. Hi"])
    await expect(inbox).to_contain_text("Nothing is waiting")
    await page.reload()
    await expect(chat.locator(".message")).to_have_text(["Choose"])
    assert lost[0].ok


async def test_the_guide_shows_the_code_of_the_example():
    shown = [code.partition("\n") for language in ("ts", "tsx") for code in blocks("react.md", language)]
    in_example = {path: code for title, _, code in shown if (path := EXAMPLE / title.removeprefix("// ")).exists()}
    assert len(in_example) == 5 and in_example == {path: path.read_text("utf-8") for path in in_example}
