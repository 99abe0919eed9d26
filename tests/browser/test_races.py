"""When two people act at once, no card moves or misleads, and nobody's typing is lost."""

import json

from playwright.async_api import expect

from tests.browser.tools import IN_BROWSER, button, card, change, section, serious_violations

pytestmark = IN_BROWSER

APPROVED_OUTCOME = {"approvals": ["OUTCOME"]}


async def beat_the_page_to(page, mutation, rival_arguments):
    """Runs a rival mutation after the page has sent its own, and before the server gets that."""
    script = """([mutation, query]) => {
        const send = window.fetch;
        window.fetch = async (url, request) => {
            if (request.body.includes(mutation)) await send(url, { ...request, body: JSON.stringify({ query }) });
            return send(url, request);
        };
    }"""
    await page.evaluate(script, [mutation, f"mutation {{ {mutation}({rival_arguments}) {{ __typename }} }}"])


async def test_whoever_loses_a_race_is_told_who_won_and_it_stays_on_the_page(api, page, visit):
    question = await api.wait(await api.create("asker", "Raced question"), "QUESTION")
    approval = await api.wait(await api.create("quoter", "Raced approval", contract=APPROVED_OUTCOME), "APPROVAL")
    doubt = await api.wait(
        await api.create("payer", "Raced verdict"), "VERIFICATION", "... on VerificationWait { call { id } }"
    )
    await beat_the_page_to(page, "questionAnswer", f'waitId: "{question["id"]}", answer: "Northwind"')
    await beat_the_page_to(page, "approvalDecide", f'waitId: "{approval["id"]}", approve: false, note: "Too dear"')
    await beat_the_page_to(page, "callVerify", f'callId: "{doubt["call"]["id"]}", verdict: HAPPENED, result: "TX-1"')

    await visit("inbox")
    await card(page, "Raced question").get_by_label("Your answer").fill("Meridian")
    await button(card(page, "Raced question"), "Answer").click()
    await button(card(page, "Raced approval"), "Approve").click()
    await card(page, "Raced verdict").get_by_role("button", name="It did not happen").click()

    told = {
        "Raced question": "answered “Northwind”",
        "Raced approval": "declined it, with the note “Too dear”",
        "Raced verdict": "said that it happened and gave “TX-1”",
    }
    for pause_ms in (0, 2000):
        await page.wait_for_timeout(pause_ms)
        for title, decision in told.items():
            await expect(card(page, title).get_by_role("status")).to_contain_text("Your reply was not used")
            await expect(card(page, title).get_by_role("status")).to_contain_text(decision)
        later = await api.create("asker", f"Later {pause_ms}")
        await expect(card(page, f"Later {pause_ms}")).to_be_visible()
        await change(api, "taskCancel", id=json.dumps(later))
    assert await serious_violations(page) == []
    await button(card(page, "Raced question"), "Dismiss").click()
    await expect(card(page, "Raced question")).to_have_count(0)


async def test_a_refused_button_says_why_after_it_has_gone(api, page, visit):
    task = await api.create("asker")
    await visit(f"tasks/{task}")
    await beat_the_page_to(page, "taskPause", f'id: "{task}"')
    await button(page, "Pause").click()
    await expect(button(page, "Resume")).to_be_visible()
    await expect(page.get_by_role("status").filter(has_text="Pause: ")).to_contain_text("already")


