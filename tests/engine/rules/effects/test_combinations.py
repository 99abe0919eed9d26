"""Places where two features meet, and where an effect or an answer could be repeated, skipped or altered."""

import asyncio
from typing import Annotated

import pytest
from pydantic import AfterValidator, BaseModel, Field, JsonValue, SecretStr

from consigne import App, Context, Effect, EffectUnknown, Outcome, Rejected, Verification
from consigne.models.values import ApprovalKind, TaskState, WaitKind
from consigne.testing import TestEngine


class Bank:
    """An app with the tool `pay`, whose first reply is lost, and the READ tool `look_up`."""

    def __init__(self, *, loses_first_reply=True, **settings):
        self.app, self.ledger, self.listed = App(), [], ["A"]

        @self.app.tool(**settings)
        async def pay(invoice: str, amount: int = 100) -> str:
            self.ledger.append((invoice, amount))
            if loses_first_reply and len(self.ledger) == 1:
                raise ConnectionResetError
            return f"Receipt {len(self.ledger)}"

        @self.app.tool(effect=Effect.READ)
        async def look_up() -> list[str]:
            return self.listed

        self.pay, self.look_up = pay, look_up


async def open_wait(engine, task, kind):
    """The task's one open wait of that kind, or its one approval of that kind."""
    await engine.settle()
    waits = await engine.waits(task.id)
    found = [w for w in waits if w.kind is kind or (w.kind is WaitKind.APPROVAL and w.approval.kind is kind)]
    assert len(found) == 1, ((await engine.get(task.id)).state, [wait.reason for wait in waits])
    return found[0]


async def confirm(engine, task, result="Receipt 1"):
    await engine.reply(await open_wait(engine, task, WaitKind.VERIFICATION), Verification(True, result))


async def fork_from(engine, task, position):
    fork = await engine.fork_task(task.id, (await engine.calls(task.id))[position].id)
    await engine.settle()
    return fork


# Questions


async def test_the_answer_for_one_key_is_never_used_for_another_with_the_same_words(db_url):
    bank = Bank(loses_first_reply=False)

    @bank.app.agent()
    async def payer(ctx):
        for invoice in await ctx.call(bank.look_up):
            if await ctx.ask("Pay it?", ["yes", "no"], key=invoice) == "yes":
                await ctx.wait_for_signal("go")
                await ctx.call(bank.pay, invoice)
        return "Done"

    async with TestEngine(bank.app, db_url) as engine:
        task = await engine.submit("payer")
        await engine.reply(await open_wait(engine, task, WaitKind.QUESTION), "yes")
        bank.listed = ["B"]
        await engine.retry_task(task.id, reread_tool="look_up")
        await engine.signal_task(task.id, "go")
        await open_wait(engine, task, WaitKind.QUESTION)
    assert bank.ledger == []


# Repeats


class Charge(BaseModel):
    amount: int


class Refund(BaseModel):
    amount: int


class Transfer(BaseModel):
    amount: int
    account: str = Field(exclude=True)


@pytest.mark.parametrize(
    "first, second",
    [(Charge(amount=5), Refund(amount=5)), (Transfer(amount=5, account="a"), Transfer(amount=5, account="b"))],
)
async def test_arguments_that_only_look_the_same_as_json_are_not_taken_for_a_retry(db_url, first, second):
    app, ledger = App(), []

    @app.tool()
    async def book(movement: Charge | Refund | Transfer) -> str:
        ledger.append(movement)
        if len(ledger) == 1:
            raise ConnectionResetError
        return "Receipt 2"

    @app.agent()
    async def bookkeeper(ctx):
        try:
            return await ctx.call(book, first)
        except EffectUnknown:
            return await ctx.call(book, second)

    async with TestEngine(app, db_url) as engine:
        task = await engine.submit("bookkeeper")
        await confirm(engine, task)
        await engine.reply(await open_wait(engine, task, ApprovalKind.REPEAT))
    assert ledger == [first, second]


@pytest.mark.parametrize(("first", "second"), [(1, True), ([False], [0])])
async def test_a_boolean_is_not_taken_for_a_retry_of_the_number_that_python_finds_equal(db_url, first, second):
    app, written = App(), []

    @app.tool()
    async def set_cell(value: JsonValue) -> str:
        written.append(value)
        if len(written) == 1:
            raise ConnectionResetError
        return "Receipt 2"

    @app.agent()
    async def editor(ctx):
        try:
            return await ctx.call(set_cell, first)
        except EffectUnknown:
            return await ctx.call(set_cell, second)

    async with TestEngine(app, db_url) as engine:
        task = await engine.submit("editor")
        await confirm(engine, task)
        await engine.reply(await open_wait(engine, task, ApprovalKind.REPEAT))
    assert repr(written) == repr([first, second])


