"""The example, as its customers and its lead use it."""

import contextlib
from decimal import Decimal
from types import SimpleNamespace

import pytest

from tests.engine.auth.agents import served
from tests.support.client import Client
from tests.support.processes import ROOT

WAIT = "__typename reason addressee viewerCanResolve"
DECIDE = "mutation($id: ID!, $with: JSON) { approvalDecide(waitId: $id, approve: true, arguments: $with)"
ANSWER = 'mutation($id: ID!) { questionAnswer(waitId: $id, answer: "yes")'
VERIFY = "mutation($id: ID!) { callVerify(callId: $id, verdict: DID_NOT_HAPPEN)"
LIFT = "mutation($id: ID!) { budgetSet(id: $id, limits: {})"
CANCEL = "mutation($id: ID!) { taskCancel(id: $id)"
CALLS = "calls { nodes { id tool arguments proposedArguments result error } }"


@contextlib.asynccontextmanager
async def refund_desk(db_url):
    """Gives the example's address, and its `names`, which a test may change."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CONSIGNE_DB", db_url)
        patch.setenv("CONSIGNE_TOKEN", "admin-token")
        names = {"__name__": "refund_desk"}
        exec((ROOT / "examples/refund_desk.py").read_text("utf-8"), names)
    async with served(names["api"], names["agents"].lifespan()) as url:
        yield SimpleNamespace(url=url, names=names)


@contextlib.asynccontextmanager
async def signed_in(desk, name):
    async with Client(f"{desk.url}/agents", token=None) as client:
        del client.http.headers["authorization"]
        await client.http.post(f"{desk.url}/sign-in", data={"name": name, "password": "demo"})
        yield client


async def refusal(client, mutation, **variables):
    (payload,) = (await client.query(f"{mutation} {{ userErrors {{ code }} }} }}", **variables)).values()
    return next((error["code"] for error in payload["userErrors"]), None)


def claim(client, order_id, amount):
    return client.create("refunds", "Please refund me", input={"order_id": order_id, "amount": amount})


async def summary(client, task_id):
    return (await client.finished(task_id, "outcome { summary }"))["outcome"]["summary"]


async def test_the_desk_refunds_as_its_lead_decides_and_refuses_each_misuse(db_url):
    async with (
        refund_desk(db_url) as desk,
        signed_in(desk, "ada") as ada,
        signed_in(desk, "bob") as bob,
        signed_in(desk, "lena") as lena,
        Client(f"{desk.url}/agents", "admin-token") as admin,
    ):
        assert await summary(ada, await claim(ada, "A-1", 40)) == "We refunded 40 EUR."
        assert await summary(bob, await claim(bob, "A-2", 10)) == "You have no order A-2."

        # The customer can neither approve their own refund nor lift a limit. The lead changes the amount.
        large = await claim(ada, "A-2", 250)
        wait = await ada.wait(large, "APPROVAL", WAIT)
        assert [wait[name] for name in WAIT.split()] == ["ReviewWait", "A review is under way.", None, False]
        await admin.mutate(
            "mutation($id: ID!) { budgetSet(id: $id, limits: {cost: 0.1}) { userErrors { code } } }", id=large
        )
        assert await refusal(ada, DECIDE, id=wait["id"]) == await refusal(ada, LIFT, id=large) == "FORBIDDEN"
        assert await refusal(bob, DECIDE, id=wait["id"]) == "NOT_FOUND"
        assert await refusal(lena, CANCEL, id=large) == "FORBIDDEN"
        inbox = await lena.query(f"{{ waits {{ nodes {{ id addressee task {{ origin {{ request }} {CALLS} }} }} }} }}")
        (put,) = inbox["waits"]["nodes"]
        assert (put["id"], put["addressee"]) == (wait["id"], "group:leads")
        assert put["task"]["calls"]["nodes"][0]["result"]["fraud_score"] == 0.11
        assert await refusal(lena, DECIDE, id=wait["id"], **{"with": {"order_id": "A-2", "amount": 120}}) is None
        assert await summary(ada, large) == "We refunded 120 EUR."
        call = (await lena.task(large, CALLS))["calls"]["nodes"][1]
        assert (call["proposedArguments"]["amount"], call["arguments"]["amount"]) == ("250", "120")

        # The lead's question is not the customer's to answer, and neither is the verdict on a payment that timed out.
        async def time_out(order_id, amount):
            desk.names["pay"] = pay
            raise TimeoutError("No reply from https://pay.invalid/refunds?key=OPERATOR-KEY")

        pay, desk.names["pay"] = desk.names["pay"], time_out
        risky = await claim(ada, "A-3", 60)
        question = await ada.wait(risky, "QUESTION")
        assert await refusal(ada, ANSWER, id=question["id"]) == "FORBIDDEN"
        assert await refusal(lena, ANSWER, id=question["id"]) is None
        doubt = await lena.wait(risky, "VERIFICATION", "... on VerificationWait { call { id error } }")
        assert doubt["call"]["error"] == "TimeoutError: No reply from https://pay.invalid/refunds"
        assert await refusal(ada, VERIFY, id=doubt["call"]["id"]) == "FORBIDDEN"
        events = "events { nodes { ... on WaitOpened { wait { reason } } } }"
        seen = str(await ada.task(risky, f"{CALLS} {events} attempts {{ nodes {{ error }} }}"))
        assert not [secret for secret in ("fraud", "0.93", "pay.invalid", "Timeout") if secret in seen]
        assert await refusal(lena, VERIFY, id=doubt["call"]["id"]) is None
        assert await summary(ada, risky) == "We refunded 60 EUR."

        # A lead does not approve her own refund.
        own = await lena.wait(await claim(lena, "L-1", 500), "APPROVAL")
        assert await refusal(lena, DECIDE, id=own["id"]) == "FORBIDDEN"
        assert desk.names["PAYMENTS"] == [("A-1", Decimal(40)), ("A-2", Decimal(120)), ("A-3", Decimal(60))]

        await ada.http.post(f"{desk.url}/sign-out")
        assert (await ada.reply("{ viewer { role } }"))["errors"][0]["extensions"]["code"] == "UNAUTHENTICATED"
