"""Runs a compiled LangGraph graph in a task."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from langchain_core.messages import AIMessage, convert_to_messages
from langgraph.graph import START
from langgraph.graph.state import CompiledStateGraph
from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel

from consigne.ai import amendments, history
from consigne.ai.conversation import Conversation
from consigne.ai.effect_names import DeclaredTools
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
            _check(graph, options)

    def tools_of(self, agent: Graph, options: Options, run_options: dict[str, Any]) -> DeclaredTools:
        graphs = list(_graphs(agent, options))
        names = {name for graph in graphs for name in _nodes_and_tools(graph)}
        is_complete = all(_shows_all_its_calls(graph, options) for graph in graphs)
        # An entry may name a ToolNode, which changes nothing, or an agent's model node. Those need no entry otherwise.
        names.update(name for graph in graphs for name in graph.nodes if name in options.effects)
        return DeclaredTools(names, is_complete)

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


def _nodes_and_tools(graph: Graph) -> Iterator[str]:
    """The names that `effects=` could use, without those of subgraphs."""
    for name, node in graph.nodes.items():
        if isinstance(body := nodes.body_of(node), ToolNode):
            yield from body.tools_by_name
        elif name != START and not _asks_the_model(graph, name):
            yield name


def _asks_the_model(graph: Graph, node: str) -> bool:
    return node == "model" and MIDDLEWARE_KEY in graph.channels


def _shows_all_its_calls(graph: Graph, options: Options) -> bool:
    """False if any node is the user's agent code, which may run a graph that it looks up or builds."""
    return all(
        not private.has_a_wrapper(body)
        if isinstance(body := nodes.body_of(node), ToolNode)
        else name == START or name in options.effects or isinstance(body, Pregel) or _asks_the_model(graph, name)
        for name, node in graph.nodes.items()
    )


def _check(graph: Graph, options: Options) -> None:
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
        if isinstance(body, ToolNode) and name in options.safeguarded_tools and name not in body.tools_by_name:
            raise ValueError(f"The node {name} is a ToolNode, which takes no approval or key. Name its tools instead.")
        if node.cache_policy and graph.cache:
            raise ValueError(f"The node {name} has a cache, so a replay could take another path. Remove it.")


def _prepare(graph: Graph) -> None:
    if here := current_pass.get():
        _check(graph, here.conversation.options)
        here.conversation.known_tools.update(_nodes_and_tools(graph))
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
