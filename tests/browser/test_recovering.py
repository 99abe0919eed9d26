"""Upgrading a task, reading a tool again and forking, from the task's page."""

from playwright.async_api import expect

from tests.browser.tools import IN_BROWSER, button, section, state

pytestmark = IN_BROWSER

APP = """
import os
from pathlib import Path
from consigne import App, Effect

app = App()

@app.tool(effect=Effect.READ)
def price() -> int:
    return int(Path("price").read_text())

@app.tool()
def charge(amount: int) -> None:
    with Path("charges").open("a") as charges:
        print(amount, file=charges)

@app.agent(version=os.environ["VERSION"])
async def order(ctx):
    await ctx.ask("Address?" if os.environ["VERSION"] == "1" else "Where to?", ["Lyon"])
    amount = await ctx.call(price)
    assert amount > 0
    await ctx.call(charge, amount)
    return f"Charged {amount}"
"""


async def test_a_task_is_upgraded_rescued_and_forked(serve, page):
    (serve.folder / "shop.py").write_text(APP)
    (serve.folder / "price").write_text("0")
    server = serve("shop.py", env={"VERSION": "1"})
    async with server.client() as api:
        task = await api.create("order", "A lamp")
        await api.wait(task, "QUESTION")
    server.terminate()
    server.env["VERSION"] = "2"
    server.start()
    await page.goto(f"{server.url}/#token={server.token}")
    await page.goto(f"{server.url}/#/tasks/{task}")

    await button(page, "Lyon").click()
    await expect(page.get_by_text("at this task's version now")).to_be_visible()
    await button(page, "Upgrade").click()
    await button(page, "Upgrade the task").click()
    await expect(section(page, "Request")).to_contain_text("Unused answer by admin")
    await button(page, "Lyon").click()
    await expect(state(page)).to_have_text("Failed")

    (serve.folder / "price").write_text("40")
    record = section(page, "Record")
    await record.get_by_text("price").click()
    await button(page, "Read again").click()
    await button(page, "Retry the task").click()
    await expect(state(page)).to_have_text("Completed")
    await expect(record).to_contain_text("Superseded")

    await button(page, "Fork from here").click()
    await button(page, "Fork the task").click()
    await expect(section(page, "Details")).to_contain_text("Forked from")
    await expect(state(page)).to_have_text("Completed")
    await expect(section(page, "Record")).to_contain_text("From the original")
    assert (serve.folder / "charges").read_text() == "40\n"
