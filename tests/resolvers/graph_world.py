"""An engine that holds one of everything, and a client that runs GraphQL on it in this process."""

import asyncio
import contextlib
import json
from types import SimpleNamespace

import pytest
from pydantic import BaseModel

from consigne import App, Context, Effect, FollowUp, Outcome, Rejected, current_call
from consigne.engine.auth.caller import Caller
from consigne.engine.auth.tokens import Tokens
from consigne.resolvers.api import Api, GraphQLRequest, schema
from consigne.resolvers.replies import Failed
from consigne.testing import TestEngine
from tests.support.client import GraphQLErrors

app = App()
ADMIN = "the-admin-token"
REFUSAL = "userErrors { code message field blockers }"


@app.tool(effect=Effect.READ, source=None)
async def think(about: str) -> str:
    await current_call().stream("Thinking of ")
    await current_call().stream(about)
    return about


@app.tool(source=None)
async def doubtful(about: str) -> int:
    raise ConnectionError(f"No reply on {about}")


@app.tool(approval=True, source=None)
async def guarded(about: str) -> str:
    return about


@app.tool(effect=Effect.IDEMPOTENT)
async def hang() -> str:
    return await asyncio.Future()


@app.transport()
async def post(file, to) -> str:
    if file.name.startswith("bounce"):
        raise Rejected("Bounced")
    return "receipt-1"


class Order(BaseModel):
    about: str = ""


@app.agent(amendable=True)
async def asker(ctx: Context) -> Outcome:
    """Asks one question."""
    await ctx.progress(ctx.request)
    return Outcome.synthesis("Asked", data=await ctx.ask(ctx.request, choices=["yes", "no"]))


@app.agent(input_type=Order)
async def writer(ctx: Context) -> Outcome:
    await ctx.progress(ctx.request, fraction=0.5)
    await ctx.call(think, ctx.request)
    await ctx.record_usage(tokens=3_000_000_000, cost="0.000000001")
    file = await ctx.write_file(f"{ctx.request}.txt", ctx.request, derived_from=ctx.inputs)
    return Outcome.deliverable(ctx.request, files=[file], data=[ctx.request], follow_ups=[FollowUp(ctx.request)])


@app.agent()
async def middle(ctx: Context) -> str:
    await ctx.delegate("writer", "of-grandchild", contribution="of-grandchild", files=ctx.inputs[:1])
    return await ctx.ask(ctx.request)


@app.agent(amendable=True)
async def boss(ctx: Context) -> str:
    async def too_dear():
        async with ctx.phase(ctx.request, cost=1000):
            pass

    await ctx.set_plan([ctx.request, "Finish"], reason=ctx.request)
    await ctx.progress(ctx.request)
    await ctx.delegate("writer", "of-sibling", contribution="of-sibling")
    child = await ctx.delegate("middle", "of-child", contribution="of-child", files=ctx.inputs[:1])
    await asyncio.gather(
        child.outcome(),
        ctx.ask("For Carol", addressee="carol", answer_type=int, timeout=86_400),
        ctx.sleep(7200),
        ctx.wait_for_signal("go"),
        ctx.call(guarded, ctx.request),
        too_dear(),
    )
    return "Done"


@app.agent()
async def doubter(ctx: Context) -> Outcome:
    return Outcome.synthesis("Known", data=await ctx.call(doubtful, ctx.request))


@app.agent()
async def failer(ctx: Context) -> str:
    raise ValueError(ctx.request)


@app.agent()
async def stuck(ctx: Context) -> str:
    return await ctx.call(hang)


@app.agent()
async def echo(ctx: Context) -> Outcome:
    return Outcome.synthesis(ctx.request, data=float("nan") if ctx.request == "nan" else ctx.input)


@app.agent()
async def leaf(ctx: Context) -> str:
    await ctx.progress(ctx.request)
    await ctx.write_file(f"{ctx.request}.txt", ctx.request)
    return await ctx.ask(ctx.request)


@app.agent()
async def crowd(ctx: Context) -> str:
    names = [f"leaf {number}" for number in range(ctx.input)]
    await asyncio.gather(*(ctx.delegate("leaf", name, contribution=name) for name in names))
    return await ctx.ask("Enough?")


