"""A form keeps what was typed, sends what it shows, and explains a refusal beside its cause."""

import json
import signal

from playwright.async_api import expect

from tests.browser.tools import (
    IN_BROWSER,
    button,
    change,
    fill_in_task,
    lose_the_reply_to,
    open_card,
    problem_of,
    section,
    serious_violations,
    state,
)

pytestmark = IN_BROWSER


def text_file(name):
    return {"name": name, "mimeType": "text/plain", "buffer": b"Forty"}


async def test_a_draft_outlasts_a_reload_a_stray_key_another_agent_and_the_token(server, api, page, visit):
    document = "mutation($input: TokenCreateInput!) { tokenCreate(input: $input) { id token userErrors { code } } }"
    first, second = [await api.mutate(document, input={"subject": "ada", "role": "MEMBER"}) for _ in range(2)]
    await page.goto(f"{server.url}/#token={first['token']}")
    await expect(page.get_by_text("ada", exact=True)).to_be_attached()
    await visit("new")
    await fill_in_task(page, "traveller", "Book the offsite")
    await page.get_by_label("City").fill("Lisbon")
    await page.get_by_label("Add files").set_input_files(text_file("list.txt"))
    await page.get_by_label("Agent").select_option("quoter")
    await expect(page.get_by_label("City")).to_have_count(0)
    await page.get_by_label("Agent").select_option("traveller")
    await page.get_by_role("heading", name="New task").click()
    await page.keyboard.press("g")
    await expect(page.get_by_role("heading", name="Goals", exact=True)).to_be_visible()

    await page.goto(f"{server.url}/#token=a-stale-link")
    await expect(page.get_by_text("still signed in as before")).to_be_visible()
    await visit("new")
    await page.reload()
    await change(api, "tokenRevoke", id=json.dumps(first["id"]))
    await page.get_by_label("Token", exact=True).fill(second["token"])
    await button(page, "Sign in").click()

    await expect(page.get_by_role("textbox", name="Request")).to_have_value("Book the offsite")
    await expect(page.get_by_label("City")).to_have_value("Lisbon")
    await page.get_by_label("Nights").fill("2")
    await button(page, "Start task").click()
    await expect(page.get_by_text("“list.txt” was chosen before the page was reloaded")).to_be_visible()
    await button(page, "Discard the draft").click()
    await expect(page.get_by_role("textbox", name="Request")).to_have_value("")


async def test_an_edit_after_a_lost_reply_leads_to_the_task_that_was_made(page, visit):
    await visit("new")
    await fill_in_task(page, "quoter", "Sent once")
    await lose_the_reply_to(page, "taskCreate")
    await button(page, "Start task").click()
    await expect(page.get_by_text("The server cannot be reached")).to_be_visible()
    await fill_in_task(page, "quoter", "Sent once, edited")
    await button(page, "Start task").click()
    await page.get_by_role("link", name="Open the task that was made").click()
    await expect(page).to_have_title("Sent once · Consigne")


async def test_a_button_that_is_clicked_again_after_a_lost_reply_acts_once_even_after_a_reload(api, page, visit):
    document = 'mutation { goalCreate(input: {agent: "quoter", objective: "Q"}) { goal { id } userErrors { code } } }'
    goal = (await api.mutate(document))["goal"]["id"]
    await visit(f"goals/{goal}")
    run, cycles = button(page, "Run a cycle now"), section(page, "Cycles").get_by_role("listitem")
    await lose_the_reply_to(page, "goalRun")
    await run.click()
    await expect(cycles).to_contain_text(["Completed"])

    await page.reload()
    await run.click()
    await expect(page.get_by_text("It has been done once")).to_be_visible()
    counted = await api.query("query($id: ID!) { tasks(filter: {goalId: $id}) { totalCount } }", id=goal)
    assert counted["tasks"]["totalCount"] == 1
    await run.click()
    await expect(cycles).to_have_count(2)


async def test_a_pause_whose_reply_was_lost_does_not_swallow_a_later_pause(api, page, visit):
    task = await api.create("asker")
    await api.wait(task, "QUESTION")
    await visit(f"tasks/{task}")
    await lose_the_reply_to(page, "taskPause")
    await button(page, "Pause").click()
    await button(page, "Resume").click()
    await expect(state(page)).to_have_text("Waiting")

    await button(page, "Pause").click()
    await expect(state(page)).to_have_text("Paused")


async def test_an_upload_locks_the_form_and_stops_when_it_is_cancelled_or_left(server, api, page, visit):
    await visit("new")
    await fill_in_task(page, "quoter", "Uploaded slowly")
    await page.get_by_label("Add files").set_input_files([text_file("kept.txt"), text_file("secret.txt")])
    server.signal(signal.SIGSTOP)  # Stalls the upload.
    try:
        for stop in (button(page, "Cancel"), page.get_by_role("link", name="Back")):
            await button(page, "Start task").click()
            await expect(page.get_by_text("Uploading kept.txt")).to_be_visible()
            await expect(button(page, "Remove secret.txt")).to_be_disabled()
            await stop.click()
            await expect(page.get_by_text("Uploading kept.txt")).to_be_hidden()
    finally:
        server.signal(signal.SIGCONT)

    await visit("new")
    await button(page, "Remove secret.txt").click()
    await button(page, "Start task").click()
    await expect(section(page, "Request").get_by_role("link")).to_contain_text(["kept.txt"])
    made = await api.query('{ tasks(filter: {text: "Uploaded slowly"}) { nodes { origin { files { name } } } } }')
    assert made["tasks"]["nodes"] == [{"origin": {"files": [{"name": "kept.txt"}]}}]


