"""A new user's first visit: signing in, running a task and downloading its result."""

import asyncio
import re
import zipfile

import uvicorn
from playwright.async_api import expect
from starlette.applications import Starlette
from starlette.routing import Mount

from tests.browser.agents import app
from tests.browser.tools import IN_BROWSER, button, fill_in_task, section, state
from tests.support.client import until
from tests.support.ports import free_port

pytestmark = IN_BROWSER


async def download(page, name):
    async with page.expect_download() as started:
        await section(page, "Files").get_by_role("link", name=name).click()
    downloaded = await started.value
    assert downloaded.suggested_filename == name
    return await downloaded.path()


async def test_a_new_user_follows_the_printed_link_bundles_files_answers_and_downloads(serve, page):
    server = serve(token=None)
    files = {"notes.txt": b"Same", "copy.txt": b"Same", "résumé.bin": bytes(range(256))}

    await page.goto(re.search(r"http\S+#token=\S+", server.log)[0])
    await expect(page.get_by_text("No tasks yet")).to_be_visible()
    assert "token" not in page.url
    await page.get_by_role("link", name="New task").click()
    await fill_in_task(page, "bundle", "Bundle my files")
    chosen = [{"name": name, "mimeType": "", "buffer": content} for name, content in files.items()]
    await page.get_by_label("Add files").set_input_files(chosen)
    await button(page, "Start task").click()
    await button(page, "Keep them all").click()

    await expect(state(page)).to_have_text("Completed")
    with zipfile.ZipFile(await download(page, "bundle.zip")) as archive:
        assert {name: archive.read(name) for name in files} == files


async def test_a_wrong_token_is_refused_and_a_pasted_link_signs_in(server, page):
    await page.goto(f"{server.url}/#/inbox")
    await page.get_by_label("Token").fill("wröng ✗")
    await button(page, "Sign in").click()
    await expect(page.get_by_text("wrong, expired or revoked")).to_be_visible()

    await page.get_by_label("Token").fill(f" {server.url}/#token={server.token} ")
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("heading", name="Inbox")).to_be_visible()

    await button(page, "Sign out").click()
    await expect(page.get_by_label("Token")).to_be_visible()
    assert await page.evaluate("localStorage.length") == 0


async def test_a_viewer_gets_no_controls_and_is_signed_out_when_its_token_is_revoked(server, api, page):
    task = await api.create("counter")
    owner = (await api.task(task, "owner"))["owner"]
    document = "mutation($input: TokenCreateInput!) { tokenCreate(input: $input) { id token userErrors { code } } }"
    minted = await api.mutate(document, input={"subject": owner, "role": "VIEWER", "taskId": task})
    await page.goto(f"{server.url}/#token={minted['token']}")
    await page.goto(f"{server.url}/#/tasks/{task}")

    await expect(page.get_by_text("Go on after 20?")).to_be_visible()
    await expect(button(page, "Answer")).to_have_count(0)
    await expect(button(page, "Cancel")).to_be_disabled()
    await page.goto(f"{server.url}/#/new")
    await expect(page.get_by_text("This token cannot start tasks")).to_be_visible()

    await api.mutate("mutation($id: ID!) { tokenRevoke(id: $id) { userErrors { code } } }", id=minted["id"])
    await expect(page.get_by_text("wrong, expired or revoked")).to_be_visible()


async def test_the_console_works_under_a_path_prefix(page, tmp_path):
    mounted = app.asgi(db=str(tmp_path / "consigne.db"), token="the-token-of-a-mounted-server")
    host = Starlette(routes=[Mount("/tools/agents", mounted)], lifespan=mounted.lifespan)
    server = uvicorn.Server(uvicorn.Config(host, port=free_port(), log_config=None))
    serving = asyncio.create_task(server.serve())
    try:
        await until(lambda: server.started)
        await page.goto(f"http://127.0.0.1:{server.config.port}/tools/agents/#token=the-token-of-a-mounted-server")
        await page.get_by_role("link", name="New task").click()
        await fill_in_task(page, "buyer", "Buy desks")
        await page.get_by_label("Add files").set_input_files({"name": "a.txt", "mimeType": "", "buffer": b"Forty"})
        await page.keyboard.press("Control+Enter")
        await expect(section(page, "Progress")).to_contain_text("Quoted €21,200")
        assert (await download(page, "a.txt")).read_bytes() == b"Forty"
    finally:
        server.should_exit = True
        await serving
