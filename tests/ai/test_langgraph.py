"""LangGraph's own features. What all kinds of agent share is in test_behaviour.py.

Each test imports the framework itself, so that a process which runs none of them does not pay for that.
"""

import asyncio
import operator
from decimal import Decimal
from typing import Annotated, TypedDict

import pytest
from pydantic import BaseModel

import consigne.ai
from consigne import App, Effect, NewTask, Verification
from consigne.ai import Handling
from consigne.models import Entry
from consigne.testing import TestEngine
from tests.ai.kinds import API_KEY, MODEL, app_of_guide, chat_model
from tests.ai.provider import by_turn, says
from tests.ai.scripted import recorded


class Log(TypedDict, total=False):
    log: Annotated[list, operator.add]
    name: str


class Invoice(BaseModel):
    total: Decimal


def line(*nodes, state=Log, **options):
    from langgraph.graph import START, StateGraph

    builder = StateGraph(state).add_sequence(nodes)
    return builder.add_edge(START, next(iter(builder.nodes))).compile(**options)


def engine_for(graph, *db_url, **options):
    consigne.ai.register(app := App(), graph, name="graph", **options)
    return TestEngine(app, *db_url)


async def answer(engine, task, *answers):
    for each in answers:
        await engine.restart()
        await engine.settle()
        waits = await engine.waits(task.id)
        assert waits, await engine.outcome(task.id)
        await engine.reply(waits[0], each)
    return await engine.outcome(task.id)


async def test_the_guides_examples_work(provider, monkeypatch):
    provider.script(says(("find_order", {"number": 7}), ("refund", {"number": 7})), says("Refunded"))
    async with TestEngine(app_of_guide("langgraph.md", provider, monkeypatch)) as engine:
        assert (await engine.submit("support")).outcome.summary == "Refunded"
        assert "Order 7 is refunded." in str(provider.requests[1])
        outcome = await answer(engine, await engine.submit("sale", input={"item": "lamp"}), True)
        assert "R-1" in str(outcome.data)


async def test_parallel_nodes_and_subgraphs_act_once_whatever_commit_crashes(db_url):
    from langgraph.graph import START, StateGraph
    from langgraph.types import Send

    done = []

    async def pay(state):
        done.append(state["name"])
        return {"log": [state["name"]]}

    def book(state):
        done.append("book")
        return {"log": ["book"]}

    inner = line(pay)

    async def wrapper(state):
        return {"log": (await inner.ainvoke({"name": state["name"]}))["log"]}

    builder = StateGraph(Log).add_node(wrapper).add_node("sub", line(book)).add_edge(START, "sub")
    builder.add_conditional_edges(START, lambda _: [Send("wrapper", {"name": name}) for name in ("Ana", "Bo")])
    effects = {"pay": Effect.EXTERNAL, "book": Effect.EXTERNAL}
    async with engine_for(builder.compile(), db_url, effects=effects) as engine:
        for commit in range(1, 100):
            done.clear()
            task = await engine.create_task(NewTask("graph", "Go"))
            engine.crash_at(commit, "after")
            await engine.settle()
            crashed = engine.crashed
            engine.crash_at(10**6)
            while waits := await engine.waits(task.id):
                call = await engine.db.get(Entry, waits[0].subject_id)
                name = next((name for name in ("Ana", "Bo") if name in call.arguments), "book")
                await engine.reply(waits[0], Verification(name in done, {"log": [name]} if name in done else None))
            assert sorted(done) == ["Ana", "Bo", "book"]
            assert sorted((await engine.outcome(task.id)).data["log"]) == sorted(done)
            if not crashed:
                break
    assert commit > 3


@pytest.mark.parametrize("restarts", [False, True])
async def test_the_work_before_an_interrupt_is_not_done_again(provider, restarts):
    from langchain_openai import ChatOpenAI
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.types import interrupt

    paid, client = [], consigne.ai.http_client()
    model = ChatOpenAI(model=MODEL, base_url=provider.url, api_key=API_KEY, http_async_client=client)

    def pay(state):
        paid.append(1)
        return {"log": ["paid"]}

    inner = line(pay)

    async def review(state):
        log = (await inner.ainvoke({}))["log"]
        draft = (await model.ainvoke("Draft")).text
        return {"log": [*log, draft, interrupt(f"Send {draft}?"), interrupt({"to": "whom"})]}

    provider.script(says("the draft"))
    async with engine_for(line(review, checkpointer=InMemorySaver()), effects={"pay": Effect.EXTERNAL}) as engine:
        task = await engine.submit("graph")
        for question, reply in ("Send the draft?", "yes"), ('{"to":"whom"}', "Ana"):
            if restarts:
                await engine.restart()
            (wait,) = await engine.waits(task.id)
            assert wait.question.text == question
            await engine.reply(wait, reply)
        assert (await engine.outcome(task.id)).data == {"log": ["paid", "the draft", "yes", "Ana"]}
    assert (paid, len(provider.requests)) == ([1], 1)