async def test_a_wrong_value_is_explained_beside_its_field_even_in_a_folded_section(page, visit, tmp_path):
    await visit("new")
    await fill_in_task(page, "quoter", "Refused")
    limit, files = page.get_by_label("Cost limit"), page.get_by_label("Add files")
    await page.get_by_text("Limits", exact=True).click()
    for wrong in ("-1", "1e30"):  # The browser refuses the first, and the server the second.
        await limit.fill(wrong)
        await expect(problem_of(limit)).to_be_hidden()
        await page.get_by_text("Limits", exact=True).click()
        await button(page, "Start task").click()
        await expect(limit).to_be_focused()
        await expect(problem_of(limit)).to_be_in_viewport()
    assert await serious_violations(page) == []
    await limit.fill("")

    (moved := tmp_path / "moved.txt").write_text("Soon gone")
    await files.set_input_files(moved)
    moved.unlink()
    await button(page, "Start task").click()
    await expect(problem_of(files)).to_contain_text("“moved.txt” cannot be read")
    await button(page, "Remove moved.txt").click()
    await files.set_input_files({"name": "huge.bin", "mimeType": "", "buffer": bytes(1_000_001)})
    await button(page, "Start task").click()
    await expect(problem_of(files)).to_contain_text("“huge.bin” (1 MB) was not uploaded")
    await expect(problem_of(files)).to_contain_text("1,000,000")


async def test_a_typed_value_has_real_controls_and_comes_back_filled_in_when_the_agent_refuses_it(api, page, visit):
    task = await api.create("host")
    await visit(f"tasks/{task}")
    asked = open_card(page)
    await asked.get_by_label("Day").fill("2030-01-07")
    await asked.get_by_label("Arrival").fill("2030-01-08T18:30")
    await asked.get_by_label("Deposit").fill("12,50")
    for _ in range(2):
        await button(asked, "Add to Guests").click()
    await asked.get_by_label("Name").nth(1).fill("Ada")
    await button(asked, "Remove Guests 1").click()
    await expect(asked.get_by_label("Name")).to_have_count(1)
    await asked.get_by_label("Age", exact=True).fill("0")
    await asked.get_by_label("Kind of Payment").select_option("Transfer")
    await asked.get_by_label("Iban").fill("FR76")
    await button(asked, "Add to Extras").click()
    await asked.get_by_label("Extras 1: name").fill("towels")
    await asked.get_by_label("Extras 1: value").fill("02")
    assert await serious_violations(page) == []
    await button(asked, "Answer").click()
    await expect(problem_of(asked.get_by_label("Deposit"))).to_contain_text("no commas")
    await asked.get_by_label("Deposit").fill("1234567890123456.78")
    await button(asked, "Answer").click()
    await expect(problem_of(asked.get_by_label("Age", exact=True))).to_be_visible()
    await asked.get_by_label("Age", exact=True).fill("36")
    await button(asked, "Answer").click()

    await expect(asked).to_contain_text("day: We are closed on Mondays")
    await asked.get_by_label("Day").fill("2030-01-08")
    await page.mouse.move(0, 0)  # The new card's button may have slid under the pointer, and would ignore one click.
    await button(asked, "Answer").click()
    await expect(asked).to_contain_text("Waiting for a signal")
    await asked.get_by_label("Name").fill("Ada")
    await button(asked, "Send the signal").click()

    await expect(state(page)).to_have_text("Completed")
    assert (await api.task(task, "outcome { data }"))["outcome"]["data"] == {
        "day": "2030-01-08",
        "arrival": "2030-01-08T18:30:00+01:00",
        "deposit": "1234567890123456.78",
        "voucher": None,
        "guests": [{"name": "Ada", "age": 36, "escort": None}],
        "payment": {"method": "transfer", "iban": "FR76"},
        "extras": {"towels": 2},
    }


async def test_a_replacement_keeps_the_parts_of_the_contract_that_were_not_edited(api, page, visit):
    contract = {
        "deliverable": "A sign\nin brass",
        "constraints": ["Do not order\nbefore Friday"],
        "deliverTo": [{"transport": "archive", "to": None}, {"transport": "archive", "to": "Ada"}],
    }
    task = await api.create("asker", contract=contract)
    await visit(f"tasks/{task}/replace")
    await button(page, "Replace the task").click()
    await expect(section(page, "Details")).to_contain_text("Replaces")

    replaced = await api.task(task, "replacedBy { contract { deliverable constraints deliverTo { transport to } } }")
    assert replaced["replacedBy"]["contract"] == contract


async def test_removing_one_of_two_files_of_the_same_name_still_asks_for_the_other_after_a_reload(page, visit):
    await visit("new")
    await page.get_by_label("Add files").set_input_files([text_file("scan.txt"), text_file("scan.txt")])
    await button(page, "Remove scan.txt").first.click()
    await page.reload()
    await expect(page.locator(".file")).to_have_text(["scan.txtAdd it again"])
