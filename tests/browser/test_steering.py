"""The controls of a task's page, the task list and the Goals."""

from playwright.async_api import expect

from tests.browser.tools import IN_BROWSER, button, fill_in_task, section, state

pytestmark = IN_BROWSER


async def test_a_task_is_created_with_a_contract_and_limits_then_followed_to_its_delivery(api, page, visit):
    await visit("new")
    await fill_in_task(page, "buyer", "Buy forty desks")
    await page.get_by_text("Contract", exact=True).click()
    await page.get_by_label("Constraints").fill("Under €20,000\n\n Oak \n")
    await page.get_by_label("Each effect").check()
    await page.get_by_label("Deliver by archive").check()
    await page.get_by_text("Limits", exact=True).click()
    await page.get_by_label("Token limit").fill("100000")
    await button(page, "Start task").click()

    await button(page, "Northwind").click()
    await expect(page.locator(".proposal")).to_contain_text("place_order")
    await button(page, "Approve").click()

    await expect(state(page)).to_have_text("Completed")
    await expect(section(page, "Output")).to_contain_text("ships in six weeks.\nNorthwind can ship in two.")
    await expect(section(page, "Budget")).to_contain_text("31,200 of 100,000")
    await expect(section(page, "Contract").locator("dd p")).to_have_text(["Under €20,000", "Oak", "archive"])
    await expect(section(page, "Files")).to_contain_text("stored as order.txt")
    await button(page, "Send by archive").click()
    await expect(section(page, "Files")).to_contain_text("stored as quotes.csv")

    record = section(page, "Record")
    await record.get_by_text("place_order").click()
    await expect(record).to_contain_text("PO-2041")
    await record.get_by_label("Attempts").check()
    await expect(record).to_contain_text("Attempt 1")
    await record.get_by_label("History").check()
    await expect(record).to_contain_text("Added order.txt")

    await button(page, "Start").click()
    await page.get_by_role("link", name="Get a quote for matching chairs").click()
    await expect(page).to_have_title("Get a quote for matching chairs · Consigne")


async def test_a_task_is_paused_amended_replanned_and_replaced(api, page, visit):
    task = await api.create("buyer", "Buy desks")
    await api.wait(task, "QUESTION")
    await visit(f"tasks/{task}")

    await button(page, "Pause").click()
    await expect(state(page)).to_have_text("Paused")
    await button(page, "Resume the task").click()
    await expect(state(page)).to_have_text("Waiting")

    await button(page, "Amend").click()
    await page.get_by_label("Amendment", exact=True).fill("In oak")
    await button(page, "Send the amendment").click()
    await expect(section(page, "Request")).to_contain_text("In oak")

    await button(page, "Edit plan").click()
    await button(page, "Add a step").click()
    await page.get_by_label("Step 5", exact=True).fill("Check the warranty")
    await button(page, "Move step 5 up").click()
    await button(page, "Save the plan").click()
    await expect(section(page, "Plan").get_by_role("listitem").nth(3)).to_have_text("Check the warranty")

    await button(page, "Replace").click()
    await fill_in_task(page, "buyer", "Buy chairs")
    await button(page, "Replace the task").click()
    await section(page, "Details").get_by_role("link", name="Buy desks").click()
    await expect(state(page)).to_have_text("Replaced")


async def test_a_control_that_is_not_allowed_says_why_and_a_cancelled_task_is_deleted(api, page, visit):
    task = await api.create("counter")
    actions = (await api.task(task, "actions { kind refusal { message } }"))["actions"]
    reason = next(action["refusal"]["message"] for action in actions if action["kind"] == "AMEND")
    await visit(f"tasks/{task}")

    await expect(button(page, "Amend")).to_be_disabled()
    await button(page, "Amend").focus()
    await expect(page.get_by_role("tooltip")).to_have_text(reason)

    await button(page, "Cancel").click()
    await button(page, "Cancel the task").click()
    await button(page, "Delete").click()
    await button(page, "Delete the task").click()
    await expect(page.get_by_role("heading", name="Tasks", exact=True)).to_be_visible()
    await visit(f"tasks/{task}")
    await expect(page.get_by_text("There is no such task")).to_be_visible()


async def test_a_failed_task_is_retried_and_its_page_comes_back_to_life(api, page, visit):
    await visit(f"tasks/{await api.create('reconciler')}")
    await expect(page.get_by_role("main")).to_contain_text("The ledger is locked")
    await button(page, "Retry").click()
    await expect(page.get_by_role("main")).to_contain_text("Reconciled 312 entries")
    await expect(section(page, "Progress")).to_contain_text("Found 312 entries")


async def test_the_list_is_live_and_keeps_its_filters_in_the_address(api, page, visit):
    await expect(page.get_by_label("Search")).to_be_visible()
    await page.keyboard.press("/")
    await page.keyboard.type("zebra")
    await expect(page.get_by_text("No task matches")).to_be_visible()

    await api.create("quoter", "Zebra crossing")
    waiting = await api.create("waiter", "Zebra finch")
    rows = page.locator(".row strong")
    await expect(rows).to_have_text(["Zebra finch", "Zebra crossing"])

    await page.get_by_label("Waiting").check()
    await expect(rows).to_have_text(["Zebra finch"])
    await page.reload()
    await expect(rows).to_have_text(["Zebra finch"])
    await api.mutate("mutation($id: ID!) { taskCancel(id: $id) { userErrors { code } } }", id=waiting)
    await expect(page.get_by_text("No task matches")).to_be_visible()


async def test_a_goal_is_created_run_edited_paused_and_closed(page, visit):
    await visit("goals")
    await button(page, "New Goal").click()
    await page.get_by_label("Agent").select_option("quoter")
    await page.get_by_label("Objective").fill("Northwind")
    await page.get_by_label("Cron").fill("whenever")
    await page.get_by_text("Limits", exact=True).click()
    await page.get_by_label("Token limit").fill("10000")
    await button(page, "Create Goal").click()
    await expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("cron", ignore_case=True)
    await page.get_by_label("Cron").fill("0 9 29 2 *")
    await button(page, "Create Goal").click()

    await button(page, "Run a cycle now").click()
    await expect(section(page, "Cycles")).to_contain_text("Northwind quotes €18,400")
    await button(page, "Set limits").click()
    await page.get_by_label("Token limit").fill("20000")
    await button(page, "Save limits").click()
    await expect(section(page, "Shared budget")).to_contain_text("4,200 of 20,000")

    await button(page, "Edit").click()
    await page.get_by_label("Cron").fill("")
    await button(page, "Save").click()
    await expect(section(page, "Schedule")).to_contain_text("On request")
    await button(page, "Pause").click()
    await button(page, "Resume").click()
    await expect(state(page)).to_have_text("Active")
    await button(page, "Close").click()
    await button(page, "Close the Goal").click()
    await expect(state(page)).to_have_text("Closed")