async def test_a_named_node_may_ask_first_and_is_never_resumed_halfway():
    from langgraph.types import interrupt

    sent = []

    def send(state):
        to = interrupt("To whom?")
        sent.append(to)

    def hasty(state):
        sent.append("hasty")
        interrupt("Was that right?")

    async with engine_for(line(send, hasty), effects={"send": Effect.EXTERNAL, "hasty": Effect.EXTERNAL}) as engine:
        task = await engine.submit("graph")
        await engine.restart()
        await engine.reply((await engine.waits(task.id))[0], "Ana")
        (wait,) = await engine.waits(task.id)
        assert (wait.kind, sent) == ("VERIFICATION", ["Ana", "hasty"])


@pytest.mark.parametrize("shape", ["loop", "same_line", "argument", "gathered", "subgraph", "chain", "tools"])
async def test_a_named_node_does_not_repeat_what_it_did_before_an_interrupt(shape):
    from langchain_core.runnables import RunnableLambda
    from langchain_core.tools import tool
    from langgraph.prebuilt import ToolNode
    from langgraph.types import interrupt

    paid = []

    def pay(state):
        paid.append(1)
        return {}

    async def pay_later(state):
        return pay(state)

    async def ask(state):
        return {"name": interrupt("Who next?")}

    def loop(state):
        for amount in 5, 500:
            if amount > 100:
                interrupt("Pay that much?")
            pay(state)

    def same_line(state):
        return {"log": [pay(state), interrupt("Right?")]}

    def argument(state):
        interrupt(f"Is {pay(state)} right?")

    async def gathered(state):
        await asyncio.gather(pay_later(state), ask(state))

    node = ToolNode([tool(each, description="A tool.") for each in (pay_later, ask)])
    calls = [{"type": "tool_call", "id": name, "name": name, "args": {"state": {}}} for name in node.tools_by_name]

    async def tools(state):
        await node.ainvoke(calls)

    bodies = {each.__name__: each for each in (loop, same_line, argument, gathered, tools)}
    bodies |= {"subgraph": line(pay, ask), "chain": RunnableLambda(pay) | ask}
    async with engine_for(line(("work", bodies[shape])), effects={"work": Effect.EXTERNAL}) as engine:
        task = await engine.submit("graph")
        (wait,) = await engine.waits(task.id)
        if wait.kind == "QUESTION":
            await engine.reply(wait, "Yes")
    assert (paid, wait.kind) == ([1], "VERIFICATION")


@pytest.mark.parametrize("shape", ["awaited", "called", "conditional", "runnable"])
async def test_a_named_node_may_ask_first_through_a_helper_or_before_a_loop(shape):
    from langchain_core.runnables import RunnableLambda
    from langgraph.types import interrupt

    sent = []

    def ask():
        return interrupt("To whom?")

    async def ask_later():
        return ask()

    async def awaited(state):
        sent.append(await ask_later())

    def called(state):
        for name in [ask()]:
            sent.append(name)

    def conditional(state):
        return sent.append("Ana") if ask() else None

    bodies = {each.__name__: each for each in (awaited, called, conditional)} | {"runnable": RunnableLambda(called)}
    async with engine_for(line(("work", bodies[shape])), effects={"work": Effect.EXTERNAL}) as engine:
        await answer(engine, await engine.submit("graph"), "Ana")
    assert sent == ["Ana"]


async def test_a_named_node_may_build_its_question_from_its_state_and_ask_in_a_loop():
    from langgraph.types import interrupt

    sent = []

    def send(state):
        while True:
            if to := interrupt({"from": state.get("name"), "lines": len(state["log"])}):
                return sent.append(to)

    async with engine_for(line(send), effects={"send": Effect.EXTERNAL}) as engine:
        task = await engine.submit("graph")
        assert [wait.kind for wait in await engine.waits(task.id)] == ["QUESTION"]
        await answer(engine, task, "Ana")
    assert sent == ["Ana"]