@pytest.mark.parametrize("cell", ["A1", "B2"])
async def test_a_reviewer_can_change_a_number_to_the_boolean_that_python_finds_equal(db_url, cell):
    app, written = App(), []

    @app.tool(approval=True)
    async def set_cell(cell: str, value: bool | int) -> None:
        written.append((cell, value))

    @app.agent()
    async def editor(ctx):
        await ctx.call(set_cell, "A1", 0)
        return "Done"

    async with TestEngine(app, db_url) as engine:
        approval = await open_wait(engine, await engine.submit("editor"), ApprovalKind.EFFECTS)
        await engine.decide_approval(approval.id, True, arguments={"cell": cell, "value": False})
        await engine.settle()
    assert repr(written) == repr([(cell, False)])


async def test_a_yes_to_another_amount_does_not_cover_a_retry_of_a_call_whose_amount_a_reviewer_changed(db_url):
    bank = Bank(approval=lambda invoice, amount: amount >= 100)

    @bank.app.agent()
    async def payer(ctx):
        try:
            await ctx.call(bank.pay, "A", 100)
        except EffectUnknown:
            await ctx.call(bank.pay, "A", 30)
            await ctx.call(bank.pay, "A", 100)
        return "Done"

    async with TestEngine(bank.app, db_url) as engine:
        task = await engine.submit("payer")
        approval = await open_wait(engine, task, ApprovalKind.EFFECTS)
        await engine.decide_approval(approval.id, True, arguments={"invoice": "A", "amount": 50})
        await confirm(engine, task)
        await engine.reply(await open_wait(engine, task, ApprovalKind.REPEAT))
        await open_wait(engine, task, ApprovalKind.REPEAT)
    assert bank.ledger == [("A", 50), ("A", 30)]


async def test_a_task_does_not_complete_silently_after_a_verdict_takes_it_off_the_path_of_its_refund(db_url):
    bank = Bank()

    @bank.app.tool()
    async def release_stock() -> None:
        bank.ledger.append("released")

    @bank.app.agent()
    async def seller(ctx):
        try:
            return await ctx.call(bank.pay, "A")
        except EffectUnknown:
            await ctx.call(release_stock)
            raise

    async with TestEngine(bank.app, db_url) as engine:
        task = await engine.submit("seller")
        await confirm(engine, task)
        approval = await open_wait(engine, task, ApprovalKind.DIVERGENCE)
        assert approval.approval.unreached_ids == ((await engine.calls(task.id))[1].id,)
        await engine.reply(approval)
        assert (await engine.outcome(task.id)).summary == "Receipt 1"


# Forks


async def test_a_fork_still_asks_about_a_lost_reply_once_its_original_has_been_given_the_result(db_url):
    bank = Bank()

    @bank.app.agent()
    async def payer(ctx):
        try:
            return await ctx.call(bank.pay, "A")
        except EffectUnknown:
            await ctx.call(bank.look_up)
            return await ctx.call(bank.pay, "A", await ctx.ask("How much?", answer_type=int))

    async with TestEngine(bank.app, db_url) as engine:
        task = await engine.submit("payer")
        await confirm(engine, task)
        fork = await fork_from(engine, task, 1)
        await engine.reply(await open_wait(engine, task, WaitKind.QUESTION), 100)
        repeat = await open_wait(engine, task, ApprovalKind.REPEAT)
        await engine.reply(repeat, same_as=repeat.approval.unreached_ids[0])

        await engine.reply(await open_wait(engine, fork, WaitKind.QUESTION), 99)
        repeat = await open_wait(engine, fork, ApprovalKind.REPEAT)
        (earlier_id,) = repeat.approval.unreached_ids
        await engine.reply(repeat, same_as=earlier_id)
        assert (await engine.outcome(fork.id)).summary == "Receipt 1"
    assert bank.ledger == [("A", 100)]


async def test_two_forks_that_word_a_new_effect_differently_do_not_both_make_it_unasked(db_url):
    bank = Bank(loses_first_reply=False)

    @bank.app.agent()
    async def payer(ctx):
        await ctx.call(bank.look_up)
        amount = await ctx.ask("How much?", answer_type=int)
        await ctx.call(bank.pay, "A", amount)
        return await ctx.call(bank.pay, "B")

    async with TestEngine(bank.app, db_url) as engine:
        task = await engine.submit("payer")
        fork = await fork_from(engine, task, 0)
        await engine.reply(await open_wait(engine, task, WaitKind.QUESTION), 100)
        await engine.reply(await open_wait(engine, fork, WaitKind.QUESTION), 99)
        assert bank.ledger == [("A", 100), ("B", 100)]
        for call in await engine.calls(task.id):
            if call.name == "pay":
                await engine.reply(await open_wait(engine, fork, ApprovalKind.REPEAT), same_as=call.id)
        assert (await engine.outcome(fork.id)).summary == "Receipt 2"
    assert bank.ledger == [("A", 100), ("B", 100)]


