"""What a chat's later turns are given of a turn whose messages were trimmed, amended or malformed."""

import operator
from typing import Annotated, TypedDict

import pytest

import consigne.ai
from consigne import App
from consigne.ai import Handling
from consigne.engine.input.types import NewAmendment, NewMessage
from consigne.testing import TestEngine
from tests.ai.kinds import AMENDABLE_KINDS, KINDS, agents_model, chat_model, plain_openai, pydantic_ai
from tests.ai.provider import says

LOOK = ("look", {})


async def look() -> str:
    """Looks around."""
    return "Nothing"


async def chat(app, *texts):
    async with TestEngine(app) as engine:
        for text in texts:
            task = await engine.send_message(NewMessage("chat", "llm", text))
            await engine.settle()
            assert (await engine.get(task.id)).failure is None


def last_sent(provider):
    return [message.get("content") or "(calls)" for message in provider.requests[-1]["messages"]]


@pytest.mark.parametrize(("kept", "second_turn"), [(4, ["two", "(calls)", "Nothing", "B"]), (2, ["two", "B"])])
async def test_a_graph_that_trims_its_messages_leaves_whole_turns(provider, kept, second_turn):
    from langchain.agents import create_agent
    from langchain.agents.middleware import after_agent
    from langchain_core.messages import RemoveMessage

    @after_agent
    def trim(state, runtime):
        return {"messages": [RemoveMessage(message.id) for message in state["messages"][:-kept]]}

    agent = create_agent(chat_model(provider.url), [look], middleware=[trim, consigne.ai.middleware()])
    consigne.ai.register(app := App(), agent, name="llm")
    provider.script(says("A"), says(LOOK), says("B"), says("C"))
    await chat(app, "one", "two", "three")
    assert last_sent(provider) == ["one", "A", *second_turn, "three"]


async def test_a_handoff_that_filters_the_history_leaves_whole_turns(provider):
    from agents import Agent, function_tool, handoff
    from agents.extensions.handoff_filters import remove_all_tools

    model = agents_model(provider.url)
    to_expert = handoff(Agent("expert", model=model), input_filter=remove_all_tools)
    consigne.ai.register(app := App(), Agent("llm", model=model, tools=[function_tool(look)], handoffs=[to_expert]))
    provider.script(says(LOOK), says("A"), says(("transfer_to_expert", {})), says("B"), says("C"))
    await chat(app, "one", "two", "three")
    sent = last_sent(provider)
    assert (sent[:5], sent[-2:]) == (["one", "(calls)", "Nothing", "A", "two"], ["B", "three"])


@pytest.mark.parametrize("kind", AMENDABLE_KINDS)
async def test_a_later_turn_is_given_an_earlier_turns_amendment(provider, kind):
    kind(app := App(), provider.url, [look], effects={"look": Handling(approval=True)})
    provider.script(says(LOOK), says("A"), says("B"))
    async with TestEngine(app) as engine:
        task = await engine.send_message(NewMessage("chat", "llm", "one"))
        await engine.settle()
        await engine.amend_task(task.id, NewAmendment(task.revision, "In French"))
        await engine.settle()
        await engine.reply((await engine.waits(task.id))[0], True)
        await engine.send_message(NewMessage("chat", "llm", "two"))
        await engine.settle()
    assert last_sent(provider) == ["one", "(calls)", "Nothing", "## The request is amended\nIn French", "A", "two"]


@pytest.mark.parametrize("kind", KINDS)
async def test_arguments_that_were_not_an_object_do_not_fail_a_later_turn_of_another_framework(provider, kind):
    plain_openai(first := App(), provider.url, [look])
    kind(later := App(), provider.url, [look])
    provider.script(says(("look", [1])), says("A"), says("B"))
    async with TestEngine(first) as engine:
        await engine.send_message(NewMessage("chat", "llm", "one"))
        await engine.settle()
        engine.app = later
        await engine.restart()
        task = await engine.send_message(NewMessage("chat", "llm", "two"))
        await engine.settle()
        assert (await engine.outcome(task.id)).summary == "B"


