"""`check` predicts what a deployment then really does, for each change in the table of the docs."""

import asyncio
import re
from dataclasses import field, make_dataclass

import pytest

from consigne import App, Effect, Verification
from consigne.models import ALL_TABLES, Task, Wait
from consigne.models.db.database import DatabaseError
from consigne.testing import TestEngine
from tests.support.client import until
from tests.support.processes import ROOT
from tests.support.tasks import begin, deploy, events, kinds, respond, state, summary

CHANGES = {
    "Change a tool's body, timeout or retries": "body",
    "Add a step after the task's wait": "later_step",
    "Reorder calls": "reordered",
    "Add a READ call whose result the recorded steps do not use": "extra_read",
    "Remove a READ call": "no_stock",
    "Add a field with a default to a result type": "optional_field",
    "Rename a tool, with `formerly=`": "renamed formerly",
    "Reword a question, with `formerly=`": "reworded formerly",
    "Reword a question that has a key": "reworded_keyed",
    "Add a version and keep the old one": "version_2 version_1",
    "Add a required field to a result type": "required_field",
    "Add a required field to the input type": "required_input",
    "Raise an error on the recorded path": "bug",
    "Rename a tool": "renamed",
    "Change an effect's arguments": "arguments",
    "Add an effect before a recorded one": "extra_effect",
    "Remove an effect": "no_reserve",
    "Change a delegation's request": "request",
    "Reword a question": "reworded",
    "Remove a choice that was chosen": "choices",
    "Change the arguments of a READ call whose result is used": "read_arguments",
    "Rename an agent": "agent_name",
    "Remove a version that tasks need": "version_2",
}
PAGE = (ROOT / "docs" / "deploying.md").read_text("utf-8")
TABLE = dict(re.findall(r"^\| (.+?) \| `?(safe|[A-Z_]+)`? \|", PAGE.partition("## Safe and")[2], re.MULTILINE))


def shop(ran, change=""):
    """An app with those changes. `ran` gets the name of each tool that runs, with a "!" for an effect."""
    app, has = App(), change.split().__contains__
    fields = [("amount", int)] + [("currency", str)] * has("required_field")
    Quote = make_dataclass("Quote", fields + [("tax", int, field(default=0))] * has("optional_field"))
    Order = make_dataclass("Order", [("item", str)] + [("colour", str)] * has("required_input"))

    @app.tool(effect=Effect.READ)
    async def price(item: str) -> Quote:
        ran.append("price")
        return Quote(9 if has("body") or has("read_arguments") else 5)

    @app.tool(effect=Effect.READ)
    async def stock(where: str) -> int:
        ran.append("stock")
        return 1

    @app.tool(
        "hold" if has("renamed") else "reserve", formerly=["reserve"] if has("formerly") and has("renamed") else []
    )
    async def reserve(amount: int) -> None:
        ran.append("reserve!")

    @app.tool(timeout=5 if has("body") else None)
    async def notify(text: str) -> None:
        ran.append(f"{text}!")

    @app.agent()
    async def packer(ctx):
        await ctx.call(notify, "packed")
        return "packed"

    async def order(ctx):
        if has("reordered"):
            await ctx.call(stock, "here")
        quote = await ctx.call(price, ctx.input.item + "s" * has("read_arguments"))
        if not has("reordered") and not has("no_stock"):
            await ctx.call(stock, "here")
        spare = await ctx.call(stock, "there") if has("extra_read") else 0
        assert not has("bug")
        if has("extra_effect"):
            await ctx.call(notify, "welcome")
        if not has("no_reserve"):
            await ctx.call(reserve, quote.amount + has("arguments"))
        await (await ctx.delegate(packer, "Wrap it" if has("request") else "Pack it")).outcome()
        formerly = ["Address?"] if has("reworded") and has("formerly") else []
        address = await ctx.ask("Where to?" if has("reworded") else "Address?", formerly=formerly)
        choices = ["air", "rail" if has("choices") else "sea"]
        way = await ctx.ask("By what?" if has("reworded_keyed") else "How?", choices, key="way")
        await ctx.wait_for_signal("paid")
        if has("later_step"):
            await ctx.call(stock, f"later {spare}")
        await ctx.call(notify, "sent")
        return f"{address} by {way}"

    async def other_order(ctx):
        raise AssertionError("The task keeps its version.")

    name = "purchase" if has("agent_name") else "order"
    if has("version_1") or not has("version_2"):
        app.agent(name, input_type=Order, version="1")(order)
    if has("version_2"):
        app.agent(name, input_type=Order, version="2")(other_order if has("version_1") else order)
    return app