async def test_a_module_whose_name_starts_like_the_frameworks_is_still_the_users_code():
    from langgraph.types import interrupt

    module = {"__name__": "langgraph_app", "interrupt": interrupt, "paid": []}
    exec("def pay(state):\n    paid.append(1)\n    interrupt('Right?')", module)
    async with engine_for(line(module["pay"]), effects={"pay": Effect.EXTERNAL}) as engine:
        (wait,) = await engine.waits((await engine.submit("graph")).id)
        if wait.kind == "QUESTION":
            await engine.reply(wait, "Yes")
    assert (module["paid"], wait.kind) == ([1], "VERIFICATION")


@pytest.mark.parametrize("artifact", [[], 0, False])
async def test_a_tools_empty_artifact_is_kept(artifact):
    from langchain_core.messages import AIMessage
    from langchain_core.tools import tool
    from langgraph.graph import MessagesState
    from langgraph.prebuilt import ToolNode

    search = tool("search", description="Searches.", response_format="content_and_artifact")(lambda: ("", artifact))

    def choose(state):
        return {"messages": [AIMessage("", tool_calls=[{"id": "1", "name": "search", "args": {}}])]}

    def report(state):
        return {"messages": [AIMessage(repr(state["messages"][-1].artifact))]}

    async with engine_for(line(choose, ToolNode([search]), report, state=MessagesState)) as engine:
        assert (await engine.submit("graph")).outcome.summary == repr(artifact)


async def test_a_named_nodes_values_and_model_usage_are_recorded_once(provider):
    from langchain_core.messages import AIMessage
    from langgraph.graph import MessagesState
    from langgraph.types import Command

    class State(MessagesState):
        invoice: Invoice

    async def draft(state):
        said = await chat_model(provider.url).ainvoke(state["messages"])
        return Command(update={"messages": [said], "invoice": Invoice(total=Decimal("1.10"))})

    def post(state):
        return {"messages": [AIMessage(f"{state['messages'][-1].text} {state['invoice']!r}")]}

    provider.script(says("Due:"))
    effects = {"draft": Effect.READ, "post": Handling(approval=True)}
    async with engine_for(line(draft, post, state=State), effects=effects) as engine:
        task = await engine.submit("graph")
        assert (await answer(engine, task, True)).summary == "Due: Invoice(total=Decimal('1.10'))"
        assert ((await recorded(engine, task)).tokens, len(provider.requests)) == (120, 1)


async def test_a_tool_node_journals_its_tools_and_does_not_hide_an_unknown_effect():
    from langchain_core.messages import AIMessage
    from langgraph.graph import MessagesState
    from langgraph.prebuilt import ToolNode
    from langgraph.types import interrupt

    ran = []

    def pay(amount: int) -> str:
        """Pays."""
        ran.append("pay")
        raise ConnectionResetError

    async def send(text: str) -> str:
        """Sends."""
        to = interrupt("To whom?")
        ran.append(to)
        return "Sent"

    def choose(state):
        chosen = [("pay", {"amount": "many"}), ("send", {"text": "Hi"}), ("pay", {"amount": 5})]
        return {"messages": [AIMessage("", tool_calls=[{"id": str(c), "name": c[0], "args": c[1]} for c in chosen])]}

    def report(state):
        return {"messages": [AIMessage("|".join(message.text for message in state["messages"][-3:]))]}

    tools = ToolNode([pay, send], handle_tool_errors=True)
    async with engine_for(line(choose, tools, report, state=MessagesState)) as engine:
        task = await engine.submit("graph")
        await engine.restart()
        await engine.reply(next(wait for wait in await engine.waits(task.id) if wait.kind == "QUESTION"), "Ana")
        invalid, sent, unknown = (await engine.outcome(task.id)).summary.split("|")
    assert (invalid[:8], sent, unknown[:14], ran) == ("Rejected", "Sent", "Effect unknown", ["pay", "Ana"])


