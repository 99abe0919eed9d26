"""Every private name of Pydantic AI that the adapter uses. Check this file first when the version changes."""

from typing import Any

from pydantic_ai import RunContext, _utils
from pydantic_ai._token_estimate import estimate_context_tokens
from pydantic_ai._utils import disable_threads
from pydantic_ai.agent import AbstractAgent
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.durable_exec import JSON_CODEC, BaseDurabilityCapability, DurabilityEngineSpec
from pydantic_ai.durable_exec._model_error_codec import decode_model_error, encode_model_error
from pydantic_ai.durable_exec._operation_backend import in_durable_unit
from pydantic_ai.durable_exec._utils import streamed_before_failing
from pydantic_ai.exceptions import UserError
from pydantic_ai.models import Model
from pydantic_ai.toolsets import AbstractToolset

__all__ = [
    "InProcessDurability",
    "allow_threads",
    "decode_model_error",
    "disable_threads",
    "encode_model_error",
    "estimate_context_tokens",
    "executes_tools",
    "in_durable_unit",
    "streamed_before_failing",
]


def allow_threads() -> None:
    """Undoes `disable_threads` for the current asyncio task."""
    _utils._disable_threads.set(False)


def executes_tools(toolset: AbstractToolset[Any]) -> bool:
    return toolset._executes_tools


class InProcessDurability(BaseDurabilityCapability[Any]):
    """Pydantic AI's base for durable engines, less the rules that only engines with remote workers need.

    Every unit runs in the run's own process, so toolsets go without ids, and models without registration.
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

    def companions(self) -> list[AbstractCapability[Any]]:
        """Capabilities that join the run with this one."""
        raise NotImplementedError

    def about_to_ask(self, model: Model) -> None:
        """The operations of a request to this model are bound next, with no await between."""
        raise NotImplementedError

    def with_durable_operations(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any] | None:
        """None for a class of toolset that Pydantic AI does not wrap."""
        return self._wrap_leaf_toolset(toolset)

    def _bind_to_agent(self, agent: AbstractAgent[Any, Any]) -> None:
        """Toolsets are wrapped as each run assembles them."""

    def _companion_capabilities(self) -> list[AbstractCapability[Any]]:
        return [*self.companions(), *super()._companion_capabilities()]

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
