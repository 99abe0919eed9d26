"""The chat page."""

import json

from playwright.async_api import expect

from tests.browser.tools import IN_BROWSER, button, change, lose_the_reply_to, problem_of, serious_violations

pytestmark = IN_BROWSER

SEND = """mutation($input: MessageSendInput!) { messageSend(input: $input) { task { id } userErrors { message } } }"""
MARKDOWN = """# Quotes
**Atlas** is `cheap`.

| Supplier | Price |
|---|--:|
| Atlas | 16,950 |

<img src=x onerror=alert(1)> [run](javascript:alert(1)) [here](#/tasks) ![chart](https://example.invalid/?secret)
"""


async def send(api, conversation, agent, text, **fields):
    message = {"conversationId": conversation, "agent": agent, "text": text, **fields}
    return (await api.mutate(SEND, input=message))["task"]["id"]


def turn(page, number):
    return page.locator(".turn").nth(number)


def box(page):
    return page.get_by_role("textbox", name="Message")


async def say(page, text, intent=None):
    if intent:
        await page.get_by_label("This message will").select_option(label=intent)
    await box(page).fill(text)
    await box(page).press("Enter")
    await expect(box(page)).to_have_value("")


async def test_a_person_starts_amends_replaces_and_answers_from_one_box(api, page, visit):
    await visit("chats")
    await page.get_by_role("link", name="New chat").click()
    await page.get_by_label("Agent").select_option("asker")
    await page.locator("[type=file]").set_input_files({"name": "plan.txt", "mimeType": "text/plain", "buffer": b"x"})
    await say(page, "A sign")
    await expect(turn(page, 0)).to_contain_text("Which name goes on the door?")
    await expect(turn(page, 0).locator(".task-panel")).to_contain_text("Last attemptNumber 1")
    await expect(box(page)).to_be_focused()

    await page.get_by_label("This message will").select_option(label="Amend “A sign”")
    await box(page).fill("In brass")
    await lose_the_reply_to(page, "taskAmend")
    await box(page).press("Enter")
    await expect(page.get_by_text("The server cannot be reached")).to_be_visible()
    await expect(turn(page, 0)).to_contain_text("In brass")
    await say(page, "In brass")
    await expect(turn(page, 0).get_by_text("In brass")).to_have_count(1)
    await say(page, "A plaque", "Replace “A sign”")
    await expect(turn(page, 0).locator(".badge")).to_have_text("Replaced")
    await button(turn(page, 1), "Pause").click()
    await expect(turn(page, 1).locator(".task-panel")).to_contain_text("admin paused it.")
    await button(turn(page, 1), "Resume").click()

    await box(page).fill("Half a thought")
    await page.reload()
    await expect(box(page)).to_have_value("Half a thought")
    await expect(turn(page, 0).get_by_role("link", name="plan.txt")).to_be_visible()
    await turn(page, 1).get_by_label("Your answer").fill("Ada")
    assert await serious_violations(page) == []
    await button(turn(page, 1), "Answer").click()
    await expect(turn(page, 1).locator(".answer")).to_have_text("Ada")
    await expect(turn(page, 1).locator(".decision")).to_contain_text("Ada")

    await page.get_by_role("navigation", name="Breadcrumb").get_by_role("link").click()
    await expect(page.get_by_role("link", name="A sign")).to_contain_text("2 turns")


async def test_an_amendment_whose_task_has_ended_never_becomes_a_new_task(api, page, visit):
    task_id = await send(api, "late & odd/?", "asker", "Too late")
    await visit(f"tasks/{task_id}")
    await page.get_by_role("link", name="late & odd/?").click()
    await page.get_by_label("This message will").select_option(label="Amend “Too late”")
    await box(page).fill("In oak")
    await change(api, "taskCancel", id=json.dumps(task_id))
    await expect(page.locator(".composer")).to_contain_text("That is no longer possible.")
    await box(page).press("Enter")
    await expect(page.locator(".composer").get_by_role("alert").filter(has_text="finished")).to_be_visible()
    await expect(box(page)).to_have_value("In oak")
    await expect(page.locator(".turn")).to_have_count(1)
    await expect(problem_of(box(page))).to_be_empty()


async def test_model_text_is_markdown_and_never_markup(api, page, visit):
    await send(api, "markdown", "reciter", MARKDOWN)
    await visit("chats/open?id=markdown")
    answer = page.locator(".answer")
    await expect(answer.get_by_role("cell", name="16,950")).to_be_visible()
    await expect(answer.locator("strong")).to_have_text("Atlas")
    await expect(answer).to_contain_text("<img src=x onerror=alert(1)>")
    await expect(answer.get_by_role("link")).to_have_text(["chart"])
    await expect(answer.locator("img")).to_have_count(0)
    assert await serious_violations(page) == []


async def test_a_reload_or_an_outage_in_mid_stream_shows_each_word_once(api, page, visit, context):
    words = [f"word{number}" for number in range(120)]
    await send(api, "stream", "reciter", "\n".join(words), input=0.02)
    await visit("chats/open?id=stream")
    answer = page.locator(".answer")
    await expect(answer).to_contain_text("word5")
    await page.reload()
    await expect(answer).to_contain_text("word20")
    await context.set_offline(True)
    await context.set_offline(False)
    await expect(page.locator(".task-panel .badge")).to_have_text("Completed")
    await expect(answer).to_contain_text("word119")
    assert (await answer.inner_text()).split() == words


async def test_an_approval_that_arrives_live_shows_every_digit_of_its_arguments(api, page, visit):
    number = str(2**53 + 1)  # JavaScript's own numbers would round it.
    await visit("chats/open?id=digits")
    await expect(box(page)).to_be_visible()
    await send(api, "digits", "closer", number)
    await expect(page.locator(".proposal")).to_contain_text(number)
