"""One Chromium and one server for the whole package."""

import functools
import shutil
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
import pytest_asyncio
from playwright.async_api import async_playwright, expect

from tests.browser.tools import APP, CHROMIUM, FLAGS, collect_faults, recipe, run_npm_tool
from tests.support.processes import ROOT, Processes

fixture = functools.partial(pytest_asyncio.fixture, loop_scope="session")
expect.set_options(timeout=20_000)


@fixture(scope="package")
async def browser():
    async with async_playwright() as playwright:
        yield await playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS)


@pytest.fixture(scope="package")
def site(tmp_path_factory):
    """The address of another origin, which serves the Apollo example and the JavaScript recipes."""
    folder = tmp_path_factory.mktemp("site")
    shutil.copy(ROOT / "examples/apollo/index.html", folder)
    run_npm_tool("graphql-codegen", "--silent")
    run_npm_tool("esbuild", "examples/apollo/main.tsx", "--bundle", f"--outdir={folder}/dist")
    for name in ("follow.js", "renew.js"):
        run_npm_tool("esbuild", "--bundle", "--format=esm", f"--outfile={folder / name}", input=recipe(name))
    handler = functools.partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as http:
        threading.Thread(target=http.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{http.server_port}"
        http.shutdown()


@pytest.fixture(scope="package")
def server(tmp_path_factory, site):
    with Processes(tmp_path_factory.mktemp("serve")) as processes:
        yield processes(APP, lease_seconds=1.5, origins=site)


@fixture
async def api(server):
    async with server.client() as client:
        yield client


@fixture
async def context(browser):
    async with await browser.new_context(locale="en-GB", reduced_motion="reduce") as context:
        faults = collect_faults(context)
        yield context
    assert faults == []


@fixture
async def page(context):
    return await context.new_page()


@fixture
async def visit(page, server):
    """Signs the page in as the admin. `await visit("tasks/ID")` then opens one of the console's pages."""
    await page.goto(f"{server.url}/#token={server.token}")
    return lambda path: page.goto(f"{server.url}/#/{path}")
