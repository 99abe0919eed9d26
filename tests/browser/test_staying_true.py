"""Pages stay accurate as tasks and Goals change, and offer only the actions that can succeed."""

import asyncio
import json
import subprocess

from playwright.async_api import expect

from tests.browser.tools import APP, IN_BROWSER, button, change, problem_of, section, serious_violations, state
from tests.support.processes import CONSIGNE, environment

pytestmark = IN_BROWSER


async def test_a_finished_task_shows_later_sends_and_follow_ups_and_a_history_that_says_what_happened(api, page, visit):
    files = [{"name": "brief.txt", "text": "Oak"}]
    task = await api.create("buyer", files=files, contract={"deliverTo": [{"transport": "archive"}]})
    question, id = await api.wait(task, "QUESTION"), json.dumps(task)
    await change(api, "taskPause", id=id)
    await change(api, "taskResume", id=id)
    await api.answer(question["id"], "Meridian")
    done = await api.finished(task, "outcome { followUps { id } } origin { files { id } }")
    await visit(f"tasks/{task}")
    await expect(section(page, "Files")).to_contain_text("stored as order.txt")
    await expect(button(page, "Send by archive")).to_have_count(2)
    await page.get_by_label("History").check()
    told = [
        "place_order succeeded",
        "place_order started",
        "answered “Meridian”",
        "Lifted the pause",
        "Asked for a pause",
    ]
    await expect(section(page, "Record").get_by_role("listitem")).to_contain_text(told)

    await change(api, "fileDeliver", fileId=json.dumps(done["origin"]["files"][0]["id"]))
    await expect(section(page, "Files")).to_contain_text("stored as brief.txt")
    accept = "mutation($id: ID!) { followUpAccept(id: $id) { task { id } userErrors { code } } }"
    follow_up = (await api.mutate(accept, **done["outcome"]["followUps"][0]))["task"]["id"]
    await expect(page.get_by_role("link", name="Get a quote for matching chairs")).to_be_visible()
    await api.finished(follow_up)
    await change(api, "taskDelete", id=json.dumps(follow_up))
    await page.reload()
    await expect(page.get_by_text("Started, and since deleted")).to_be_visible()


async def test_a_cancelled_child_shows_the_reason_and_its_parent_offers_no_retry(api, page, visit):
    task = await api.create("manager")
    seen = await api.until(task, "delegations { nodes { child { id } } }", lambda seen: seen["delegations"]["nodes"])
    child = seen["delegations"]["nodes"][0]["child"]["id"]
    await change(api, "taskCancel", id=json.dumps(child), reason='"We rent them instead"')
    await visit(f"tasks/{child}")
    await expect(page.get_by_role("article").last).to_contain_text("We rent them instead")
    await visit(f"tasks/{task}")
    await expect(state(page)).to_have_text("Failed")
    await expect(button(page, "Retry")).to_be_disabled()


async def test_a_goal_says_why_it_paused_itself_and_is_not_closed_by_a_low_limit(api, page, visit):
    await visit("goals")
    goal = (
        '{agent: "reconciler", objective: "Keeps failing", everySeconds: 0.01, limits: {cost: 9}, shareBudget: false}'
    )
    await change(api, "goalCreate", input=goal)
    await page.get_by_role("link", name="paused itself after 3 failed cycles").click()
    await expect(page.get_by_role("article").filter(has_text="The ledger is locked")).to_be_visible()
    await expect(button(page, "Run a cycle now")).to_be_disabled()
    await button(page, "Set limits").click()
    await page.get_by_label("Token limit").fill("0")
    await button(page, "Save limits").click()
    await expect(section(page, "Limits of each cycle")).to_contain_text("0 tokens")
    await button(page, "Edit").click()
    await page.get_by_label("Most cycles").fill("2")
    await button(page, "Save").click()
    await expect(problem_of(page.get_by_label("Most cycles"))).to_contain_text("would close the Goal for good")


async def test_coming_back_to_the_list_finds_its_filter_and_its_place(api, page, visit):
    await asyncio.gather(*(api.create("quoter", f"Yak {number}") for number in range(55)))
    await visit("tasks?text=yak")
    await page.get_by_role("button", name="Show more").click()
    last = page.locator(".row").nth(54)
    for back in (page.go_back, page.get_by_label("Breadcrumb").get_by_role("link").click):
        await last.click()
        await expect(state(page)).to_be_visible()
        await back()
        await expect(last).to_be_in_viewport()
        await expect(page.get_by_label("Search")).to_have_value("yak")


async def test_a_page_on_one_server_follows_another_on_postgresql_and_tells_of_a_restore(serve, postgres_url, page):
    first = serve(APP, postgres_url, wait=False)
    second = serve(APP, postgres_url, args=["--no-worker"])
    first.wait_until_ready()
    async with first.client() as api:
        task = await api.create("asker")
        await page.goto(f"{second.url}/#token={second.token}")
        await page.get_by_role("link", name="Inbox").click()
        await page.get_by_label("Your answer").fill("Mine")
        await api.answer((await api.wait(task, "QUESTION"))["id"], "Theirs")
        await expect(page.get_by_text("Yours was not sent. admin answered “Theirs”.")).to_be_visible()

        await api.wait(await api.create("asker"), "QUESTION")
        restored = [*CONSIGNE, "restored", "--db", postgres_url]
        await asyncio.to_thread(subprocess.run, restored, env=environment(), check=True)
        await page.reload()
        await expect(page.get_by_text("before each effect of 1 earlier task")).to_be_visible()
        assert await serious_violations(page) == []
