"""Wraps the nodes of a compiled graph. Outside a task, a wrapped graph runs as it did before."""

from collections.abc import AsyncIterator, Iterator, Mapping
from typing import Any

from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.errors import GraphInterrupt
from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel

from consigne import Effect
from consigne.ai import effect_names, model_requests, steps
from consigne.ai.conversation import Conversation
from consigne.ai.langgraph import interrupts, private, tool_calls, values
from consigne.ai.langgraph.observer import Observer
from consigne.ai.langgraph.passes import Pass, current_pass
from consigne.ai.model_errors import ModelFailed
from consigne.ai.tool_calls import ToolError
from consigne.engine import encoding
from consigne.engine.replay import foreign_io


def wrap(graph: Pregel[Any, Any, Any, Any]) -> None:
    """In place, because a node's function may refer to a subgraph itself, and would not see a copy."""
    for name, node in graph.nodes.items():
        if name != "__start__" and not isinstance(node.bound, Node):
            if isinstance(node.bound, ToolNode):
                private.around_each_tool(node.bound, tool_calls.execute, _renamed_tools)
            private.replace_body(node, Node(name, node.bound))


def _renamed_tools() -> Mapping[str, str] | None:
    return here.conversation.options.renamed_tools if (here := current_pass.get()) else None


def body_of(node: Any) -> Runnable[Any, Any]:
    body: Runnable[Any, Any] = node.bound
    return body.body if isinstance(body, Node) else body


class Node(Runnable[Any, Any]):
    """Runs a node's body as one call if `effects=` names the node, and otherwise as agent code."""

    def __init__(self, name: str, body: Runnable[Any, Any]) -> None:
        self._name, self.body = name, body
        self._io_advice = (
            f"Name the node, so that it runs once, as a call: effects={{{name!r}: Effect.EXTERNAL}}, or Effect.READ if "
            "it only reads or asks a model."
        )

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return self.body.invoke(input, config, **kwargs)

    def stream(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Iterator[Any]:
        return self.body.stream(input, config, **kwargs)

    async def astream(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> AsyncIterator[Any]:
        if current_pass.get():
            yield await self.ainvoke(input, config, **kwargs)
        else:
            async for chunk in self.body.astream(input, config, **kwargs):
                yield chunk

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        if (outer := current_pass.get()) is None or config is None:
            return await self.body.ainvoke(input, config, **kwargs)
        conversation = outer.conversation
        if not isinstance(self.body, ToolNode):
            if self._name in conversation.options.effects:
                return await interrupts.answering(
                    conversation.ctx, lambda answers: self._as_one_call(conversation, input, config, answers)
                )
            effect_names.check_before_call(conversation.options, conversation.known_tools, self._name, is_node=True)
        foreign_io.advice.set(self._io_advice)  # LangGraph runs each node in a context of its own.
        this = Pass(conversation, outer)
        answers: list[Any] = []
        while True:
            token = current_pass.set(this)
            try:
                return await self._run(input, config, answers)
            except GraphInterrupt as interruption:
                question = interrupts.question_of(interruption.args[0][0])
            finally:
                current_pass.reset(token)
            answers.append(await interrupts.ask(conversation.ctx, question))
            this = this.next()

    async def _run(self, input: Any, config: RunnableConfig, answers: list[Any]) -> Any:
        given = private.with_answers(config, answers) if answers else config
        token = var_child_runnable_config.set(given)
        try:
            return await self.body.ainvoke(input, given)
        finally:
            var_child_runnable_config.reset(token)

    async def _as_one_call(
        self, conversation: Conversation, input: Any, config: RunnableConfig, answers: list[Any]
    ) -> Any:
        handling = conversation.options.handling(self._name)

        async def body() -> Any:
            observer = Observer(conversation, records_usage=True)
            work = self._run(input, observer.added_to(config), answers)
            result = await interrupts.inside_call(self._name, handling.effect, bool(answers), work)
            for reply in observer.replies:
                try:
                    model_requests.check_ending(reply, str(reply.model))
                except ModelFailed as failed:
                    if handling.effect is Effect.READ:
                        raise
                    raise ToolError(str(failed)) from None  # The node may have acted on half an answer.
            return values.dump(result)

        shown = values.shown(input)
        arguments = {"state": shown} | ({"answer": answers[0]} if answers else {})
        # The body runs on the graph's own state, so a reviewer must not be able to edit what is shown of it.
        options = {**handling.options(self._name), "parameters_schema": encoding.dumps({"const": arguments})}
        return values.load(await steps.call(conversation.ctx, body, arguments, **options))
