"""A bulk action's confirmation and lost reply, a Goal's labels, and long labels on a phone."""

from playwright.async_api import expect

from tests.browser.tools import IN_BROWSER, button, section

pytestmark = IN_BROWSER


async def test_a_bulk_action_that_is_sent_again_after_a_lost_reply_reports_what_it_did(api, page, visit):
    for _ in range(2):
        await api.wait(await api.create("asker", labels=["lost reply"]), "QUESTION")
    await visit("tasks?label=lost+reply&state=waiting")
    await button(page, "Act on all matches").click()
    await page.get_by_label("Action").select_option("Cancel")
    await button(page, "Check").click()
    lost = []

    async def lose_the_first_reply(route):
        if lost or '"dryRun":false' not in route.request.post_data:
            await route.fallback()
        else:
            lost.append(await route.fetch())
            await route.abort()

    await page.route("**/graphql", lose_the_first_reply)
    await button(page, "Cancel 2 tasks").click()
    await expect(page.get_by_role("dialog")).to_contain_text("cannot be reached")
    await button(page, "Cancel 2 tasks").click()
    await expect(page.get_by_role("dialog")).to_contain_text("Cancelled 2 of 2 tasks")


async def test_holding_the_keys_that_check_a_bulk_action_does_not_confirm_it_too(api, page, visit):
    await api.wait(await api.create("asker", labels=["held keys"]), "QUESTION")
    await visit("tasks?label=held+keys")
    await button(page, "Act on all matches").click()
    await page.get_by_label("Action").select_option("Cancel")
    await page.get_by_label("Action").focus()
    await page.keyboard.down("Control")
    await page.keyboard.down("Enter")
    await expect(button(page, "Cancel 1 task")).to_be_visible()
    await page.evaluate("addEventListener('submit', () => (window.submitted = true)), (window.submitted = false)")
    await page.keyboard.down("Enter")  # The key is still down, so this is a repeat.
    await page.keyboard.up("Enter")
    await page.keyboard.up("Control")
    assert not await page.evaluate("submitted")

    await page.keyboard.press("Control+Enter")
    await expect(page.get_by_role("dialog")).to_contain_text("Cancelled 1 of 1 task")


async def test_a_goal_passes_its_label_to_its_cycles_and_a_long_one_fits_a_phone(api, page, visit):
    label = "customer:" + "x" * 80
    await page.set_viewport_size({"width": 375, "height": 800})
    await visit("goals")
    await expect(page.get_by_role("link", name="Usage")).to_be_in_viewport(ratio=1)
    await button(page, "New Goal").click()
    await page.get_by_label("Agent").select_option("quoter")
    await page.get_by_label("Objective").fill("Northwind")
    await page.locator("summary", has_text="Labels").click()
    await page.get_by_label("Labels").fill(label)
    await button(page, "Create Goal").click()
    await button(page, "Run a cycle now").click()
    await section(page, "Cycles").get_by_role("link").click()

    await expect(section(page, "Details").get_by_role("link", name=label)).to_be_visible()
    assert await page.evaluate("document.documentElement.scrollWidth") == 375
