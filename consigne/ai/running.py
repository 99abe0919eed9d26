"""`register` and `run`, which find the adapter for an agent's framework."""

from abc import ABC, abstractmethod
from dataclasses import fields
from importlib import import_module
from inspect import iscoroutinefunction, signature
from typing import Any, ClassVar

from consigne import App, Context, Outcome
from consigne.ai import conversation as conversations
from consigne.ai import effect_names, host_functions, prices, steps
from consigne.ai.conversation import Conversation
from consigne.ai.effect_names import DeclaredTools
from consigne.ai.options import Options
from consigne.engine.replay import foreign_io

_ADAPTERS = {
    "pydantic_ai": "consigne.ai.pydantic_ai.adapter",
    "langgraph": "consigne.ai.langgraph.adapter",
    "agents": "consigne.ai.openai_agents.adapter",
}
"""By the package that defines an agent's class, the module whose `ADAPTER` runs it."""
_OWN_OPTIONS = frozenset(field.name for field in fields(Options))


class Adapter(ABC):
    """What the core needs to know of a framework."""

    deps_option: ClassVar[str]
    """The option of the framework's run that takes what `deps_factory` builds."""
    io_advice: ClassVar[str]
    """The end of a FOREIGN_IO failure's message: how to fix agent code that does I/O, in this framework's terms."""

    @abstractmethod
    def name_of(self, agent: Any) -> str | None: ...

    def description_of(self, agent: Any) -> str | None:
        return None

    def is_amendable(self, agent: Any) -> bool:
        """Whether the adapter can add an amendment to a conversation that is under way."""
        return True

    def check(self, agent: Any, options: Options) -> None:
        """Raises if the agent's effects would escape the journal. It is called at registration and before each run."""
        return

    def tools_of(self, agent: Any, options: Options, run_options: dict[str, Any]) -> DeclaredTools:
        """The tools that are known before a run. The adapter adds any later ones to `Conversation.known_tools`."""
        return DeclaredTools()

    @abstractmethod
    async def run(self, conversation: Conversation, agent: Any, prompt: Any, **options: Any) -> Any:
        """Returns the framework's own result. `options` are those that the core does not know."""

    @abstractmethod
    def output_of(self, result: Any) -> Any:
        """The final answer in a result: text, an `Outcome`, or data."""


_loaded: dict[str, Adapter] = {}
"""The adapters that have been imported, by their module."""


def register(app: App, agent: Any, *, name: str | None = None, **options: Any) -> None:
    """Makes `agent` a durable agent of `app`. It takes the options of `run` and of `@app.agent`.

    Its output is the outcome: text is a synthesis, an `Outcome` is itself, and anything else is a deliverable's data.
    """
    adapter = _load(_adapter_module(agent))
    if not (name := name or adapter.name_of(agent)):
        raise ValueError("The agent has no name. Give it one: consigne.ai.register(app, agent, name='...').")
    declared = {option: options.pop(option) for option in options.keys() & signature(app.agent).parameters.keys()}
    adapter.check(agent, _split(options)[0])

    async def converse(ctx: Context) -> Outcome:
        output = adapter.output_of(await run(ctx, agent, **options))
        if isinstance(output, Outcome):
            return output
        if isinstance(output, str) or output is None:
            return Outcome.synthesis(output or "Done.")
        return Outcome.deliverable("Done.", data=output)

    converse.__doc__ = adapter.description_of(agent)
    app.agent(name=name, **{"amendable": adapter.is_amendable(agent), **declared})(converse)


@host_functions.as_agent_code
async def run(ctx: Context, agent: Any, prompt: Any = None, **options: Any) -> Any:
    """Runs `agent` and returns its framework's result. No replay repeats a recorded request or tool call.

    With a prompt, the model hears that prompt. Without one it hears the task: its request, input and contract, after
    the earlier turns of its chat. `options` are the fields of `Options`; any other goes to the framework. A model
    request that fails for good raises `ModelFailed`.
    """
    module = _adapter_module(agent)
    adapter = _loaded.get(module) or await ctx.unrecorded(_load, module)  # It takes seconds, so it runs in a thread.
    own, others = _split(options)
    adapter.check(agent, own)
    # This is not checked at registration, because an agent may be given more tools afterwards.
    declared = adapter.tools_of(agent, own, others) if own.safeguarded_tools else DeclaredTools()
    effect_names.check_before_run(own, declared)
    conversation = await conversations.begin(ctx, adapter.name_of(agent), prompt, own)
    conversation.known_tools |= declared.names
    if own.deps_factory:
        others[adapter.deps_option] = await ctx.unrecorded(own.deps_factory, ctx)
    first_step = steps.last_seen(ctx)
    conversation_token, advice_token = conversations.current.set(conversation), foreign_io.advice.set(adapter.io_advice)
    try:
        return await adapter.run(conversation, agent, ctx.request if prompt is None else prompt, **others)
    finally:
        conversations.current.reset(conversation_token)
        foreign_io.advice.reset(advice_token)
        steps.ask_about_effects_skipped_since(ctx, first_step)


def _split(options: dict[str, Any]) -> tuple[Options, dict[str, Any]]:
    """Consigne's own options, and those that go to the framework."""
    own = {name: value for name, value in options.items() if name in _OWN_OPTIONS and value is not None}
    if "max_requests" in options:
        own["max_requests"] = options["max_requests"]  # For this option, None means no ceiling, and not the default.
    return Options(**own), {name: value for name, value in options.items() if name not in _OWN_OPTIONS}


def _load(module: str) -> Adapter:
    if module not in _loaded:
        prices.load_list()
        _loaded[module] = import_module(module).ADAPTER
    return _loaded[module]


def _adapter_module(agent: object) -> str:
    packages = (kind.__module__.partition(".")[0] for kind in type(agent).__mro__)
    fallback = "consigne.ai.plain.adapter" if iscoroutinefunction(agent) else None
    if module := next((_ADAPTERS[package] for package in packages if package in _ADAPTERS), fallback):
        return module
    raise TypeError(
        "consigne.ai runs an agent of Pydantic AI or the OpenAI Agents SDK, a compiled LangGraph graph, or an async "
        f"function that takes messages; got {type(agent).__name__}."
    )
