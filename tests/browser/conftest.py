"""One browser tab and one server for the whole package."""

import functools
import os
import shutil
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
import pytest_asyncio
from playwright.async_api import async_playwright, expect

from tests.browser.tools import APP, collect_faults, open_browser, run_npm_tool
from tests.support.processes import ROOT, Processes

fixture = functools.partial(pytest_asyncio.fixture, loop_scope="session")
expect.set_options(timeout=20_000)


@pytest.fixture(scope="package")
def site(tmp_path_factory):
    """The address of another origin, which serves the Apollo example."""
    folder = tmp_path_factory.mktemp("site")
    shutil.copy(ROOT / "examples/apollo/index.html", folder)
    run_npm_tool("graphql-codegen", "--silent")
    run_npm_tool("esbuild", "examples/apollo/main.tsx", "--bundle", f"--outdir={folder}/dist")
    handler = functools.partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as http:
        threading.Thread(target=http.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{http.server_port}"
        http.shutdown()


@pytest.fixture(scope="package")
def server(tmp_path_factory, site):
    with Processes(tmp_path_factory.mktemp("serve"), forked=True) as processes:
        yield processes(APP, lease_seconds=1.5, origins=site, max_file_bytes=1_000_000)


@fixture
async def api(server):
    """What a test leaves waiting on the shared server is cancelled, so that the next finds room in the inbox."""
    async with server.client() as client:
        yield client
        left = await client.query(
            "{ tasks(filter: {states: [WAITING], rootsOnly: true}, first: 100) { nodes { id } } }"
        )
        for task in left["tasks"]["nodes"]:
            await client.query("mutation($id: ID!) { taskCancel(id: $id) { userErrors { code } } }", **task)


@fixture(scope="package")
async def context():
    async with async_playwright() as playwright:
        yield await open_browser(playwright)


@fixture(scope="package")
async def faults(context):
    return collect_faults(context)


@fixture
async def page(context, faults):
    """A signed-out page. Tests take turns with one tab, as opening a tab costs more than most of them do."""
    context.set_default_timeout(20_000)
    page = context.pages[0] if context.pages else await context.new_page()
    await page.set_viewport_size({"width": int(os.environ.get("TEST_WIDTH", "1280")), "height": 800})
    faults.clear()
    yield page
    await context.set_offline(False)
    for left in context.pages:
        await left.unroute_all(behavior="ignoreErrors")
        await left.evaluate("location.protocol === 'http:' && (localStorage.clear(), sessionStorage.clear())")
        await left.goto("about:blank")
    assert faults == []


@fixture
async def visit(page, server):
    """Signs the page in as the admin. `await visit("tasks/ID")` then opens one of the console's pages."""
    await page.goto(f"{server.url}/#token={server.token}")
    return lambda path: page.goto(f"{server.url}/#/{path}")
