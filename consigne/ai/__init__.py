"""Pydantic AI agents as durable agents. It needs the extra `ai`."""

try:
    import pydantic_ai
except ModuleNotFoundError as missing:
    raise ImportError(
        'LLM agents need the extra `ai`. In the folder of Consigne\'s source, run: pip install ".[ai]"'
    ) from missing

from consigne.ai.conversation import Handling, current_context
from consigne.ai.prices import Price
from consigne.ai.running import register, run
from consigne.ai.task_tools import finish, task_tools

__all__ = ["Handling", "Price", "current_context", "finish", "register", "run", "task_tools"]

# The banner of a first run would land in the server's log, and it starts a version check online.
pydantic_ai.BANNER_ENABLED = False
