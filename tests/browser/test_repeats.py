"""Effects that are in doubt, and calls that may repeat them."""

import asyncio
import json

import pytest
from playwright.async_api import expect

from tests.browser.tools import IN_BROWSER, button, card, change, open_card, problem_of, serious_violations, state

pytestmark = IN_BROWSER


async def say_that_it_happened(api, task):
    call = (await api.until(task, "unverifiedCalls { id }", lambda seen: seen["unverifiedCalls"]))["unverifiedCalls"][0]
    await change(api, "callVerify", callId=json.dumps(call["id"]), verdict="HAPPENED", result='"R-1"')


async def repeat(api, title):
    """Starts a task that proposes a refund in other words, after a person has said that the first one happened."""
    task = await api.create("rewording", "Ask first", title=title)
    await say_that_it_happened(api, task)
    await api.answer((await api.wait(task, "QUESTION"))["id"], "Yes")
    return task


async def divergence(api, title, request="Go"):
    """Starts a task and retries it, so that its second run does not reach the refund that its first one made."""
    task = await api.create("compensator", request, title=title)
    await api.finished(task)
    await change(api, "taskRetry", id=json.dumps(task))
    return task


@pytest.mark.parametrize(
    ("start", "earlier", "proposed"), [(repeat, "Broken", "Arrived broken"), (divergence, "Late", "Delivered late")]
)
async def test_a_possible_repeat_shows_both_calls_and_takes_three_answers(start, earlier, proposed, api, page, visit):
    answers = {
        "New action: run it": ("said that it is a new action", {"summary": "R-2"}),
        "Same action: take the earlier result": ("so it did not run again", {"summary": "R-1"}),
        "Refuse it": ("refused it", None),
    }
    tasks = await asyncio.gather(*(start(api, answer) for answer in answers))
    await visit("inbox")
    await expect(page.get_by_role("heading", name="Is this a repeat?")).to_have_count(3)
    for task, (answer, (decision, outcome)) in zip(tasks, answers.items(), strict=True):
        asked = card(page, answer)
        await expect(asked.locator(".json")).to_contain_text([f'"{earlier}"', "R-1", f'"{proposed}"'])
        await expect(asked).to_contain_text("differ in: reason")
        await button(asked, answer).click()
        await expect(asked.get_by_role("status")).to_contain_text(decision)
        assert (await api.finished(task, "outcome { summary }"))["outcome"] == outcome


async def test_a_task_that_would_finish_without_its_earlier_calls_shows_them(api, page, visit):
    await visit(f"tasks/{await divergence(api, 'Skips', 'Skip it')}")
    await expect(page.get_by_role("article").filter(has_text="Finish despite these calls?")).to_contain_text('"Late"')
    await button(page, "Approve").click()
    await expect(state(page)).to_have_text("Completed")


async def test_a_result_that_the_tool_refuses_is_asked_for_again_with_the_reason(api, page, visit):
    await visit(f"tasks/{await api.create('tenant')}")
    asked = open_card(page)
    await asked.get_by_label("Number").fill("7")
    await button(asked, "It happened").click()
    await expect(asked).to_contain_text("starts with R")
    await expect(asked.get_by_role("button")).to_have_text(["Record the result"])
    await expect(page.get_by_text("Withdrawn")).to_have_count(0)
    await asked.get_by_label("Number").fill("R7")
    await button(asked, "Record the result").click()
    await expect(state(page)).to_have_text("Completed")


async def test_a_verification_asks_about_its_held_call_too(api, page, visit):
    task = await api.create("rewording")
    await visit(f"tasks/{task}")
    await expect(page.get_by_role("article").filter(has_text="Arrived broken")).to_be_visible()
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
    await expect(button(page, "It did not happen")).to_be_visible()
    await page.get_by_label("Its result").fill("R-1")
    await button(page, "It happened").click()
    await expect(page.get_by_text("said that it happened")).to_be_visible()
    await expect(page.get_by_text("1 call may or may not have happened")).to_be_hidden()
