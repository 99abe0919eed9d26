"""What holds for every kind of LLM agent, over a real loopback provider."""

import asyncio
import json
import threading
from types import SimpleNamespace

import pytest

from consigne import App, Effect, Limits, NewTask, Verification
from consigne.ai import Handling
from consigne.engine.input.types import NewAmendment, NewMessage
from consigne.models import Event
from consigne.models.db.database import Unavailable
from consigne.models.values import EventKind
from consigne.testing import TestEngine
from tests.ai.kinds import AMENDABLE_KINDS, KINDS
from tests.ai.provider import STOP_SHORT, USAGE, by_turn, fails, says
from tests.ai.scripted import recorded
from tests.support.client import until

PAY = ("pay", {"to": "Ana", "amount": 5})


@pytest.fixture(params=KINDS)
def kind(request):
    return request.param


@pytest.fixture
def bank(kind, provider):
    """`bank.app(*replies)` gives an app whose agent can pay. The nth reply answers a history with n answers in it."""

    async def pay(to: str, amount: int) -> str:
        """Pays someone."""
        bank.paid.append((to, amount))
        await bank.after_paying()
        return f"Receipt {len(bank.paid)}"

    def app(*replies, **options):
        provider.script(otherwise=by_turn(*replies))
        kind(app := App(), provider.url, [pay], **options)
        return app

    bank = SimpleNamespace(paid=[], app=app, after_paying=lambda: asyncio.sleep(0))
    return bank


def heard(provider, role):
    return [json.dumps(m["content"]) for m in provider.requests[-1]["messages"] if m["role"] == role]


async def test_a_crash_at_any_commit_repeats_no_effect_and_no_recorded_request(bank, provider, db_url):
    async with TestEngine(bank.app(says(PAY), says("Paid")), db_url) as engine:
        for commit in range(1, 100):
            bank.paid.clear()
            provider.requests.clear()
            task = await engine.create_task(NewTask("llm", "Pay Ana"))
            engine.crash_at(commit, "after" if commit % 2 else "before")
            await engine.settle()
            for wait in await engine.waits(task.id):
                try:
                    await engine.reply(wait, Verification(bool(bank.paid), "Receipt 1" if bank.paid else None))
                except Unavailable:
                    await engine.settle()
            assert ((await engine.outcome(task.id)).summary, bank.paid) == ("Paid", [("Ana", 5)])
            assert len(provider.requests) <= 3  # The crash can lose one response, before it is recorded.
            if not engine.crashed:
                break
    assert commit > 3


async def test_an_approval_survives_a_restart(bank, provider, db_url):
    async with TestEngine(
        bank.app(says(PAY), says("Paid"), effects={"pay": Handling(approval=True)}), db_url
    ) as engine:
        task = await engine.submit("llm")
        (wait,) = await engine.waits(task.id)
        assert (wait.kind, bank.paid) == ("APPROVAL", [])
        await engine.restart()
        await engine.reply(wait, True)
        assert (await engine.outcome(task.id)).summary == "Paid"
        assert (await recorded(engine, task))[:2] == (2 * USAGE["total_tokens"], 2 * (100 * 2_500 + 20 * 10_000))
    assert (bank.paid, len(provider.requests)) == ([("Ana", 5)], 2)


async def test_the_model_is_told_of_a_refusal(bank, provider):
    async with TestEngine(bank.app(says(PAY), says("Sorry"), effects={"pay": Handling(approval=True)})) as engine:
        task = await engine.submit("llm")
        await engine.reply((await engine.waits(task.id))[0], False, note="Too much")
    assert bank.paid == []
    assert "A person declined it: Too much" in heard(provider, "tool")[0]


async def test_an_effect_may_be_given_as_text(bank, provider):
    async def lose_the_reply():
        raise ConnectionResetError

    bank.after_paying = lose_the_reply
    async with TestEngine(bank.app(says(PAY), says("Unsure"), effects={"pay": Handling("EXTERNAL")})) as engine:
        assert (await engine.submit("llm")).state == "COMPLETED"
    assert (bank.paid, "Effect unknown" in heard(provider, "tool")[0]) == ([("Ana", 5)], True)