async def test_a_fork_of_a_renamed_tool_counts_identical_calls_as_its_original_does(db_url):
    ledger = []

    def deployment(name, **settings):
        app = App()

        @app.tool(name=name, **settings)
        async def pay() -> None:
            ledger.append("rent")

        @app.agent()
        async def tenant(ctx):
            await ctx.call(pay)
            await ctx.ask("Next month?")
            await ctx.call(pay)
            return "Done"

        return app

    async with TestEngine(deployment("pay"), db_url) as engine:
        task = await engine.submit("tenant")
        fork = await fork_from(engine, task, 0)
        await engine.reply(await open_wait(engine, task, WaitKind.QUESTION), "yes")
        engine.app = deployment("pay_rent", formerly=["pay"])
        await engine.restart()
        await engine.reply(await open_wait(engine, fork, WaitKind.QUESTION), "yes")
        await open_wait(engine, fork, ApprovalKind.REPEAT)
    assert ledger == ["rent", "rent"]


# Timers


async def test_a_retry_gives_an_uncaught_timeout_its_time_again(db_url):
    app = App()

    @app.agent()
    async def asker(ctx):
        return await asyncio.wait_for(ctx.ask("Name?"), 60)

    async with TestEngine(app, db_url) as engine:
        task = await engine.submit("asker")
        await engine.advance(61)
        assert (await engine.get(task.id)).state is TaskState.FAILED
        await engine.retry_task(task.id)
        await engine.reply(await open_wait(engine, task, WaitKind.QUESTION), "Ada")
        assert (await engine.outcome(task.id)).summary == "Ada"


async def test_a_retry_after_an_uncaught_timeout_gets_the_result_of_the_effect_that_went_on(db_url):
    app, ledger, timed_out = App(), [], asyncio.Event()

    @app.tool()
    async def pay() -> str:
        ledger.append("paid")
        await timed_out.wait()
        return "Receipt"

    @app.agent()
    async def payer(ctx):
        try:
            return await asyncio.wait_for(ctx.call(pay), 0.2)
        finally:
            host.call_soon(timed_out.set)

    host = asyncio.get_running_loop()
    async with TestEngine(app, db_url) as engine:
        task = await engine.submit("payer")
        assert task.state is TaskState.FAILED
        await engine.retry_task(task.id)
        await engine.settle()
        assert (await engine.outcome(task.id)).summary == "Receipt"
    assert ledger == ["paid"]


async def test_a_fork_from_a_call_that_timed_out_does_not_inherit_the_timeout(db_url):
    app, calls = App(), []

    @app.tool(effect=Effect.READ)
    async def look_up() -> str:
        calls.append(None)
        if len(calls) == 1:
            raise Rejected("Busy", retry_after=600)
        return "Found"

    @app.agent()
    async def reader(ctx):
        try:
            return await asyncio.wait_for(ctx.call(look_up), 60)
        except TimeoutError:
            return "Nothing"

    async with TestEngine(app, db_url) as engine:
        task = await engine.submit("reader")
        await engine.advance(61)
        fork = await fork_from(engine, task, 0)
        assert [(await engine.outcome(each.id)).summary for each in (task, fork)] == ["Nothing", "Found"]


# Checking a deployment


async def test_check_finds_code_that_would_deadlock(db_url):
    old, new = App(), App()

    @old.agent("asker")
    async def asker(ctx):
        return await ctx.ask("Name?")

    @new.agent("asker")
    async def stuck(ctx):
        await asyncio.Event().wait()

    async with TestEngine(old, db_url) as engine:
        await engine.submit("asker")
        (group,) = (await new.check(db_url)).groups
    assert (group.kind, group.cause.partition(":")[0]) == ("FAILS", "DEADLOCK")


# Values


class Quote(BaseModel):
    cents: Annotated[int, AfterValidator(lambda euros: euros * 100)]
    token: SecretStr


async def test_a_childs_typed_data_reaches_its_parent_unchanged(db_url):
    app, received = App(), []

    @app.agent()
    async def quoter(ctx: Context) -> Outcome[Quote]:
        return Outcome.deliverable("Quoted", data=Quote(cents=12, token="hunter2"))

    @app.agent()
    async def buyer(ctx):
        received.append((await (await ctx.delegate(quoter, "Quote")).outcome()).data)
        return await ctx.ask("Buy?")

    async with TestEngine(app, db_url) as engine:
        task = await engine.submit("buyer")
        await engine.restart()
        await engine.reply(await open_wait(engine, task, WaitKind.QUESTION), "yes")
    assert received[0] == received[-1] == Quote(cents=12, token="hunter2")
