"""What the adapter keeps for one run of a Pydantic AI agent. A replay builds the same again."""

from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from consigne.ai import steps
from consigne.ai.conversation import Conversation
from consigne.ai.pydantic_ai.units import inside_call

if TYPE_CHECKING:
    from consigne.ai.sessions import Session


@dataclass
class RunState:
    conversation: Conversation
    response_was_recorded: bool = False
    """The model's latest response came from the journal."""
    is_starting: bool = False
    """The next `Agent.run` is this run itself, and not one that its hooks start."""
    needing_approval: set[str] = field(default_factory=set)
    """The model's ids for calls that the agent's own code wants approved."""
    servers: dict[str, "Session"] = field(default_factory=dict)
    """The sessions of the MCP toolsets, by id."""
    instructions: dict[str, Any] = field(default_factory=dict)
    """The instructions of each MCP server, by id. A run reads them only once."""


current_state: ContextVar[RunState] = ContextVar("consigne_pydantic_ai_run")


def state_of_agent_code() -> RunState | None:
    """The current run's state. None outside a task, inside a call, and in a user's function on the host loop."""
    state = current_state.get(None)
    return state if state and not inside_call.get() and steps.is_agent_code(state.conversation.ctx) else None
