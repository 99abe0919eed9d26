"""Agents with reviewers, and the people who use them."""

import asyncio
import contextlib
import socket
from decimal import Decimal
from typing import Annotated

import httpx
import uvicorn
from pydantic import AfterValidator, BaseModel, Field

from consigne import (
    App,
    ApprovalKind,
    Context,
    Contract,
    Effect,
    EffectUnknown,
    FollowUp,
    Limits,
    Outcome,
    Rejected,
    Role,
    Verification,
    Viewer,
    current_call,
)
from consigne.engine.auth.caller import Caller
from tests.resolvers.graph_world import Graph

app = App()
LEADS = "group:leads"
CUSTOMER = Viewer("ada")
MEMBER = Viewer("ada", Role.MEMBER)
LEAD = Viewer("lena", Role.MEMBER, groups=["leads"])
DIRECTOR = Viewer("dora", Role.MEMBER, groups=["directors"])
EVERYONE = [Role.MEMBER, Role.REQUESTER]
CALL_VALUE, EXCEPTION_TEXT, URL_SECRET = "call-value", "exception-text", "url-secret"
paid = []


def not_thirteen(amount):
    if amount == 13:
        raise ValueError("13 is unlucky")
    return amount


class Address(BaseModel):
    city: str


def who_approves(order, amount, **_):
    return "group:directors" if amount > 1000 else amount > 100


@app.tool(approval=lambda order, amount, to, currency: who_approves(order, amount), key=lambda order, *_, **__: order)
async def pay(
    order: str,
    amount: Annotated[Decimal, Field(gt=0), AfterValidator(not_thirteen)],
    to: Address | None = None,
    currency: str = "EUR",
) -> str:
    paid.append((order, amount, current_call().owner))
    if order == "lost" and len(paid) == 1:
        raise TimeoutError(EXCEPTION_TEXT)
    return "paid"


@app.agent(callers=EVERYONE, reviewers=LEADS, amendable=True)
async def payer(ctx: Context) -> Outcome:
    await ctx.call(pay, ctx.request, Decimal(ctx.input))
    changes = [[call.proposed["amount"], call.arguments["amount"]] for call in ctx.changed_calls]
    await ctx.wait_for_signal("finish")
    return Outcome.synthesis(ctx.owner, data=changes)


@app.agent(callers=EVERYONE)
async def unreviewed(ctx: Context) -> str:
    return await ctx.call(pay, ctx.request, Decimal(ctx.input))


@app.agent(callers=[])
async def inner(ctx: Context) -> str:
    return await ctx.call(pay, ctx.request, Decimal(ctx.input))


@app.agent(callers=EVERYONE, reviewers=LEADS)
async def careful(ctx: Context) -> str:
    child = await ctx.delegate(inner, ctx.request, input=1, contract=Contract(approvals=(ApprovalKind.EFFECTS,)))
    return (await child.outcome()).summary


@app.agent(callers=["bob", "group:partners"])
async def delegator(ctx: Context) -> str:
    await ctx.write_file("private.txt", "Not for the child")
    child = await ctx.delegate(inner, ctx.request, input=ctx.input, files=ctx.inputs)
    return (await child.outcome()).summary


@app.tool(approval=lambda: {}["manager"])
async def badly_guarded() -> None:
    paid.append("unguarded")


@app.agent()
async def careless(ctx: Context) -> None:
    await ctx.call(badly_guarded)


@app.agent(callers=EVERYONE, reviewers=LEADS)
async def stubborn(ctx: Context) -> str:
    """Pays again, for another amount, when the first reply is lost."""
    with contextlib.suppress(EffectUnknown):
        await ctx.call(send, ctx.request, 1)
    return await ctx.call(send, ctx.request, 2)


@app.tool()
async def send(note: str, amount: int) -> str:
    if amount == 1:
        raise ConnectionError(EXCEPTION_TEXT)
    return "sent"


@app.agent(callers=EVERYONE)
async def asker(ctx: Context) -> str:
    return await ctx.ask("Well?", addressee=ctx.input)


@app.agent(callers=EVERYONE, reviewers=LEADS, limits=Limits(tokens=100))
async def spender(ctx: Context) -> Outcome:
    await ctx.record_usage(tokens=60)
    async with ctx.phase("more", tokens=ctx.input or 0):
        return Outcome.synthesis("Spent", follow_ups=[FollowUp("Again"), FollowUp("Inside", "inner")])


