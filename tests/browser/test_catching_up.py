"""Every reader shows each message once, whatever happens to its page, its token or the server."""

import asyncio
import re
import sqlite3
from contextlib import closing
from urllib.parse import urlencode

import pytest
from playwright.async_api import expect

from tests.browser.tools import APP, IN_BROWSER, button, open_card, recipe, section, state
from tests.support.processes import ROOT

pytestmark = IN_BROWSER


def messages(count, first=1):
    return [f"Message {number}" for number in range(first, count + 1)]


def python_recipe(name):
    namespace = {}
    exec(recipe(f"{name}.py"), namespace)
    return namespace[name]


async def token_for(server, api, task):
    owner = (await api.task(task, "owner"))["owner"]
    return await python_recipe("mint")(server.url, server.token, owner, task)


def copy_database(source, target):
    with closing(sqlite3.connect(source)) as reader, closing(sqlite3.connect(target)) as writer:
        reader.backup(writer)


async def go_on(api, task):
    await api.answer((await api.wait(task, "QUESTION"))["id"], "Yes")


@pytest.mark.parametrize("front_end", ["console", "apollo"])
async def test_a_page_shows_every_message_once_when_reopened_and_through_a_restart(
    front_end, server, api, site, context, page, visit
):
    task = await api.create("counter")
    link = f"{server.url}/#/tasks/{task}"
    if front_end == "apollo":
        token = await token_for(server, api, task)
        link = f"{site}/#{urlencode({'server': server.url, 'task': task, 'token': token})}"
    await page.goto(link)
    await expect(page.locator(".message")).to_have_text(messages(20))
    await page.close()

    await go_on(api, task)
    page = await context.new_page()
    await page.goto(link)
    await expect(page.locator(".message")).to_have_text(messages(40))

    await page.get_by_role("textbox").fill("Yes")
    await button(page, "Answer").click()
    await expect(page.get_by_text("Message 43")).to_be_attached()
    await asyncio.to_thread(server.restart)
    await go_on(api, task)
    await expect(page.get_by_text("Counted").first).to_be_visible()
    await expect(page.locator(".message")).to_have_text(messages(60))


async def test_an_open_page_starts_again_from_a_database_that_was_restored_from_a_backup(serve, page):
    database, backup = serve.folder / "live.db", serve.folder / "backup.db"
    server = serve(APP, str(database))
    async with server.client() as api:
        task = await api.create("counter")
        await api.wait(task, "QUESTION")
        copy_database(database, backup)
        await page.goto(f"{server.url}/#token={server.token}")
        await page.goto(f"{server.url}/#/tasks/{task}")
    await page.get_by_label("Your answer").fill("Yes")
    await button(page, "Answer").click()
    await expect(page.locator(".message")).to_have_text(messages(40))
    await expect(page.get_by_text("Go on after 40?")).to_be_visible()

    await asyncio.to_thread(server.terminate)
    copy_database(backup, database)
    await asyncio.to_thread(server.start)
    await expect(page.locator(".message")).to_have_text(messages(20))
    await expect(open_card(page)).to_contain_text("Go on after 20?")
    await open_card(page).get_by_label("Your answer").fill("Yes")
    await button(page, "Answer").click()
    await expect(page.locator(".message")).to_have_text(messages(40))


async def test_the_minted_token_reaches_one_task_and_the_snapshot_query_reads_it(server, api):
    task, other = await api.create("quoter", "Meridian"), await api.create("quoter")
    await api.finished(task)
    snapshot = re.search(r"```graphql\n(.*?)```", (ROOT / "docs/front-ends.md").read_text("utf-8"), re.DOTALL)[1]
    async with server.client(await token_for(server, api, task)) as confined:
        assert (await confined.query(snapshot, id=task))["task"]["progress"] == [
            {"text": "Quoted €21,200 for 40 desks"}
        ]
        assert await confined.task(other) is None


async def test_the_apollo_recipe_is_the_code_of_the_example():
    assert recipe("client.ts") == (ROOT / "examples/apollo/client.ts").read_text("utf-8")


async def test_streamed_text_of_a_repeated_call_takes_the_place_of_the_earlier_try(api, page, visit):
    await visit(f"tasks/{await api.create('drafter')}")
    await expect(section(page, "Progress")).to_contain_text("No messages yet")
    await button(page, "Ready").click()
    await expect(state(page)).to_have_text("Completed")
    await expect(page.locator(".output")).to_have_text(["The final text"])


async def test_going_offline_is_shown_and_keeps_what_was_typed(api, context, page, visit):
    task = await api.create("counter")
    await visit(f"tasks/{task}")
    await page.get_by_label("Your answer").fill("Half typed")

    await context.set_offline(True)
    await button(page, "Answer").click()
    await expect(page.get_by_text("The server cannot be reached")).to_be_visible()
    await expect(page.get_by_text("Offline")).to_be_visible()
    await context.set_offline(False)

    await expect(page.get_by_text("Offline")).to_be_hidden()
    await expect(page.get_by_text("The server cannot be reached")).to_be_hidden()
    await expect(page.get_by_label("Your answer")).to_have_value("Half typed")
    await button(page, "Answer").click()
    await expect(page.locator(".message")).to_have_text(messages(40))


async def test_a_long_task_shows_its_latest_messages_and_first_children_then_more_on_request(api, page, visit):
    task = await api.create("crowd", "450 30")
    await api.wait(task, "QUESTION")
    await visit(f"tasks/{task}")
    await expect(state(page)).to_have_text("Waiting")
    await expect(page.locator(".message")).to_have_text(messages(450, first=251))
    children = section(page, "Delegations").get_by_role("link")
    await expect(children).to_have_count(12)

    await button(page, "Show earlier messages").click()
    await section(page, "Delegations").get_by_role("button", name="Show more").click()

    await expect(page.locator(".message", has_text="Message")).to_have_text(messages(450))
    await expect(children).to_have_text([f"Quote {number}" for number in range(30)])
