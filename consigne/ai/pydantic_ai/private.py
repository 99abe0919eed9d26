"""The private names of Pydantic AI that the adapter uses, each with the reason why no public one will do.

Check this file first when the version changes.
"""

import copy
import inspect
from collections.abc import Awaitable, Callable
from functools import partial
from types import SimpleNamespace
from typing import Any, Protocol

from pydantic_ai import Agent, RunContext, Tool, _output, _system_prompt, _usage_attribution, _utils
from pydantic_ai._token_estimate import estimate_context_tokens
from pydantic_ai._utils import disable_threads
from pydantic_ai.agent import AbstractAgent
from pydantic_ai.capabilities import AbstractCapability, PrepareOutputTools, PrepareTools, ProcessHistory
from pydantic_ai.durable_exec import JSON_CODEC, BaseDurabilityCapability, DurabilityEngineSpec
from pydantic_ai.durable_exec._model_error_codec import decode_model_error, encode_model_error
from pydantic_ai.durable_exec._utils import streamed_before_failing
from pydantic_ai.exceptions import UserError
from pydantic_ai.mcp import MCPToolset
from pydantic_ai.models import Model
from pydantic_ai.toolsets import AbstractToolset, FilteredToolset, PreparedToolset

__all__ = [
    # With these two, a replayed error has the class and fields that fallbacks and hooks match on.
    "decode_model_error",
    # A `def` hook must run at once in agent code. The public `using_thread_executor` would also apply to tools.
    "disable_threads",
    "encode_model_error",
    # The public `count_tokens` sends a request, and most providers do not have it.
    "estimate_context_tokens",
    # Nothing else gives the usage of a stream that broke, which has been paid for.
    "streamed_before_failing",
]

_Work = Callable[[], Awaitable[Any]]
_DEFAULT_READ_SECONDS = 300
_LONG_READ_SECONDS = 7 * 86_400


def allow_threads() -> None:
    """Undoes `disable_threads` for the current asyncio task, so that a `def` tool does not block the host loop."""
    _utils._disable_threads.set(False)


def leave_usage_out_of_run_spans(when: Callable[[], bool]) -> None:
    """While `when()` is true, usage counts towards the run's result and limits, but not towards its span.

    Both are added to by one function, and instrumentation has no setting that separates them.
    """
    record_usage = _usage_attribution.record_usage

    def record(usage: Any, recorded: Any) -> None:
        if when():
            usage.incr(recorded)
        else:
            record_usage(usage, recorded)

    _usage_attribution.record_usage = record


def root_capability_of(agent: AbstractAgent[Any, Any]) -> AbstractCapability[Any]:
    """The agent's capabilities, after any `agent.override`. Use the public name once the pin no longer allows 2.82."""
    return agent._effective_root_capability() if isinstance(agent, Agent) else agent.root_capability


def executes_tools(toolset: AbstractToolset[Any]) -> bool:
    """False for a toolset that only declares tools, such as output tools. Its class is private as well."""
    return toolset._executes_tools


def with_own_client(server: MCPToolset[Any]) -> MCPToolset[Any]:
    """A copy of the toolset with a session of its own, and without the default read timeout of 300 seconds.

    The timeout of each journalled call bounds it instead. A toolset has no public copy, and its constructor's
    arguments cannot be read back from it.
    """
    own = copy.copy(server)
    vars(own).pop("_enter_lock", None)
    own._running_count, own._exit_stack, own._cached_tools = 0, None, None
    if own._client_options and own._client_options["read_timeout"] == _DEFAULT_READ_SECONDS:
        own._client_options = {**own._client_options, "read_timeout": _LONG_READ_SECONDS}
        own.client = own._build_client(auth=own._static_auth, headers=own._static_headers)
    own.client = own.client.new()
    return own


class UserFunctions(Protocol):
    """Goes around each call of a function that the user gave an agent. `work` makes the call."""

    def prompt(self, function: Any, run: RunContext[Any], work: _Work) -> Awaitable[Any]: ...

    def validator(self, function: Any, run: RunContext[Any], output: Any, work: _Work) -> Awaitable[Any]: ...

    def history(self, function: Any, run: RunContext[Any], messages: list[Any], work: _Work) -> Awaitable[Any]: ...

    def prepare(self, function: Any, run: RunContext[Any], work: _Work) -> Awaitable[Any]: ...

    def output(
        self, function: Any, run: RunContext[Any], arguments: dict[str, Any], call: Callable[..., Awaitable[Any]]
    ) -> Awaitable[Any]: ...