async def test_a_reworded_call_after_a_lost_reply_is_not_made(bank, provider, db_url):
    async def lose_the_reply():
        raise ConnectionResetError

    bank.after_paying = lose_the_reply
    app = bank.app(says(PAY), says(("pay", {"to": "Ana B.", "amount": 5})), says("Paid"))
    async with TestEngine(app, db_url) as engine:
        task = await engine.submit("llm")
        await engine.restart()
        await engine.reply((await engine.waits(task.id))[0], Verification(True, "Receipt 1"))
        assert (await engine.outcome(task.id)).summary == "Paid"
    unknown, happened = heard(provider, "tool")
    assert ("Effect unknown" in unknown, "did happen" in happened, "Receipt 1" in happened) == (True, True, True)
    assert (bank.paid, len(provider.requests)) == ([("Ana", 5)], 3)


@pytest.mark.parametrize("kind", AMENDABLE_KINDS)
async def test_an_amendment_is_heard_once(bank, provider, db_url):
    app = bank.app(says(PAY), says("Paid"), effects={"pay": Handling(approval=True)})
    async with TestEngine(app, db_url) as engine:
        task = await engine.submit("llm", "Pay Ana")
        await engine.amend_task(task.id, NewAmendment(task.revision, "Answer briefly"))
        await engine.settle()
        await engine.reply((await engine.waits(task.id))[0], True)
        assert (await engine.outcome(task.id)).summary == "Paid"
    assert ["Answer briefly" in text for text in heard(provider, "user")] == [False, True]
    assert (bank.paid, len(provider.requests)) == ([("Ana", 5)], 2)


async def test_a_spent_budget_waits_before_the_next_request(bank, provider, db_url):
    costly = says(PAY, usage={"prompt_tokens": 4000, "completion_tokens": 500, "total_tokens": 4500})
    async with TestEngine(bank.app(costly, says("Paid")), db_url) as engine:
        task = await engine.submit("llm", limits=Limits(tokens=5000))
        assert ([wait.kind for wait in await engine.waits(task.id)], len(provider.requests)) == (["BUDGET"], 1)
        await engine.restart()
        await engine.set_budget(task.id, Limits(tokens=50_000))
        await engine.settle()
        assert (await engine.outcome(task.id)).summary == "Paid"
    assert (bank.paid, len(provider.requests)) == ([("Ana", 5)], 2)


async def test_a_task_with_no_limits_waits_at_the_ceiling_on_requests(bank, provider, db_url):
    app = bank.app(*[says(PAY)] * 6, says("Paid"), max_requests=2, effects={"pay": Effect.READ})
    async with TestEngine(app, db_url) as engine:
        task = await engine.submit("llm")
        for requests, limits in (2, Limits()), (4, Limits(tokens=50_000)):
            await engine.restart()
            await engine.settle()
            assert ([w.kind for w in await engine.waits(task.id)], len(provider.requests)) == (["BUDGET"], requests)
            await engine.set_budget(task.id, limits)
            await engine.settle()
        assert ((await engine.outcome(task.id)).summary, len(provider.requests)) == ("Paid", 7)


async def test_text_is_streamed_once(bank, db_url):
    app = bank.app(says("One ", "moment.", PAY), says(" Paid."), effects={"pay": Handling(approval=True)})
    async with TestEngine(app, db_url) as engine:
        task = await engine.submit("llm")
        await engine.restart()
        await engine.reply((await engine.waits(task.id))[0], True)
        chunks = await engine.db.select(Event, task_id=task.id, kind=EventKind.OUTPUT, order="id")
    assert "".join(chunk.text or "" for chunk in chunks) == "One moment. Paid."


async def test_tools_run_in_parallel(bank, provider, db_url):
    bank.after_paying = asyncio.Barrier(2).wait
    async with TestEngine(bank.app(says(PAY, ("pay", {"to": "Bo", "amount": 7})), says("Paid")), db_url) as engine:
        assert (await engine.submit("llm")).outcome.summary == "Paid"
    assert (sorted(bank.paid), len(heard(provider, "tool"))) == ([("Ana", 5), ("Bo", 7)], 2)