class Graph:
    """Runs documents under one token, as the server's transports do."""

    def __init__(self, engine, caller, api=None):
        self.engine = engine
        self.caller = caller
        self.api = api or Api(engine, engine.settings, watch=None)

    def context(self):
        return self.api.context(self.caller)

    async def reply(self, document, /, **variables):
        try:
            text = await self.api.prepare(GraphQLRequest(document, variables), self.caller).execute()
        except Failed as failure:
            text = failure.result
        return json.loads(text, parse_constant=pytest.fail)

    async def query(self, document, /, **variables):
        reply = await self.reply(document, **variables)
        if "errors" in reply:
            raise GraphQLErrors(reply["errors"])
        return reply["data"]

    async def error(self, document, /, **variables):
        return (await self.reply(document, **variables))["errors"][0]["message"]

    async def task(self, id, selection):
        return (await self.query(f"query($id: ID!) {{ task(id: $id) {{ {selection} }} }}", id=id))["task"]

    async def attempt(self, mutation, selection="", /, **arguments):
        """The payload of a mutation, refused or not. Its arguments travel as variables."""
        declared = schema._schema.mutation_type.fields[mutation].args
        heading = ", ".join(f"${name}: {declared[name].type}" for name in arguments)
        passed = ", ".join(f"{name}: ${name}" for name in arguments)
        document = f"mutation({heading}) {{ {mutation}({passed}) {{ {selection} {REFUSAL} }} }}"
        return (await self.query(document, **arguments))[mutation]

    async def do(self, mutation, selection="", /, **arguments):
        """The payload of a mutation that has to be accepted, once all the work that it allows is done."""
        payload = await self.attempt(mutation, selection, **arguments)
        assert payload.pop("userErrors") == []
        await self.engine.settle()
        return payload

    async def create(self, agent, request="Go", **fields):
        payload = await self.do("taskCreate", "task { id }", input={"agent": agent, "request": request, **fields})
        return payload["task"]["id"]

    async def wait(self, task_id, kind):
        return next(
            wait["id"] for wait in (await self.task(task_id, "waits { id kind }"))["waits"] if wait["kind"] == kind
        )

    async def mint(self, subject, role="MEMBER", task_id=None):
        payload = await self.do("tokenCreate", "token", input={"subject": subject, "role": role, "taskId": task_id})
        tokens = self.caller.tokens
        return Graph(self.engine, Caller(tokens, await tokens.authenticate(payload["token"])), self.api)


async def admin_on(engine):
    tokens = await Tokens.open(engine.store, ADMIN)
    return Graph(engine, Caller(tokens, await tokens.authenticate(ADMIN)))


@contextlib.asynccontextmanager
async def admin_of(db_url, **settings):
    async with TestEngine(app, db=db_url, **settings) as engine:
        yield await admin_on(engine)


async def populate(admin):
    """Alice has tasks in many states, and Bob has one. Each task's texts hold a mark of the form `of-NAME`."""
    alice, bob = await admin.mint("alice"), await admin.mint("bob")
    world = SimpleNamespace(admin=admin, alice=alice, bob=bob)
    files = [{"name": "of-boss.txt", "text": "of-boss"}]
    message = {"externalId": "m1", "author": "alice", "text": "of-boss", "sentAt": "2030-01-31T10:00:00+01:00"}
    world.boss = await alice.create(
        "boss",
        "of-boss",
        title="For Carol's eyes",
        context="of-boss",
        input={"about": "of-boss"},
        conversation={"id": "of-boss", "channel": "chat", "messages": [message]},
        files=files,
        contract={"deliverable": "of-boss", "sources": ["web"], "constraints": ["Be brief"]},
        plan=[{"title": "of-boss"}],
        limits={"tokens": 2**53, "cost": "12.5", "seconds": 3600},
    )
    await alice.do("taskAmend", id=world.boss, input={"expectedRevision": 1, "text": "of-boss", "files": files})
    tree = await alice.query("query($id: ID!) { tasks(filter: {rootId: $id}) { nodes { id title } } }", id=world.boss)
    for task in tree["tasks"]["nodes"]:
        if task["title"].startswith("of-"):
            setattr(world, task["title"].removeprefix("of-"), task["id"])

    posted = {"deliverTo": [{"transport": "post"}]}
    world.sent = await alice.create("writer", "of-sent", contract=posted)
    world.bounced = await alice.create("writer", "bounce of-bounced", contract=posted)
    world.held = await alice.create("writer", "of-held", contract=posted | {"approvals": ["DELIVERY"]})
    world.proposed = await alice.create("writer", "of-proposed", contract={"approvals": ["OUTCOME"]})
    world.planned = await alice.create("boss", "of-planned", contract={"approvals": ["PLAN"]})
    world.failed = await alice.create("failer", "of-failed")
    world.doubted = await alice.create("doubter", "of-doubted")

    world.verified = await alice.create("doubter", "of-verified")
    call = (await alice.task(world.verified, "calls { nodes { id } }"))["calls"]["nodes"][0]["id"]
    await alice.do("callVerify", callId=call, verdict="HAPPENED", result=7, note="of-verified")

    world.answered = await alice.create("asker", "of-answered")
    question = await alice.wait(world.answered, "QUESTION")
    await alice.do("questionAnswer", waitId=question, answer="yes")
    await alice.attempt("questionAnswer", waitId=question, answer="no")

    world.replaced = await alice.create("asker", "of-replaced")
    successor = {"expectedRevision": 1, "task": {"agent": "asker", "request": "of-paused"}}
    world.paused = (await alice.do("taskReplace", "task { id }", id=world.replaced, input=successor))["task"]["id"]
    await alice.do("taskPause", id=world.paused)

    goal = {"agent": "writer", "objective": "of-cycle", "input": {}, "everySeconds": 3600, "maxCycles": 5}
    world.goal = (await alice.do("goalCreate", "goal { id }", input=goal | {"limits": {"cost": 1}}))["goal"]["id"]
    cycles = await alice.query("query($id: ID!) { goal(id: $id) { cycles { nodes { id } } } }", id=world.goal)
    world.cycle = cycles["goal"]["cycles"]["nodes"][0]["id"]

    world.bobs = await bob.create("asker", "of-bobs")
    return world