async def waiting_order(engine):
    task = await engine.submit("order", input={"item": "lamp"})
    await respond(engine, task, "QUESTION", "Lyon")
    await respond(engine, task, "QUESTION", "sea")
    return task


async def what_happened(engine, task):
    task, waits = await engine.get(task.id), await engine.waits(task.id)
    if task.state == "WAITING":
        return "LOSES_ANSWER" if waits[0].question else {"DIVERGENCE": "DIVERGES"}[waits[0].approval.kind]
    return {"COMPLETED": "safe", "FAILED": "FAILS", "QUEUED": "NO_WORKER"}[task.state]


async def test_the_check_predicts_each_change_in_the_table_of_the_docs(start, db_url):
    assert TABLE.keys() == CHANGES.keys()
    ran = []
    engine = await start(shop(ran))
    for description, change in CHANGES.items():
        await deploy(engine, shop(ran))
        task = await waiting_order(engine)
        ran.clear()
        report = await shop(ran, change).check(db_url)
        predicted = [(group.kind, group.task_ids) for group in report.groups] or [("safe", [task.id])]
        assert (predicted, report.checked, ran) == ([(TABLE[description], [task.id])], 1, []), description

        await deploy(engine, shop(ran, change))
        await engine.signal_task(task.id, "paid")
        await engine.settle()
        expected = "DIVERGES" if TABLE[description] == "UNCERTAIN" else TABLE[description]
        assert await what_happened(engine, task) == expected, description
        assert [name for name in ran if "!" in name] == ["sent!"] * (expected == "safe"), description
        if expected == "safe":
            assert await summary(engine, task) == "Lyon by sea"
        elif expected != "FAILS":
            await engine.cancel_task(task.id)


async def everything_in(engine):
    return {model: [vars(row) for row in await engine.db.select(model, order="id")] for model in ALL_TABLES}


async def test_the_check_writes_nothing_and_groups_tasks_by_cause(start, db_url):
    ran = []
    engine = await start(shop(ran), heartbeat_seconds=3000, lease_seconds=9000)
    tasks = [await waiting_order(engine) for _ in range(2)] + [await engine.submit("order", input={"item": "pen"})]
    await engine.pause_task(tasks[0].id)
    before = await everything_in(engine)

    (failing,) = (await shop(ran, "required_field").check(db_url)).groups
    assert sorted(failing.task_ids) == [task.id for task in tasks]
    assert "price" in failing.cause and "currency" in failing.cause and "default" in failing.fix
    answered, still_open = (await shop(ran, "reworded").check(db_url)).groups
    assert answered.cause == "It no longer asks “Address?”, which has been answered, and asks “Where to?”."
    assert (len(answered.task_ids), still_open.task_ids) == (2, [tasks[2].id])
    assert "they replay safely on version 2" in (await shop(ran, "version_2").check(db_url)).groups[0].fix
    assert (await shop(ran, "version_2").check(db_url, upgrade=True)).groups == []
    assert (await shop(ran, "version_2 version_1").check(db_url, upgrade=True)).groups[0].kind == "FAILS"
    assert await everything_in(engine) == before


