"""Reviewing a call before it runs, and changing its arguments."""

from playwright.async_api import expect

from tests.browser.tools import IN_BROWSER, button, open_card, problem_of, serious_violations, state
from tests.engine.auth.test_refund_desk import refund_desk

pytestmark = IN_BROWSER


async def test_a_customer_asks_for_a_refund_and_a_lead_changes_the_amount(page, tmp_path):
    """Both are signed in by the refund desk's own cookie."""

    async def sign_in(name):
        await page.goto(desk.url)
        await page.get_by_label("Name").fill(name)
        await page.get_by_label("Password").fill("demo")
        await button(page, "Sign in").click()
        await expect(page.locator(".account strong")).to_have_text(name)

    async with refund_desk(str(tmp_path / "desk.db")) as desk:
        await sign_in("ada")
        await expect(page.get_by_role("link", name="Goals")).to_have_count(0)
        await page.goto(f"{desk.url}/agents/#/new")
        await page.get_by_role("textbox", name="Request").fill("The lamp is broken")
        await page.get_by_label("Order Id").fill("A-2")
        await page.get_by_label("Amount").fill("250")
        await button(page, "Start task").click()
        await expect(page.get_by_text("A review is under way.")).to_be_visible()
        await expect(button(page, "Cancel")).to_be_enabled()
        await expect(button(page, "Approve")).to_have_count(0)
        task_page = page.url

        await sign_in("lena")
        await page.get_by_role("link", name="Inbox").click()
        await page.get_by_role("link", name="The lamp is broken").click()
        await expect(page.get_by_role("heading", name="Approval for leads")).to_be_visible()
        await expect(button(page, "Cancel")).to_have_count(0)
        await page.get_by_text("look_up").click()
        await expect(page.get_by_text("fraud_score")).to_be_visible()
        await button(page, "Change the arguments").click()
        amount = open_card(page).get_by_label("Amount")
        await expect(amount).to_have_value("250")
        await amount.fill("-5")
        await button(page, "Approve with these arguments").click()
        await expect(problem_of(amount)).to_be_visible()
        await amount.fill("120")
        assert await serious_violations(page) == []
        await button(page, "Approve with these arguments").click()
        await expect(page.get_by_text("lena approved it with the arguments")).to_be_visible()
        await expect(state(page)).to_have_text("Completed")

        await sign_in("ada")
        await page.goto(task_page)
        await expect(page.get_by_text("We refunded 120 EUR.")).to_be_visible()
        desk.names["SESSIONS"].clear()
        # Not by its link, which is gone if the page has already noticed.
        await page.goto(f"{desk.url}/agents/#/inbox")
        await expect(page.get_by_text("Your session has ended.")).to_be_visible()
        await page.context.clear_cookies()


async def test_changing_one_argument_leaves_the_others_exactly_as_they_were_proposed(api, page, visit):
    proposed = {"to": "Ada", "body": "Dear all,\r\nHello", "subject": "", "font": "serif", "margin": 2, "stamp": None}
    task = await api.create("correspondent", input=proposed, contract={"approvals": ["EFFECTS"]})
    await visit(f"tasks/{task}")
    await button(page, "Change the arguments").click()
    await open_card(page).get_by_role("textbox", name="To", exact=True).fill("Grace")
    await button(page, "Approve with these arguments").click()

    await expect(state(page)).to_have_text("Completed")
    assert (await api.task(task, "outcome { data }"))["outcome"]["data"] == [*{**proposed, "to": "Grace"}.values()]


async def test_an_argument_that_is_a_number_or_text_can_be_changed_to_text(api, page, visit):
    proposed = {"to": "Ada", "body": "Hello", "subject": "Hi", "font": "auto", "margin": 2}
    task = await api.create("correspondent", input=proposed, contract={"approvals": ["EFFECTS"]})
    await visit(f"tasks/{task}")
    await button(page, "Change the arguments").click()
    margin = page.get_by_role("group", name="Margin")
    await margin.get_by_role("combobox").select_option("Text")
    await margin.get_by_role("textbox").fill("wide")
    await button(page, "Approve with these arguments").click()

    posted = (await api.finished(task, "outcome { data }"))["outcome"]["data"]
    assert posted == ["Ada", "Hello", "Hi", "auto", "wide", "first class"]
