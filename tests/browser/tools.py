"""The browser, the npm packages, and the checks that every page must pass."""

import os
import re
import shutil
import subprocess
from urllib.parse import urlsplit

import pytest

from tests.support.processes import ROOT

APP = "tests.browser.agents:app"
MODULES = ROOT / "node_modules"
CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
FIREFOX = os.environ.get("TEST_FIREFOX")
"""The path of a Firefox to test in, in place of Chromium."""

IN_BROWSER = [
    pytest.mark.skipif(not (FIREFOX or CHROMIUM), reason="There is no chromium on PATH."),
    pytest.mark.skipif(not MODULES.is_dir(), reason="The npm packages are missing: run `npm ci`."),
    pytest.mark.asyncio(loop_scope="session"),
    pytest.mark.xdist_group("browser"),
]


async def open_browser(playwright):
    """A context in a browser that can look up no host name, and so reaches only the tests' own servers."""
    if FIREFOX:
        # This channel drives a stock Firefox over WebDriver BiDi, which cannot emulate reduced motion.
        preferences = {"network.dns.disabled": True, "ui.prefersReducedMotion": 1}
        browser = await playwright.firefox.launch(
            channel="moz-firefox", executable_path=FIREFOX, firefox_user_prefs=preferences
        )
    else:
        flags = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        browser = await playwright.chromium.launch(executable_path=CHROMIUM, args=flags)
    return await browser.new_context(locale="en-GB", timezone_id="Europe/Paris", reduced_motion="reduce")


def run_npm_tool(name, *arguments, **options):
    return subprocess.run([MODULES / ".bin" / name, *arguments], cwd=ROOT, check=True, text=True, **options)


def recipe(name):
    """The code block of docs/front-ends.md whose first line is a comment that names it."""
    page = (ROOT / "docs/front-ends.md").read_text("utf-8")
    return re.search(rf"```\w+\n(?://|#) {re.escape(name)}\n(.*?)```", page, re.DOTALL)[1]


def collect_faults(context):
    """A list that grows with each uncaught error, breach of the policy, dialog or request to another host."""
    faults = []
    context.on("weberror", lambda event: faults.append(event.error.stack))
    context.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
    context.on("dialog", lambda dialog: faults.append(dialog.message))
    context.on(
        "requestfailed", lambda request: urlsplit(request.url).hostname != "127.0.0.1" and faults.append(request.url)
    )
    return faults


async def serious_violations(page):
    if not await page.evaluate("'axe' in window"):
        await page.evaluate((MODULES / "axe-core/axe.min.js").read_text("utf-8"))
    report = await page.evaluate("axe.run({ resultTypes: ['violations'], preload: false })")
    return [
        (violation["id"], node["html"], node["failureSummary"])
        for violation in report["violations"]
        for node in violation["nodes"]
        if violation["impact"] in ("serious", "critical")
    ]


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def card(page, title):
    """The inbox's cards for the task of that title."""
    return page.get_by_role("article").filter(has=page.get_by_role("link", name=title, exact=True))


def open_card(page):
    """The card that still takes a reply."""
    return page.locator(".card:not([data-closed]):has(form)")


def problem_of(control):
    """The message beside a field."""
    return control.locator("xpath=ancestor::div[contains(@class, 'field')][1]/p[@role='alert']")


async def change(api, mutation, **arguments):
    """Runs a mutation as someone in another tab would. Its arguments are GraphQL literals."""
    passed = ", ".join(f"{name}: {value}" for name, value in arguments.items())
    await api.mutate(f"mutation {{ {mutation}({passed}) {{ userErrors {{ code message }} }} }}")


async def lose_the_reply_to(page, mutation):
    """The page's next such mutation reaches the server, but its reply does not come back."""
    script = """(mutation) => {
        const send = window.fetch;
        window.fetch = async (url, request) => {
            const reply = await send(url, request);
            if (!request.body.includes(mutation)) return reply;
            window.fetch = send;
            throw new TypeError("Failed to fetch");
        };
    }"""
    await page.evaluate(script, mutation)


def section(page, name):
    return page.get_by_role("region", name=name, exact=True)


def state(page):
    return page.locator("h1 .badge")


async def fill_in_task(page, agent, request):
    await page.get_by_role("textbox", name="Request").fill(request)
    await page.get_by_label("Agent").select_option(agent)