async def test_an_answer_that_a_deployment_drops_is_on_record_until_the_agent_uses_it(start, db_url):
    engine = await start(shop([]))
    task = await waiting_order(engine)
    await deploy(engine, shop([], "reworded"))
    await engine.signal_task(task.id, "paid")
    await engine.settle()

    async def unused():
        return sorted(wait.answer for wait in await engine.db.select(Wait, unused_since__ne=None))

    notes = [event.text for event in await events(engine, task, "STATE_CHANGED")]
    assert "The agent no longer asks “Address?”, so admin's answer is unused" in notes
    assert await unused() == ['"Lyon"', '"sea"']
    await respond(engine, task, "QUESTION", "Nice")
    assert (await summary(engine, task), await unused()) == ("Nice by sea", ['"Lyon"'])


async def test_an_open_question_with_a_key_takes_its_new_form(start, db_url):
    engine = await start(shop([]))
    task = await engine.submit("order", input={"item": "lamp"})
    await respond(engine, task, "QUESTION", "Lyon")
    (before,) = await engine.waits(task.id)
    changed = shop([], "version_2 reworded_keyed choices")
    assert [group.kind for group in (await changed.check(db_url, upgrade=True)).groups] == ["LOSES_ANSWER"]

    await deploy(engine, changed)
    await engine.upgrade_task(task.id)
    await engine.settle()
    (after,) = await engine.waits(task.id)
    assert (after.id, after.question.text, after.question.choices) == (before.id, "By what?", ("air", "rail"))


def payments(paid, name, **options):
    app = App()

    @app.tool(name, key=lambda invoice, note: invoice, **options)
    async def pay(invoice: str, note: str) -> str:
        paid.append(invoice)
        if invoice == "lost":
            raise OSError("no reply")
        return "receipt"

    @app.agent()
    async def payer(ctx):
        return await ctx.call(pay, ctx.request, name) + await ctx.call(pay, ctx.request, "again")

    return app


async def test_a_renamed_tool_keeps_its_keys_its_approvals_and_its_doubts(start, db_url):
    paid = []
    engine = await start(payments(paid, "pay"))
    doubted = await engine.submit("payer", "lost", conversation_id="chat")
    renamed = payments(paid, "settle", formerly="pay")
    assert (await renamed.check(db_url)).groups == []
    await deploy(engine, renamed)

    await engine.cancel_task(doubted.id)
    next_turn = await engine.submit("payer", "lost", conversation_id="chat")
    await respond(engine, next_turn, "VERIFICATION", Verification(True, "found "))
    assert (await summary(engine, next_turn), paid) == ("found found ", ["lost"])


async def test_an_open_approval_outlasts_a_rename_but_not_a_change_of_arguments(start, db_url):
    paid = []

    def build(name, amount, **options):
        app = App()
        pay = app.tool(name, approval=True, **options)(lambda amount: paid.append(amount))

        @app.agent()
        async def payer(ctx):
            await ctx.call(pay, amount)
            return "paid"

        return app

    engine = await start(build("pay", 5))
    task = await engine.submit("payer")
    renamed = build("settle", 5, formerly=["pay"])
    assert (await renamed.check(db_url)).groups == []
    assert [group.kind for group in (await build("pay", 6).check(db_url)).groups] == ["LOSES_ANSWER"]

    await deploy(engine, renamed)
    assert await kinds(engine, task) == ["APPROVAL"]
    await respond(engine, task, "APPROVAL", True)
    assert (await state(engine, task), paid) == ("COMPLETED", [5])


async def test_the_check_does_not_pass_on_a_database_that_is_not_there(tmp_path):
    with pytest.raises(DatabaseError, match="There is no database"):
        await App().check(tmp_path / "typo.db")
    (tmp_path / "empty.db").touch()
    with pytest.raises(DatabaseError, match="consigne migrate"):
        await App().check(tmp_path / "empty.db")


