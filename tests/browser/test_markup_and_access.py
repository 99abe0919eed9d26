"""Text stays text, and the pages can be used by anyone, on any screen."""

import pytest
from playwright.async_api import expect

from tests.browser.tools import IN_BROWSER, button, section, serious_violations, state

pytestmark = IN_BROWSER

MARKUP = """<img src=x onerror=alert(1)><script>alert(2)</script><b>"bold"</b>"""


async def shows_as_text(page, *places):
    for place in places:
        await expect(place).to_contain_text(MARKUP)
    await expect(page.locator("main").locator("img, script, b")).to_have_count(0)


async def test_markup_from_users_and_agents_shows_as_text(server, api, page, visit):
    task = await api.create(
        "echo",
        MARKUP,
        title=MARKUP,
        context=MARKUP,
        conversation={"id": MARKUP, "channel": MARKUP, "messages": [{"author": MARKUP, "text": MARKUP}]},
        contract={"deliverable": MARKUP, "constraints": [MARKUP]},
    )
    await shows_as_text(page, page.locator(".row").first)
    await api.wait(task, "QUESTION")
    await visit("inbox")
    await shows_as_text(page, button(page, MARKUP))

    await visit(f"tasks/{task}")
    names = ["Request", "Plan", "Delegations", "Output", "Progress", "Details", "Contract"]
    await shows_as_text(page, page.locator("h1"), *(section(page, name) for name in names))
    await button(page, MARKUP).click()
    await expect(state(page)).to_have_text("Completed")
    await page.get_by_label("History").check()
    await shows_as_text(page, *await page.get_by_role("article").all(), section(page, "Record"))
    await expect(section(page, "Files")).to_contain_text("<img src=x onerror=alert(1)>.html")

    policy = (await api.http.get("/")).headers["content-security-policy"]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy


@pytest.mark.parametrize(("scheme", "width"), [("light", 1280), ("dark", 375)])
async def test_no_view_has_a_serious_accessibility_violation_or_scrolls_sideways(scheme, width, api, page, visit):
    if scheme == "dark":
        await button(page, "Switch between light and dark").click()
    await page.set_viewport_size({"width": width, "height": 800})
    task = await api.create("buyer", "Buy desks " + "x" * 200, limits={"tokens": 50_000})
    await api.wait(await api.create("payer"), "VERIFICATION")
    await api.wait(task, "QUESTION")
    document = """mutation { goalCreate(input: {agent: "reconciler", objective: "Reconcile", everySeconds: 3600}) {
        goal { id } userErrors { code } } }"""
    goal = (await api.mutate(document))["goal"]["id"]

    async def check(ready):
        await expect(page.get_by_text(ready).filter(visible=True).first).to_be_visible()
        assert await serious_violations(page) == []
        assert await page.evaluate("document.documentElement.scrollWidth") <= width

    await check("Reconcile")
    views = {"inbox": "It happened", "goals": "after each cycle", f"goals/{goal}": "Failed", "new": "Start task"}
    views |= {"nowhere": "no such page", f"tasks/{task}/replace": "This stops", f"tasks/{task}": "Succeeded"}
    for path, ready in views.items():
        await visit(path)
        await check(ready)
    await button(page, "Edit plan").click()
    await check("Save the plan")
    await page.keyboard.press("Escape")
    await expect(button(page, "Edit plan")).to_be_focused()
    await button(page, "Sign out").click()
    await check("Sign in to Consigne")