async def test_agents_in_a_graph_have_their_own_conversations_and_langchains_approvals(provider):
    from langchain.agents import create_agent
    from langchain.agents.middleware import HumanInTheLoopMiddleware
    from langchain.agents.structured_output import ToolStrategy

    paid = []

    def pay(amount: int) -> str:
        """Pays."""
        paid.append(amount)
        return "Paid"

    middleware = [HumanInTheLoopMiddleware({"pay": True}), consigne.ai.middleware()]
    clerk = create_agent(chat_model(provider.url), [pay], middleware=middleware, response_format=ToolStrategy(Invoice))

    async def both(state):
        results = await asyncio.gather(*(clerk.ainvoke({"messages": [name]}) for name in ("Ana", "Bo")))
        return {"log": [repr(result["structured_response"]) for result in results]}

    provider.script(otherwise=by_turn(says(("pay", {"amount": 5})), says(("Invoice", {"total": "5.0"}))))
    async with engine_for(line(both)) as engine:
        approve = {"decisions": [{"type": "approve"}]}
        outcome = await answer(engine, await engine.submit("graph"), approve, approve)
    assert (str(outcome.data).count("Decimal('5.0')"), paid, len(provider.requests)) == (2, [5, 5], 4)


async def test_a_missing_middleware_or_an_unnamed_node_that_asks_a_model_fails_before_any_request(provider):
    from langchain.agents import create_agent

    provider.script()
    bare = create_agent(chat_model(provider.url))
    for graph in bare, line(("inner", bare)):
        with pytest.raises(ValueError, match=r"consigne.ai.middleware\(\)"):
            engine_for(graph)

    def unnamed(state):
        chat_model(provider.url).invoke("Hello")

    async with engine_for(line(unnamed)) as engine:
        assert ((await engine.submit("graph")).failure.code, provider.requests) == ("FOREIGN_IO", [])


async def test_a_subgraph_that_langgraph_cannot_find_is_journalled_or_refused():
    from langgraph.types import interrupt

    paid = []
    graphs = [line(("pay", lambda state: paid.append(1))) for _ in range(2)]

    async def hidden(state):
        await graphs[0].ainvoke({})
        interrupt("Go on?")

    def blocking(state):
        graphs[1].invoke({})

    async with engine_for(line(hidden, blocking), effects={"pay": Effect.EXTERNAL}) as engine:
        task = await engine.submit("graph")
        await engine.restart()
        await engine.reply((await engine.waits(task.id))[0], "yes")
        assert ("ainvoke" in (await engine.get(task.id)).failure.message, paid) == (True, [1])


async def test_a_registered_graph_still_runs_by_itself():
    graph = line(("one", lambda state: {"log": [1]}))
    consigne.ai.register(App(), graph, name="graph", effects={"one": Effect.EXTERNAL})
    assert graph.invoke({}) == await graph.ainvoke({}) == {"log": [1]}
    assert [update async for update in graph.astream({})] == [{"one": {"log": [1]}}]


async def test_an_unnamed_node_that_writes_a_file_is_refused_and_the_message_shows_the_fix(tmp_path):
    async with engine_for(line(("save", lambda state: (tmp_path / "order").write_text("7")))) as engine:
        failure = (await engine.submit("graph")).failure
    assert ("effects={'save': Effect.EXTERNAL}" in failure.message, list(tmp_path.iterdir())) == (True, [])


async def test_a_tool_node_knows_a_renamed_tool_by_its_former_name():
    from langchain_core.messages import AIMessage
    from langchain_core.tools import tool
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode
    from langgraph.types import interrupt

    paid = []

    def app_with(name, **handling):
        def choose(state):
            return {"messages": [AIMessage("", tool_calls=[{"id": "1", "name": name, "args": {}}])]}

        def confirm(state):
            return {"messages": [AIMessage(f"{state['messages'][-1].text} {interrupt('Close?')}")]}

        pay = tool(name, description="Pays.")(lambda: paid.append(name) or "Receipt")
        builder = StateGraph(MessagesState).add_sequence([choose, ("tools", ToolNode([pay])), confirm])
        effects = {"choose": Effect.READ, name: consigne.ai.Handling(**handling)}
        consigne.ai.register(app := App(), builder.add_edge(START, "choose").compile(), name="graph", effects=effects)
        return app

    async with TestEngine(app_with("pay")) as engine:
        task = await engine.submit("graph")
        engine.app = app_with("transfer", formerly=["pay"])
        await engine.restart()
        await engine.reply((await engine.waits(task.id))[0], "Yes")
        assert ((await engine.outcome(task.id)).summary, paid) == ("Receipt Yes", ["pay"])
