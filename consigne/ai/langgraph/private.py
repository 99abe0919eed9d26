"""The private names of LangGraph that the adapter uses, each with the reason why no public one will do."""

from collections import deque
from collections.abc import Awaitable, Callable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import wraps
from itertools import count
from types import FrameType
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import (
    Runnable,
    RunnableBranch,
    RunnableConfig,
    RunnableParallel,
    RunnableSequence,
    RunnableWithFallbacks,
)
from langchain_core.runnables.retry import RunnableRetry
from langgraph._internal._constants import CONFIG_KEY_SCRATCHPAD, CONFIG_KEY_SEND, RESUME
from langgraph.prebuilt import ToolNode
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.pregel import Pregel
from langgraph.pregel._read import PregelNode

RunTool = Callable[[ToolCallRequest, RunnableConfig], Awaitable[Any]]
_COMPOSITES = Pregel, RunnableSequence, RunnableParallel, RunnableBranch, RunnableWithFallbacks, RunnableRetry


def description_of(model: BaseChatModel) -> Mapping[str, Any]:
    """The model's name, provider and limit on output. Callbacks get these too, but only once the request has begun."""
    return model._get_ls_params()


def replace_body(node: PregelNode, body: Runnable[Any, Any]) -> None:
    """A compiled graph has no hook that can skip a node and give its recorded result: callbacks can only watch."""
    node.bound = body
    vars(node).pop("node", None)  # It caches the body together with the writers.


def before_each_run(method: str, check: Callable[[Any], None]) -> None:
    """Patches that method for the whole process, to call `check` with any graph that is about to run.

    The public `get_subgraphs` misses a graph that a node builds or looks up as it runs, whose effects would repeat.
    """
    original = getattr(Pregel, method)

    @wraps(original)
    def checked(graph: Any, *args: Any, **kwargs: Any) -> Any:
        check(graph)
        return original(graph, *args, **kwargs)

    setattr(Pregel, method, checked)


def with_answers(config: RunnableConfig, answers: Sequence[Any]) -> RunnableConfig:
    """A configuration under which `interrupt()` returns these answers in turn, and then raises.

    The public `Command(resume=...)` needs a checkpointer, and stops every other branch until the answer comes.
    """
    given, left = config["configurable"], deque(answers)

    def next_answer(consume: bool = False) -> Any:
        """Gives the answers to the interrupts of a subgraph that the node runs."""
        return (left.popleft() if consume else left[0]) if left else None

    def send(writes: Sequence[tuple[str, Any]]) -> None:
        if writes and writes[0][0] == RESUME:
            while len(left) > len(answers) - len(writes[0][1]):
                left.popleft()
        else:
            given[CONFIG_KEY_SEND](writes)

    counters = {"interrupt_counter": count().__next__, "subgraph_counter": count().__next__}
    scratchpad = replace(given[CONFIG_KEY_SCRATCHPAD], resume=list(answers), get_null_resume=next_answer, **counters)
    return {**config, "configurable": {**given, CONFIG_KEY_SCRATCHPAD: scratchpad, CONFIG_KEY_SEND: send}}


def runs_several_steps(frame: FrameType) -> bool:
    """Whether a frame of the framework is that of a graph, a chain, a batch, or a `ToolNode` that runs all its calls.

    Neither an interrupt nor its traceback says which of the other steps had already run.
    """
    runnable, method = frame.f_locals.get("self"), frame.f_code.co_name
    if isinstance(runnable, ToolNode) and method in ("_func", "_afunc"):
        return True
    return isinstance(runnable, _COMPOSITES) or method in ("batch", "abatch")


def has_only_a_sync_wrapper(node: ToolNode) -> bool:
    """Such a node runs its tools without `around_each_tool`. It does not expose the wrappers that it was given."""
    return node._wrap_tool_call is not None and node._awrap_tool_call is None


def has_a_wrapper(node: ToolNode) -> bool:
    """A wrapper can run a tool that the node does not list. The node does not expose its wrappers."""
    return node._wrap_tool_call is not None or node._awrap_tool_call is not None


def around_each_tool(
    node: ToolNode,
    wrapper: Callable[[ToolCallRequest, RunnableConfig, RunTool], Awaitable[Any]],
    renamed_tools: Callable[[], Mapping[str, str] | None],
) -> None:
    """Puts `wrapper` inside the node's own wrappers, and outside its handling of errors.

    The public `awrap_tool_call` gets errors as text, which does not say whether the tool had started.
    `renamed_tools` gives the tools' present names by their former ones, or None if the node is to run unchanged.
    """
    original, raising = node._execute_tool_async, copy(node)
    raising._handle_tool_errors = False

    async def execute(request: ToolCallRequest, input_type: Any, config: RunnableConfig) -> Any:
        renamed, call = renamed_tools(), request.tool_call
        if renamed and (tool := node.tools_by_name.get(renamed.get(call["name"], ""))):
            request = replace(request, tool=tool, tool_call={**call, "name": tool.name})
        if request.tool is None or renamed is None:
            return await original(request, input_type, config)
        return await wrapper(request, config, lambda r, c: raising._execute_tool_async(r, input_type, c))

    vars(node)["_execute_tool_async"] = execute