def intercept_user_functions(around: UserFunctions) -> None:
    """Patches the places where Pydantic AI calls a user's function, for the whole process.

    No capability hook goes around one such function: each hook covers a whole stage, with other capabilities' work in
    it, and so could not be skipped in a replay. Where the caller is a public method, that method is what is patched.
    """

    def replacing(owner: Any, name: str) -> Callable[[Callable[..., Awaitable[Any]]], None]:
        """The decorated function gets the original as its first argument."""
        original = getattr(owner, name)

        def install(wrapper: Callable[..., Awaitable[Any]]) -> None:
            async def replacement(*args: Any, **kwargs: Any) -> Any:
                return await wrapper(original, *args, **kwargs)

            setattr(owner, name, replacement)

        return install

    @replacing(_system_prompt.SystemPromptRunner, "run")
    def prompt(original: Any, runner: Any, run_context: Any) -> Any:
        return around.prompt(runner.function, run_context, partial(original, runner, run_context))

    @replacing(_output.OutputValidator, "validate")
    def validator(original: Any, validator: Any, result: Any, run_context: Any) -> Any:
        work = partial(original, validator, result, run_context)
        return around.validator(validator.function, run_context, result, work)

    @replacing(ProcessHistory, "process_history")
    def history(original: Any, capability: Any, ctx: Any, messages: Any) -> Any:
        return around.history(capability.processor, ctx, messages, partial(original, capability, ctx, messages))

    @replacing(Tool, "prepare_tool_def")
    def prepare_tool(original: Any, tool: Any, ctx: Any) -> Any:
        return around.prepare(tool.prepare, ctx, partial(original, tool, ctx)) if tool.prepare else original(tool, ctx)

    def prepare_all(original: Any, capability: Any, ctx: Any, tool_defs: Any) -> Any:
        return around.prepare(capability.prepare_func, ctx, partial(original, capability, ctx, tool_defs))

    replacing(PrepareTools, "prepare_tools")(prepare_all)
    replacing(PrepareOutputTools, "prepare_output_tools")(prepare_all)

    def prepare_toolset(attribute: str, original: Any, toolset: Any, ctx: Any) -> Any:
        function = getattr(toolset, attribute)
        if getattr(function, "__module__", None) == "pydantic_ai.agent":
            return original(toolset, ctx)  # It only calls the capabilities, whose functions are intercepted one by one.
        own = copy.copy(toolset)

        async def work(run: Any, given: Any) -> Any:
            return await result if inspect.isawaitable(result := function(run, given)) else result

        setattr(own, attribute, lambda run, given: around.prepare(function, run, partial(work, run, given)))
        return original(own, ctx)

    replacing(PreparedToolset, "get_tools")(partial(prepare_toolset, "prepare_func"))
    replacing(FilteredToolset, "get_tools")(partial(prepare_toolset, "filter_func"))

    @replacing(_output, "execute_output_function")
    def output(original: Any, schema: Any, **options: Any) -> Any:
        def call(arguments: dict[str, Any], run: Any) -> Any:
            return around.output(schema.function, run, arguments, schema.call)

        return original(SimpleNamespace(call=call), **options)


class InProcessDurability(BaseDurabilityCapability[Any]):
    """Pydantic AI's base class for durable engines, without the rules that only engines with remote workers need.

    Every call runs in the same process as its run, so toolsets need no ids and models need no registration. The base
    class is public, but has no setting for that, so the methods that enforce those rules are overridden here.
    """

    engine_spec = DurabilityEngineSpec(
        engine_name="Consigne",
        durable_unit_noun="call",
        durable_container_noun="task",
        codec=JSON_CODEC,
        toolset_lifecycles={"function": "enter-always", "mcp": "enter-never", "dynamic": "enter-never"},
        _records_unit_failures=True,
        _suspends_by_ending_run=True,
    )
    run_model: Model | str | None = None
    """The run's model, for an agent that has none of its own."""
    has_other_capabilities = True
    """False if the run has only the capabilities that every agent has. Some slow preparations are then skipped."""

    def companions(self) -> list[AbstractCapability[Any]]:
        """Capabilities that join the run with this one."""
        raise NotImplementedError

    def about_to_ask(self, model: Model) -> None:
        """Says which model the next request goes to. Pydantic AI binds that request's operations before it awaits."""
        raise NotImplementedError

    def with_durable_operations(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any] | None:
        """None for a class of toolset that Pydantic AI does not wrap."""
        return self._wrap_leaf_toolset(toolset)

    def _bind_to_agent(self, agent: AbstractAgent[Any, Any]) -> None:
        """Toolsets are wrapped as each run assembles them."""

    def _companion_capabilities(self) -> list[AbstractCapability[Any]]:
        return [*self.companions(), *super()._companion_capabilities()]

    def _bind_capability_operations(self, agent: AbstractAgent[Any, Any]) -> None:
        if self.has_other_capabilities:
            super()._bind_capability_operations(agent)

    def _has_unbound_operations(self, capability: AbstractCapability[Any]) -> bool:
        # This class declares no operations, and finding that out by inspection takes about a millisecond a run.
        return not isinstance(capability, InProcessDurability) and super()._has_unbound_operations(capability)

    def _bind_models(self, agent: AbstractAgent[Any, Any]) -> None:
        if agent.model is not None or self.run_model is None:
            super()._bind_models(agent)

    def _find_model_id(self, model: Model) -> str | None:
        try:
            return super()._find_model_id(model)
        except UserError:
            id = f"model-{len(self._extra_models) + 1}"
            self.register_model(id, model)
            return id

    def _model_id_for_request(self, ctx: RunContext[Any], request_context: Any) -> str | None:
        self.about_to_ask(request_context.model)
        return super()._model_id_for_request(ctx, request_context)
