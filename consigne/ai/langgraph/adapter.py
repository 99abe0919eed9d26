"""Runs a compiled LangGraph graph in a task."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from langchain_core.messages import AIMessage, convert_to_messages
from langgraph.graph.state import CompiledStateGraph
from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel

from consigne.ai import amendments, history
from consigne.ai.conversation import Conversation
from consigne.ai.langgraph import messages, nodes, passes, private
from consigne.ai.langgraph.model_calls import MIDDLEWARE_KEY
from consigne.ai.langgraph.passes import Pass, current_pass
from consigne.ai.options import Options
from consigne.ai.running import Adapter

Graph = Pregel[Any, Any, Any, Any]
_UNNAMED = "LangGraph"


class LangGraphAdapter(Adapter):
    deps_option = "context"
    io_advice = "Edges and reducers are agent code. Do the I/O in a node, and name that node in effects=."

    def name_of(self, agent: Graph) -> str | None:
        return None if (name := getattr(agent, "name", None)) == _UNNAMED else name

    def is_amendable(self, agent: Graph) -> bool:
        return MIDDLEWARE_KEY in agent.channels

    def check(self, agent: Graph, options: Options) -> None:
        if not isinstance(agent, CompiledStateGraph):
            raise TypeError("consigne.ai runs a compiled StateGraph: register(app, builder.compile(), name='...').")
        for graph in _graphs(agent, options):
            _check(graph)

    def output_of(self, result: Any) -> Any:
        if not isinstance(result, dict):
            return result
        if (structured := result.get("structured_response")) is not None:
            return structured
        if said := result.get("messages"):
            with suppress(ValueError, NotImplementedError):  # A graph may keep something else under that key.
                if isinstance(last := convert_to_messages(said[-1:])[0], AIMessage):
                    return str(last.text)
        return {key: value for key, value in result.items() if key != "messages"} or None

    async def run(self, conversation: Conversation, agent: Graph, prompt: Any, **options: Any) -> Any:
        ctx, input = conversation.ctx, prompt
        if isinstance(prompt, str) and "messages" in agent.channels:
            input = {"messages": list(messages.from_core(await amendments.opening_messages(conversation, prompt)))}
            if conversation.hears_task and not self.is_amendable(agent) and isinstance(ctx.input, dict):
                input = ctx.input | input
        elif conversation.hears_task and (ctx.input is not None or "__root__" not in agent.channels):
            input = ctx.input if ctx.input is not None else {"request": prompt}
        passes.keep_steps_across_passes(ctx)
        if agent.checkpointer:  # A replay must start from the top, and not from the checkpointer's latest state.
            agent = agent.copy({"checkpointer": None})
        token = current_pass.set(Pass(conversation, current_pass.get()))
        try:
            result = await agent.ainvoke(input, **options)
        finally:
            current_pass.reset(token)
        if isinstance(result, dict) and (said := result.get("messages")):
            await history.keep(conversation, messages.to_core(said))
        return result


def _graphs(graph: Graph, options: Options) -> Iterator[Graph]:
    """The graph and its subgraphs, except those inside a node that runs as one call."""
    yield graph
    for name, node in graph.nodes.items():
        for subgraph in () if name in options.effects else node.subgraphs:
            if isinstance(subgraph, Pregel):
                yield from _graphs(subgraph, options)


def _check(graph: Graph) -> None:
    made_by = (graph.config or {}).get("metadata", {}).get("ls_integration")
    if made_by == "langchain_create_agent" and MIDDLEWARE_KEY not in graph.channels:
        raise ValueError(
            "An agent's model requests would not be journalled. Add the middleware: "
            "create_agent(..., middleware=[consigne.ai.middleware()])."
        )
    if graph.interrupt_before_nodes or graph.interrupt_after_nodes:
        raise ValueError("interrupt_before and interrupt_after cannot be resumed. Call interrupt() in a node.")
    for name, node in graph.nodes.items():
        if isinstance(body := nodes.body_of(node), ToolNode) and private.has_only_a_sync_wrapper(body):
            raise ValueError(f"The node {name} has a wrap_tool_call. Give it an awrap_tool_call too.")
        if node.cache_policy and graph.cache:
            raise ValueError(f"The node {name} has a cache, so a replay could take another path. Remove it.")


def _prepare(graph: Graph) -> None:
    if current_pass.get():
        _check(graph)
        nodes.wrap(graph)


def _refuse_calls(graph: Graph) -> None:
    """Refuses a blocking run of a graph that has calls to journal, since only async code can wait for a call."""
    if here := current_pass.get():
        named = here.conversation.options.effects
        calls = (name in named or isinstance(nodes.body_of(node), ToolNode) for name, node in graph.nodes.items())
        if MIDDLEWARE_KEY in graph.channels or any(calls):
            raise RuntimeError(
                "A node runs a graph with invoke(), so that graph's calls cannot be journalled. "
                "Make the node async, and use `await graph.ainvoke(...)`."
            )


private.before_each_run("astream", _prepare)
private.before_each_run("stream", _refuse_calls)
ADAPTER = LangGraphAdapter()