async def test_a_request_for_a_correction_stays_the_result_of_its_call(provider):
    from pydantic_ai import ModelRetry

    async def pay(amount: int) -> str:
        raise ModelRetry("Pay more than nothing.")

    pydantic_ai(app := App(), provider.url, [pay])
    provider.script(says(("pay", {"amount": 0})), says("A"), says("B"))
    await chat(app, "one", "two")
    within_the_turn, later = (request["messages"] for request in provider.requests[1:])
    assert [message["role"] for message in later] == ["user", "assistant", "tool", "assistant", "user"]
    assert later[2] == within_the_turn[2]


@pytest.mark.parametrize("kept", [2, 3])
async def test_a_history_processor_that_trims_leaves_whole_turns(provider, kept):
    from pydantic_ai.capabilities import ProcessHistory

    pydantic_ai(app := App(), provider.url, [look], capabilities=[ProcessHistory(lambda messages: messages[-kept:])])
    plain_openai(app, provider.url, [look], name="reader")
    provider.script(says(LOOK), says(LOOK), says("A"), says("B"))
    async with TestEngine(app) as engine:
        for agent, text in ("llm", "one"), ("reader", "two"):
            await engine.send_message(NewMessage("chat", agent, text))
            await engine.settle()
    assert last_sent(provider) == ["one", "A", "two"]


async def test_a_call_that_was_never_answered_is_not_given_to_a_later_turn(provider):
    from langchain_core.messages import AIMessage
    from langgraph.graph import START, MessagesState, StateGraph

    def choose(state):
        return {"messages": [AIMessage("A", tool_calls=[{"id": "1", "name": "look", "args": {}}])]}

    graph = StateGraph(MessagesState).add_node(choose).add_edge(START, "choose").compile()
    consigne.ai.register(app := App(), graph, name="graph")
    plain_openai(app, provider.url, [look])
    provider.script(says("B"))
    async with TestEngine(app) as engine:
        for agent, text in ("graph", "one"), ("llm", "two"):
            await engine.send_message(NewMessage("chat", agent, text))
            await engine.settle()
    assert provider.requests[-1]["messages"][1] == {"role": "assistant", "content": "A"}


async def test_examples_that_an_agent_is_given_as_history_are_not_stored_as_a_turn(provider):
    from pydantic_ai.messages import ModelRequest, ModelResponse, TextPart, UserPromptPart

    examples = [ModelRequest([UserPromptPart("An example")]), ModelResponse([TextPart("Its answer")])]
    pydantic_ai(app := App(), provider.url, [], message_history=examples)
    plain_openai(app, provider.url, [], name="reader")
    provider.script(says("A"), says("B"))
    async with TestEngine(app) as engine:
        for agent, text in ("llm", "one"), ("reader", "two"):
            await engine.send_message(NewMessage("chat", agent, text))
            await engine.settle()
    assert last_sent(provider) == ["one", "A", "two"]


@pytest.mark.parametrize("answer", [{"role": "assistant", "content": "A"}, ("assistant", "A")])
async def test_a_graph_may_keep_its_messages_as_dicts_or_pairs(provider, answer):
    from langgraph.graph import START, StateGraph

    class State(TypedDict):
        messages: Annotated[list, operator.add]

    graph = StateGraph(State).add_node("say", lambda _: {"messages": [answer]}).add_edge(START, "say").compile()
    consigne.ai.register(app := App(), graph, name="graph")
    plain_openai(app, provider.url, [])
    provider.script(says("B"))
    async with TestEngine(app) as engine:
        first = await engine.send_message(NewMessage("chat", "graph", "one"))
        await engine.settle()
        await engine.send_message(NewMessage("chat", "llm", "two"))
        await engine.settle()
        assert (last_sent(provider), (await engine.outcome(first.id)).summary) == (["one", "A", "two"], "A")
