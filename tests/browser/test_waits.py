"""Each kind of wait is ended from the inbox or from its task's page."""

import pytest
from playwright.async_api import expect

from tests.browser.tools import APP, FIREFOX, IN_BROWSER, button, card, change, fill_in_task, section, state

pytestmark = IN_BROWSER

BIG = 2**64 + 1


async def test_typed_input_and_a_typed_answer_get_fields_that_keep_every_digit(api, page, visit):
    await visit("new")
    await fill_in_task(page, "traveller", "Book the offsite")
    await page.get_by_label("City").fill("Lisbon")
    await page.get_by_label("Nights").fill("2")
    await button(page, "Start task").click()

    await expect(page.get_by_text("Lisbon is full")).to_be_visible()
    await page.get_by_label("City").fill("Porto")
    await page.get_by_label("Nights").fill("0")
    await page.get_by_label("Refundable").select_option("Yes")
    await button(page, "Answer").click()
    await expect(page.get_by_role("article").get_by_role("alert")).to_be_visible()
    await page.get_by_label("Nights").fill(str(BIG))
    await button(page, "Answer").click()

    task = await api.finished(page.url.rpartition("/")[2], "outcome { data }")
    assert task["outcome"]["data"] == {"city": "Porto", "nights": BIG, "cabin": "economy", "refundable": True}
    await expect(page.get_by_role("main")).to_contain_text(f'"nights": {BIG}')


async def test_the_inbox_verifies_a_call(api, page, visit):
    await visit("inbox")
    task = await api.create("payer", "Pay the invoice")
    waiting = card(page, "Pay the invoice")
    await expect(waiting).to_contain_text("INV-1187")
    await waiting.get_by_label("Its result").fill("TX-9")
    await page.keyboard.press("Enter")
    await button(waiting, "It happened").click()
    await expect(waiting).to_contain_text("said that it happened and gave “TX-9”")
    assert (await api.finished(task, "outcome { summary }"))["outcome"]["summary"] == "Paid: TX-9"


async def test_the_inbox_raises_a_budget_and_keeps_its_other_limits(api, page, visit):
    task = await api.create("spender", "Write the report", limits={"tokens": 1000, "cost": "2.000000001"})
    await visit("inbox")
    await expect(card(page, "Write the report")).to_contain_text("A token limit of at least 5,900")
    await change(api, "taskPause", id=f'"{task}"')
    await expect(card(page, "Write the report")).to_contain_text("it must also be resumed")
    for limit, told in (("5899", "still waiting for room"), ("5900", "enough now")):
        await card(page, "Write the report").get_by_label("Token limit").fill(limit)
        await button(card(page, "Write the report"), "Raise the budget").click()
        await expect(card(page, "Write the report")).to_contain_text(told)
    await change(api, "taskResume", id=f'"{task}"')
    await expect(card(page, "Write the report")).to_contain_text(["There is room", "Is the draft good?"])
    limits = (await api.task(task, "budget { limits { tokens cost } }"))["budget"]["limits"]
    assert limits == {"tokens": 5900, "cost": "2.000000001"}


async def test_enter_in_a_note_approves_nothing_and_the_note_goes_with_the_refusal(api, page, visit):
    task = await api.create("quoter", "A quote to approve", contract={"approvals": ["OUTCOME"]})
    await visit("inbox")
    await card(page, "A quote to approve").get_by_label("Note").fill("Too dear")
    await page.keyboard.press("Enter")
    await button(card(page, "A quote to approve"), "Decline").click()
    assert "Too dear" in (await api.finished(task))["failure"]["message"]


@pytest.mark.skipif(bool(FIREFOX), reason="Playwright sends Firefox every click as a first one.")
async def test_the_second_click_of_a_double_click_decides_nothing(api, page, visit):
    task = await api.create("quoter", contract={"approvals": ["OUTCOME"]})
    await visit(f"tasks/{task}")
    await button(page, "Approve").hover()
    await page.mouse.down(click_count=2)
    await page.mouse.up(click_count=2)
    await button(page, "Decline").click()
    assert (await api.finished(task))["state"] == "FAILED"


async def test_a_root_shows_the_question_of_its_descendant_and_their_tree(api, page, visit):
    await visit(f"tasks/{await api.create('manager', 'Furnish the office')}")
    await expect(section(page, "Delegations").get_by_role("link")).to_have_count(4)
    await page.get_by_role("button", name="Tasks delegated by").click()
    await expect(section(page, "Delegations").get_by_role("link")).to_have_text(["Buy the desks"])
    await button(page, "Meridian").click()
    await expect(state(page)).to_have_text("Completed")


async def test_a_signal_is_sent_from_the_page_that_waits_for_it(api, page, visit):
    await visit(f"tasks/{await api.create('waiter')}")
    for heading in ("Sleeping", "Waiting to try again"):
        await expect(page.get_by_role("heading", name=heading)).to_be_visible()
    await page.get_by_label("Payload").fill("{oops")
    await button(page, "Send the signal").click()
    await expect(page.get_by_text("This is not valid JSON")).to_be_visible()
    await page.get_by_label("Payload").fill('{"by": "Ada"}')
    await button(page, "Send the signal").click()
    await expect(page.get_by_text('sent the signal with {"by":"Ada"}')).to_be_visible()


async def test_the_inbox_confirms_that_a_lost_worker_has_stopped(serve, page):
    worker = serve.worker(APP, lease_seconds=1, wait=False)
    server = serve(APP, args=["--no-worker"], lease_seconds=1)
    worker.wait_until_ready()
    async with server.client() as api:
        old = await api.create("crawler")
        await api.until(old, "state", lambda task: task["state"] == "RUNNING")
        worker.kill()
        document = """mutation($id: ID!) {
            taskReplace(id: $id, input: {expectedRevision: 1, task: {agent: "quoter", request: "Instead"}}) {
                task { id } userErrors { message } } }"""
        new = (await api.mutate(document, id=old))["task"]["id"]

        await page.goto(f"{server.url}/#token={server.token}")
        await page.get_by_role("link", name="Inbox").click()
        await page.get_by_label("How you know").fill("I pulled its plug")
        await button(page, "Confirm the stop").click()

        await expect(page.get_by_text("Nothing needs you")).to_be_visible()
        assert await api.task(old, "stopProof { note }") == {"stopProof": {"note": "I pulled its plug"}}
        await page.goto(f"{server.url}/#/tasks/{new}")
        await expect(page.get_by_role("main")).to_contain_text("No worker runs the agent quoter")