async def test_a_card_that_closes_moves_nothing_and_keeps_a_half_typed_answer(api, page, visit):
    waits = [await api.wait(await api.create("asker", "Half typed"), "QUESTION")]
    for title in ("First effect", "Second effect"):
        waits.append(await api.wait(await api.create("quoter", title, contract=APPROVED_OUTCOME), "APPROVAL"))
    await visit("inbox")
    answer, second = card(page, "Half typed").get_by_label("Your answer"), card(page, "Second effect")
    await answer.fill("Ada Lovel")
    await button(card(page, "First effect"), "Approve").hover()
    place = await second.bounding_box()

    await api.answer(waits[0]["id"], "A name so long that it needs more lines than the buttons had. " * 9)
    await change(api, "approvalDecide", waitId=json.dumps(waits[1]["id"]), approve="true")
    await expect(card(page, "First effect")).to_contain_text("approved it")
    assert await second.bounding_box() == place
    await page.keyboard.type("ting")
    await page.mouse.down()
    await page.mouse.up()

    await expect(card(page, "Half typed")).to_contain_text("Yours was not sent")
    await expect(answer).to_have_value("Ada Lovelting")
    await button(second, "Decline").click()
    await expect(second).to_contain_text("declined it")


async def test_a_button_that_slides_under_a_resting_pointer_is_not_pressed(api, page, visit):
    await visit(f"tasks/{await api.create('pair')}")
    await expect(button(page, "Yes")).to_have_count(2)
    await button(page, "Yes").first.click()
    await button(page, "Dismiss").focus()
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("article")).to_have_count(1)
    await page.mouse.down()
    await page.mouse.up()
    await expect(page.get_by_text("This has just moved under your pointer")).to_be_visible()


async def test_each_try_of_a_call_has_its_own_numbered_card(api, page, visit):
    task = await api.create("payer")
    await visit(f"tasks/{task}")
    await expect(page.get_by_role("article").filter(has_text="pay_invoice can run again at once")).to_be_visible()
    await button(page, "It did not happen: let it run again").click()
    await expect(page.get_by_role("heading", name="Did this happen?")).to_contain_text(["Try 1", "Try 2"])
    await page.mouse.down()
    await page.mouse.up()
    await page.get_by_label("Its result").last.fill("TX-2")
    await button(page, "It happened").click()
    assert (await api.finished(task, "calls { totalCount }"))["calls"]["totalCount"] == 2


async def test_each_try_of_a_send_has_its_own_numbered_card_too(api, page, visit):
    contract = {"deliverTo": [{"transport": "courier"}]}
    await visit(f"tasks/{await api.create('quoter', files=[{'name': 'a.txt', 'text': 'A'}], contract=contract)}")
    await button(page, "Send by courier").click()
    await button(page, "It did not happen: send it again").click()
    await expect(page.get_by_role("heading", name="Did this happen?")).to_contain_text(["Try 1", "Try 2"])
    await button(page, "It happened").click()
    await page.get_by_label("History").check()
    await expect(section(page, "Record").get_by_text("The delivery of a.txt")).to_contain_text(["Sent", "Unknown"])


async def test_an_amendment_a_plan_and_a_replacement_show_the_other_change_and_then_go_through(api, page, visit):
    task = await api.create("asker", "Name the door", priority=7, plan=[{"title": "Ask"}])
    id = json.dumps(task)
    await visit(f"tasks/{task}")
    meanwhile = page.locator(".other-change")

    await button(page, "Amend").click()
    await page.get_by_label("Amendment", exact=True).fill("In brass")
    await change(api, "taskAmend", id=id, input='{expectedRevision: 1, text: "In capitals"}')
    await button(page, "Send the amendment").click()
    await expect(meanwhile).to_contain_text("In capitals")
    await button(page, "Close").click()
    await button(page, "Amend").click()
    await button(page, "Send the amendment").click()
    await expect(section(page, "Request")).to_contain_text("In brass")

    await button(page, "Edit plan").click()
    await page.get_by_label("Step 1", exact=True).fill("Ask nicely")
    await change(api, "planEdit", taskId=id, expectedVersion=1, steps='[{title: "Guess"}]')
    await button(page, "Save the plan").click()
    await expect(meanwhile).to_contain_text("Guess")
    await expect(page.get_by_text("someone else got there first")).to_be_in_viewport(ratio=0.9)
    await button(page, "Save the plan").click()
    await section(page, "Plan").get_by_text("Earlier versions").click()
    await expect(section(page, "Plan").get_by_role("listitem")).to_have_text(["Ask nicely", "Guess", "Ask"])

    await button(page, "Replace").click()
    await page.get_by_label("In capitals").uncheck()
    await page.keyboard.press("Enter")
    await change(api, "taskAmend", id=id, input='{expectedRevision: 3, text: "By Friday"}')
    await button(page, "Replace the task").click()
    await expect(meanwhile).to_contain_text("By Friday")
    await button(page, "Replace the task").click()
    await expect(section(page, "Details")).to_contain_text("Replaces")
    assert (await api.task(task, "replacedBy { priority origin { request } }"))["replacedBy"] == {
        "priority": 7,
        "origin": {"request": "Name the door\n\nIn brass\n\nBy Friday"},
    }


