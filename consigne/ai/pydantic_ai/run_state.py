"""What the adapter keeps for one run of a Pydantic AI agent. A replay builds the same again."""

from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from consigne.ai.conversation import Conversation

if TYPE_CHECKING:
    from consigne.ai.sessions import Session


@dataclass
class RunState:
    conversation: Conversation
    needing_approval: set[str] = field(default_factory=set)
    """The model's ids for calls that the agent's own code wants approved."""
    servers: dict[str, "Session"] = field(default_factory=dict)
    """The sessions of the MCP toolsets, by id."""
    instructions: dict[str, Any] = field(default_factory=dict)
    """Those of each MCP server, which are read once."""


current_state: ContextVar[RunState] = ContextVar("consigne_pydantic_ai_run")
