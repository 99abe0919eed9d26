"""GraphiQL, with its scripts served from the npm packages in place of their CDN."""

import json
import re

from playwright.async_api import expect

from tests.browser.tools import IN_BROWSER, MODULES
from tests.support.client import until

pytestmark = IN_BROWSER


async def answer_from_npm(route):
    package, version, path = re.fullmatch(r"https://unpkg\.com/(.+?)@(.+?)/(.+)", route.request.url).groups()
    assert json.loads((MODULES / package / "package.json").read_bytes())["version"] == version
    await route.fulfill(path=MODULES / package / path, headers={"access-control-allow-origin": "*"})


async def test_a_subscription_runs_in_graphiql_with_the_token_of_the_console(server, api, page, visit):
    await page.route("https://unpkg.com/**", answer_from_npm)
    task = await api.create("counter")
    question = await api.wait(task, "QUESTION")
    await page.goto(f"{server.url}/graphql")

    await page.get_by_role("tab", name="WatchTask").click()
    # GraphiQL takes a moment to read the tab's operation, and then saves it.
    await until(lambda: page.evaluate("localStorage['graphiql:query']?.includes('WatchTask')"))
    await page.get_by_role("button", name="Execute query").click()
    result = page.get_by_role("region", name="Result Window")
    await expect(result).to_contain_text("Message 20")

    await api.answer(question["id"], "Yes")
    await expect(result).to_contain_text("Message 40")
