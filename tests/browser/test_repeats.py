"""Effects that are in doubt, and calls that may repeat them."""

import json

from playwright.async_api import expect

from tests.browser.tools import IN_BROWSER, button, card, change, problem_of, serious_violations, state

pytestmark = IN_BROWSER


async def say_that_it_happened(api, task):
    call = (await api.until(task, "unverifiedCalls { id }", lambda seen: seen["unverifiedCalls"]))["unverifiedCalls"][0]
    await change(api, "callVerify", callId=json.dumps(call["id"]), verdict="HAPPENED", result='"R-1"')


async def test_a_possible_repeat_shows_both_calls_and_takes_three_answers(api, page, visit):
    await visit("inbox")
    answers = {"New action: run it": "R-2", "Same action: take the earlier result": "R-1", "Refuse it": None}
    for answer, summary in answers.items():
        task = await api.create("rewording", "Ask first", title=answer)
        await say_that_it_happened(api, task)
        await api.answer((await api.wait(task, "QUESTION"))["id"], "Yes")
        asked = card(page, answer).filter(has_text="Is this a repeat?")
        await expect(asked.locator(".json")).to_contain_text(['"Broken"', "R-1", '"Arrived broken"'])
        await expect(asked).to_contain_text("differ in: reason")
        await button(asked, answer).click()
        assert (await api.finished(task, "outcome { summary }"))["outcome"] == (summary and {"summary": summary})
    await expect(page.get_by_text("it is the same action, so it did not run again")).to_be_visible()


async def test_a_verification_asks_about_its_held_call_too(api, page, visit):
    task = await api.create("rewording")
    await visit(f"tasks/{task}")
    await expect(page.get_by_role("article")).to_contain_text("Arrived broken")
    await page.get_by_label("Its result").fill("R-1")
    await button(page, "It happened").click()
    held = page.get_by_label("what is the held call?")
    await expect(problem_of(held)).to_be_visible()
    assert await serious_violations(page) == []
    await held.select_option("SAME_ACTION")
    await button(page, "It happened").click()
    assert (await api.finished(task, "outcome { summary }"))["outcome"] == {"summary": "R-1"}


async def test_a_completed_task_shows_its_doubt_until_someone_verifies_it(api, page, visit):
    task = await api.create("rewording", "Give up")
    await api.finished(task)
    await visit(f"tasks/{task}")
    await expect(state(page)).to_have_text("Completed")
    await expect(page.get_by_text("1 call may or may not have happened")).to_be_visible()
    await say_that_it_happened(api, task)
    await expect(page.get_by_text("said that it happened")).to_be_visible()
    await expect(page.get_by_text("1 call may or may not have happened")).to_be_hidden()
