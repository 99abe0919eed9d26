"""Finding tasks, acting on many, usage, and what an admin gets for debugging."""

from playwright.async_api import expect

from tests.browser.tools import IN_BROWSER, button, fill_in_task, section, serious_violations

pytestmark = IN_BROWSER


async def test_a_label_leads_to_its_tasks_which_are_searched_and_cancelled_together(api, page, visit):
    label = "customer:<b>42 & co"
    await api.finished(await api.create("reconciler", "Reconcile March for Müller", labels=[label]))
    await api.create("asker", "Chase April for Müller", labels=[label])
    await api.create("asker", "Chase March for Müller")
    await visit("new")
    await fill_in_task(page, "asker", "Ask about the March invoices for Café Müller")
    await page.locator("summary", has_text="Labels").click()
    await page.get_by_label("Labels").fill(f" {label}\n")
    await button(page, "Start task").click()

    await section(page, "Details").get_by_role("link", name=label).click()
    await expect(page.locator(".row")).to_have_count(3)
    await page.get_by_label("Search").fill("muller march")
    await expect(page.locator(".row")).to_have_count(2)
    await button(page, "Act on all matches").click()
    await page.get_by_label("Action").select_option("Cancel")
    await button(page, "Check").click()
    await expect(page.get_by_role("dialog")).to_contain_text("1 of 2 tasks would be cancelled")
    await expect(page.get_by_role("dialog")).to_contain_text("1 refused: The task is finished")
    await button(page, "Cancel 1 task").click()
    await expect(page.get_by_role("dialog")).to_contain_text("Cancelled 1 of 2 tasks")
    await button(page, "Close").click()
    await expect(page.locator(".row").first).to_contain_text("Cancelled")
    assert await serious_violations(page) == []


async def test_usage_has_a_chart_by_day_and_a_table_that_leads_to_the_tasks(api, page, visit):
    await api.wait(await api.create("buyer", "Buy lamps", labels=["lamps"]), "QUESTION")
    total = (await api.query('{ usage(filter: {label: "lamps"}) { total { tokens } } }'))["usage"]["total"]
    await visit("usage?label=lamps")
    await page.get_by_role("radio", name="Tokens").check()
    await expect(page.locator(".chart [role=img]")).to_have_count(7)
    await expect(page.locator(".chart [role=img]:has(i)")).to_have_count(1)
    await page.get_by_label("Group by").select_option("By label")
    await expect(page.get_by_role("row", name="lamps")).to_contain_text(f"{total['tokens']:,}")
    assert total["tokens"] > 0
    assert await serious_violations(page) == []
    await page.get_by_role("link", name="lamps", exact=True).click()
    await expect(page.locator(".row").last).to_contain_text("Buy lamps")


async def test_an_admin_unfolds_the_traceback_of_a_failure(api, page, visit):
    task_id = await api.create("reconciler")
    await visit(f"tasks/{task_id}")
    await page.get_by_text("Traceback", exact=True).click()
    await expect(page.locator("pre").filter(has_text="most recent call last")).to_contain_text("in reconciler")