@app.agent()
async def unlimited(ctx: Context) -> Outcome:
    return Outcome.synthesis(await ctx.ask("Done?") if ctx.input else "Done", follow_ups=[FollowUp("Again")])


@app.tool(effect=Effect.READ, retries=0)
async def fetch(kind: str) -> str:
    url = f"https://user:{URL_SECRET}@api.invalid/{EXCEPTION_TEXT}?key={URL_SECRET}"
    if kind == "rejected":
        raise Rejected("See https://shop.invalid/help?topic=refunds")
    return httpx.Response(404, request=httpx.Request("GET", url)).raise_for_status().text


@app.agent(callers=EVERYONE, reviewers=LEADS)
async def fetcher(ctx: Context) -> str:
    if ctx.request == "delegate":
        await (await ctx.delegate(fetcher, "plain")).outcome()
    try:
        return await ctx.call(fetch, ctx.request)
    except Rejected as error:
        if ctx.request == "wrap":
            raise RuntimeError(f"Could not fetch: {error!r}") from None
        if ctx.request == "tell":
            return str(error)
        raise


@app.tool(effect=Effect.READ)
async def look(about: str) -> str:
    return about


@app.tool(approval=True)
async def guarded(about: str) -> str:
    return about


@app.tool(approval="group:directors")
async def reserved(about: str) -> str:
    return about


async def broken_probe(about: str) -> Verification:
    raise OSError(EXCEPTION_TEXT)


@app.tool(probe=broken_probe)
async def doubtful(about: str) -> str:
    raise ConnectionError(EXCEPTION_TEXT)


@app.tool(effect=Effect.READ)
async def busy(about: str) -> str:
    raise Rejected(about, retry_after=3600)


@app.transport()
async def post(file, to) -> str:
    if file.name == "lost.txt":
        raise ConnectionError(EXCEPTION_TEXT)
    return CALL_VALUE


@app.agent(callers=EVERYONE, reviewers=LEADS, amendable=True, limits=Limits(tokens=100))
async def desk(ctx: Context) -> Outcome:
    """Puts an approval to the directors, then fails, waits or completes, as its request says."""

    async def too_dear():
        async with ctx.phase("dear", tokens=1000):
            pass

    async def in_doubt():
        try:
            await ctx.call(doubtful, CALL_VALUE)
        except EffectUnknown as error:
            await ctx.verify(error)

    await ctx.record_usage(tokens=1)
    await ctx.set_plan(["Look", "Act"])
    await ctx.call(look, CALL_VALUE)
    files = [await ctx.write_file(name, name) for name in ("sent.txt", "lost.txt")]
    await ctx.call(reserved, CALL_VALUE)
    if ctx.request == "fail":
        await ctx.call(fetch, CALL_VALUE)
    if ctx.request == "wait":
        await asyncio.gather(
            ctx.ask("Yours?"),
            ctx.ask(f"Is {CALL_VALUE} right?", addressee=LEADS),
            ctx.call(guarded, CALL_VALUE),
            ctx.call(busy, CALL_VALUE),
            ctx.wait_for_signal("go"),
            in_doubt(),
            too_dear(),
        )
    return Outcome.deliverable("Done", files=files, follow_ups=[FollowUp("More")])


async def graph_as(admin, subject, role, *, groups=(), task_id=None):
    given = {"subject": subject, "role": role, "groups": list(groups), "taskId": task_id}
    token = (await admin.do("tokenCreate", "token", input=given))["token"]
    tokens = admin.caller.tokens
    return Graph(admin.engine, Caller(tokens, await tokens.authenticate(token)), admin.api)


@contextlib.asynccontextmanager
async def served(asgi, lifespan):
    """The address of a real server for the app, in this process."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(asgi, lifespan="off", log_config=None, timeout_graceful_shutdown=1))
        server.capture_signals = contextlib.nullcontext
        async with lifespan:
            serving = asyncio.create_task(server.serve([listener]))
            try:
                yield f"http://127.0.0.1:{listener.getsockname()[1]}"
            finally:
                server.should_exit = True
                await serving