async def test_rewording_a_step_that_the_agent_finishes_meanwhile_keeps_both(api, page, visit):
    task = await api.create("buyer", contract={"approvals": ["EFFECTS"]})
    question = await api.wait(task, "QUESTION")
    await visit(f"tasks/{task}")
    await button(page, "Edit plan").click()
    await page.get_by_label("Step 3", exact=True).fill("Agree on two suppliers")
    await api.answer(question["id"], "Meridian")
    await api.wait(task, "APPROVAL")
    await button(page, "Save the plan").click()
    await expect(page.get_by_role("dialog")).to_contain_text("the agent has finished “Agree on a supplier”")
    await button(page, "Save the plan").click()
    await expect(section(page, "Plan").get_by_role("listitem")).to_contain_text(["Agree on a supplier", "Agree on two"])


async def test_two_edits_of_a_goal_are_both_kept(api, page, visit):
    document = 'mutation { goalCreate(input: {agent: "quoter", objective: "Old"}) { goal { id } userErrors { code } } }'
    goal = (await api.mutate(document))["goal"]["id"]
    await visit(f"goals/{goal}")
    await button(page, "Edit").click()
    await page.get_by_label("Objective").fill("Mine")
    await change(api, "goalUpdate", id=json.dumps(goal), input="{contract: {approvals: [EFFECTS]}}")
    await button(page, "Save").click()
    await expect(page.locator(".other-change dl")).to_have_text("ApprovalsEffects")
    await button(page, "Save").click()
    await expect(page.locator("h1")).to_contain_text("Mine")
    await expect(section(page, "Contract")).to_contain_text("Effects")


async def test_waits_that_take_the_same_reply_are_answered_together_and_a_lost_race_is_reported(api, page, visit):
    tasks = [await api.create("quoter", title, contract=APPROVED_OUTCOME) for title in "ABCD"]
    waits = [await api.wait(task, "APPROVAL") for task in tasks]
    await api.create("asker", "Unlike")
    await visit("inbox")
    await page.get_by_label("Select A", exact=True).check()
    await expect(page.get_by_label("Select Unlike")).to_be_disabled()
    await button(page, "Select all 4 alike").click()
    await page.get_by_label("Select B", exact=True).uncheck()
    await button(page, "Answer together…").click()
    dialog = page.get_by_role("dialog")
    await expect(dialog.get_by_role("listitem")).to_have_count(3)
    await change(api, "approvalDecide", waitId=json.dumps(waits[2]["id"]), approve="false")
    await expect(dialog.get_by_role("listitem").filter(has_text="C quotes")).to_contain_text("declined it")
    assert await serious_violations(page) == []
    await button(dialog, "Approve").click()

    await expect(dialog).to_contain_text("Your reply was used for 2 of 3 waits")
    await expect(dialog.get_by_role("listitem")).to_contain_text(["admin declined it"])
    await button(dialog, "Close").click()
    await expect(page.get_by_text("approved it")).to_have_count(2)
    await expect(button(card(page, "B"), "Approve")).to_be_visible()