def test_two_tools_cannot_claim_one_name():
    app = App()
    app.tool("pay")(lambda: None)
    with pytest.raises(ValueError, match="both claim the name 'pay'"):
        app.tool("settle", formerly=["pay"])(lambda: None)


async def test_effects_that_the_running_code_has_yet_to_reach_are_not_blamed_on_the_new_code(start, db_url):
    engine = await start(shop([]))
    task = await waiting_order(engine)
    await engine.signal_task(task.id, "paid")
    await engine.settle()
    fork = await engine.fork_task(task.id, (await engine.calls(task.id))[0].id)
    await engine.settle()

    assert await kinds(engine, fork) == ["QUESTION"]  # The copy of the last effect lies beyond this question.
    assert (await shop([]).check(db_url)).groups == []
    assert [group.kind for group in (await shop([], "no_reserve").check(db_url)).groups] == ["DIVERGES"]


async def test_a_rollback_ends_a_divergence_once_its_approval_is_refused(start):
    ran = []
    engine = await start(shop(ran))
    task = await waiting_order(engine)
    await deploy(engine, shop(ran, "arguments"))
    await engine.signal_task(task.id, "paid")
    await engine.settle()
    await deploy(engine, shop(ran))
    await respond(engine, task, "APPROVAL", False)

    assert await summary(engine, task) == "Lyon by sea"
    assert [name for name in ran if "!" in name] == ["reserve!", "packed!", "sent!"]


def racing(ran, request="Look"):
    app = App()

    @app.tool(effect=Effect.READ)
    async def look(name: str) -> str:
        ran.append(name)
        return name

    @app.tool(probe=lambda name: ran.append("probe"))
    def act(name: str) -> None:
        ran.append(name)

    @app.agent()
    async def scout(ctx):
        return await ctx.call(look, "child") + await ctx.ask("Child?")

    @app.agent()
    async def racer(ctx):
        async def branch(name):
            await ctx.call(act, await ctx.call(look, name))
            async with asyncio.timeout(3600):
                await ctx.ask(name)

        async with asyncio.TaskGroup() as branches:
            branches.create_task(branch("a"))
            branches.create_task(branch("b"))
            await (await ctx.delegate(scout, request)).outcome()
        return "done"

    return app


async def test_unchanged_code_passes_wherever_a_crash_left_its_tasks(tmp_path):
    for commit in (3, 4, 5, 1000):  # The last never comes.
        ran, db = [], tmp_path / f"{commit}.db"
        async with TestEngine(racing(ran), db) as engine:
            engine.crash_at(commit)
            await begin(engine, "racer")
            await until(lambda engine=engine: engine.crashed or engine.db.select(Task, agent="scout", state="WAITING"))
        report = await racing(checked := []).check(db)
        assert (report.groups, checked) == ([], []), commit
    assert [group.kind for group in (await racing([], "Search").check(db)).groups] == ["DIVERGES"]


async def test_an_agent_that_only_another_app_serves_is_skipped_unless_it_is_named(start, db_url):
    engine = await start(shop([]))
    await waiting_order(engine)
    other = payments([], "pay")

    everything, named = await other.check(db_url), await other.check(db_url, agents=["order"])
    assert (everything.checked, everything.skipped, everything.groups) == (0, 1, [])
    assert (named.checked, named.skipped, [group.kind for group in named.groups]) == (1, 0, ["NO_WORKER"])
    assert await other.check(db_url, agents="order") == named


async def test_a_task_that_changes_state_during_the_check_is_still_checked(start, db_url):
    engine = await start(shop([]))
    paused, _ = await waiting_order(engine), await waiting_order(engine)
    await engine.pause_task(paused.id)
    changed = App()

    @changed.agent(version="1")
    async def order(ctx):
        if ctx.task_id != paused.id:
            await ctx.unrecorded(engine.resume_task, paused.id)
        raise ValueError("A bug")

    report = await changed.check(db_url)

    assert (report.checked, [len(group.task_ids) for group in report.groups]) == (2, [2])
