"""Which functions may be run again with the answer to their `interrupt()`."""

import json
from contextlib import ExitStack
from types import SimpleNamespace
from typing import TypedDict

import pytest

from consigne.ai.langgraph.earlier_work import may_have_done_other_work

STATE = {"item": "tea", "lines": ["a", "b"], "order": {"total": 5}, "client": SimpleNamespace(get=print)}


class Question(TypedDict):
    text: str


def interrupt(*_):
    raise InterruptedError


def pay(*_):
    return "paid"


def reads_its_state(state):
    interrupt({"item": state.get("item"), "total": state["order"].get("total", 0)})


def formats_text(state):
    count = len(state["lines"])
    interrupt(f"Buy {state['item'].upper()} x {count}: {', '.join(str(each) for each in state['lines'])}?")


def builds_a_dict(state):
    interrupt([Question(text=json.dumps(state["order"], indent=2)), dict(key=1)])  # noqa: C408


def asks_until_the_answer_is_valid(state):
    while True:
        if pay(interrupt("How many?")):
            return


def asks_at_the_start_of_each_round(state):
    for line in state["lines"]:
        interrupt(line)
        pay(line)


def acts_only_in_a_branch_that_returns(state):
    if not state["item"]:
        return pay()
    return interrupt("Sure?")


def acts_in_an_argument_of_a_harmless_call(state):
    interrupt(str(pay()))


def acts_in_a_generator(state):
    interrupt(", ".join(pay(each) for each in state["lines"]))


def acts_in_a_callback(state):
    interrupt(sorted(state["lines"], key=pay))


def calls_a_clients_get(state):
    interrupt(state["client"].get("/pay"))


def rebinds_the_client(state):
    for each in state["client"], state:
        each.get("/pay")
    interrupt("Sure?")


def shadows_its_state(state):
    interrupt([state.get("/pay") for state in [state["client"]]])


def shadows_a_builtin(state, len=pay):
    interrupt(len(state))


def skips_the_question_in_one_round(state):
    for line in state["lines"]:
        if line == "b":
            interrupt(line)
        pay(line)


def acts_in_a_handler_of_an_earlier_round(state):
    for key in "missing", "item":
        try:
            interrupt(state[key])
        except KeyError:
            pay()


def calls_another_function_in_each_round(state):
    for function in pay, interrupt:
        function(state)


TRANSACTION = ExitStack()


def commits_at_the_end_of_a_block(state):
    with TRANSACTION:
        TRANSACTION.total = len(state["lines"])
    interrupt("Sure?")


def pays_or_asks(line):
    return pay(line) if line == "a" else interrupt(line)


def lets_a_builtin_make_the_calls(state):
    return sorted(state["lines"], key=pays_or_asks)


def verdict(function):
    with pytest.raises(InterruptedError) as raised:
        function(STATE)
    return may_have_done_other_work(raised.tb.tb_next, interrupt)


@pytest.mark.parametrize(
    "function",
    [
        reads_its_state,
        formats_text,
        builds_a_dict,
        asks_until_the_answer_is_valid,
        asks_at_the_start_of_each_round,
        acts_only_in_a_branch_that_returns,
    ],
)
def test_code_that_cannot_have_acted_may_run_again(function):
    assert not verdict(function)


@pytest.mark.parametrize(
    "function",
    [
        acts_in_an_argument_of_a_harmless_call,
        acts_in_a_generator,
        acts_in_a_callback,
        calls_a_clients_get,
        rebinds_the_client,
        shadows_its_state,
        shadows_a_builtin,
        skips_the_question_in_one_round,
        acts_in_a_handler_of_an_earlier_round,
        calls_another_function_in_each_round,
        commits_at_the_end_of_a_block,
        lets_a_builtin_make_the_calls,
    ],
)
def test_code_that_may_have_acted_does_not_run_again(function):
    assert verdict(function)


def test_without_source_code_any_other_call_may_have_acted():
    names = {"interrupt": interrupt}
    exec("def bare(state): interrupt(state['item'])\ndef calling(state): interrupt(len(state))", names)
    assert (verdict(names["bare"]), verdict(names["calling"])) == (False, True)