async def test_a_failure_and_a_stream_with_no_finish_reason_are_retried(bank, provider):
    app = bank.app(says("The total is 1000"))
    provider.replies = [fails(503, "Busy"), says("The total is 1", USAGE, STOP_SHORT)]
    async with TestEngine(app) as engine:
        assert ((await engine.submit("llm")).outcome.summary, len(provider.requests)) == ("The total is 1000", 3)


@pytest.mark.parametrize(("reason", "cause"), [("length", "max_tokens"), ("content_filter", "content filter")])
async def test_an_answer_that_was_cut_off_fails_and_can_be_retried(bank, provider, reason, cause):
    app = bank.app(says("The total is 1000"))
    provider.replies = [says("The total is 1", finish=reason)]
    async with TestEngine(app) as engine:
        task = await engine.submit("llm")
        assert cause in task.failure.message
        await engine.retry_task(task.id)
        await engine.settle()
        assert (await engine.outcome(task.id)).summary == "The total is 1000"


async def test_usage_that_is_not_reported_is_estimated(bank):
    async with TestEngine(bank.app(says("word " * 400, usage=None))) as engine:
        assert 500 <= (await recorded(engine, await engine.submit("llm"))).tokens < 1000


async def test_a_reviewers_arguments_are_used_and_the_model_is_told(bank, provider):
    async with TestEngine(bank.app(says(PAY), says("Paid"), effects={"pay": Handling(approval=True)})) as engine:
        task = await engine.submit("llm")
        await engine.decide_approval((await engine.waits(task.id))[0].id, True, arguments={"to": "Ana", "amount": 4})
        await engine.settle()
    (told,) = heard(provider, "tool")
    assert (bank.paid, "A reviewer changed the arguments" in told, "Receipt 1" in told) == ([("Ana", 4)], True, True)


async def test_a_chats_earlier_turns_are_real_messages(bank, provider):
    app = bank.app()
    provider.script(says(PAY), says("Paid"), says("Five"), says("Ana"))
    async with TestEngine(app) as engine:
        for text in "Pay Ana", "How much?", "To whom?":
            await engine.send_message(NewMessage("chat", "llm", text))
            await engine.settle()
    calls = [("assistant", ""), ("tool", "Receipt 1")]
    later = [("assistant", "Paid"), ("user", "How much?"), ("assistant", "Five"), ("user", "To whom?")]
    sent = [(message["role"], message.get("content") or "") for message in provider.requests[-1]["messages"]]
    assert (sent, bank.paid) == ([("user", "Pay Ana"), *calls, *later], [("Ana", 5)])


@pytest.mark.parametrize("kind", AMENDABLE_KINDS)
async def test_an_amendment_reopens_a_conversation_that_was_giving_its_answer(bank, provider):
    app, amended = bank.app(), threading.Event()
    provider.script(says("Hello", amended), otherwise=says("Bonjour"))
    async with TestEngine(app) as engine:
        task = await engine.create_task(NewTask("llm", "Greet"))
        await until(lambda: provider.requests)
        await engine.amend_task(task.id, NewAmendment(task.revision, "In French"))
        amended.set()
        await engine.settle()
        assert (await engine.outcome(task.id)).summary == "Bonjour"
    assert (heard(provider, "assistant"), "In French" in heard(provider, "user")[-1]) == (['"Hello"'], True)


async def test_a_renamed_tool_is_recognised_by_its_former_name(bank, provider, kind):
    async def transfer(to: str, amount: int) -> str:
        """Pays someone."""
        bank.paid.append((to, amount))
        return "Transferred"

    costly = says(("pay", {"to": "Bo", "amount": 7}), usage=USAGE | {"prompt_tokens": 4480, "total_tokens": 4500})
    async with TestEngine(bank.app(says(PAY), costly, says("Paid"))) as engine:
        task = await engine.submit("llm", limits=Limits(tokens=5000))
        engine.app = App()
        kind(engine.app, provider.url, [transfer], effects={"transfer": Handling(formerly=["pay"])})
        await engine.restart()
        await engine.set_budget(task.id, Limits(tokens=50_000))
        await engine.settle()
        assert (await engine.outcome(task.id)).summary == "Paid"
    assert (bank.paid, len(provider.requests)) == ([("Ana", 5), ("Bo", 7)], 3)
    assert heard(provider, "tool") == ['"Receipt 1"', '"Receipt 2"']
