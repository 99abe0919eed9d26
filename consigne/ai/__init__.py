"""LLM agents as durable agents. Importing this loads no framework: each is loaded when one of its agents is used."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from consigne.ai.conversation import current_context
from consigne.ai.model_errors import AnswerCutOff, ModelFailed
from consigne.ai.options import Handling
from consigne.ai.plain.tool_calls import call_tool
from consigne.ai.prices import Price
from consigne.ai.running import register, run

if TYPE_CHECKING:
    from consigne.ai.langgraph.model_calls import middleware
    from consigne.ai.plain.http import http_client
    from consigne.ai.pydantic_ai.task_tools import finish, task_tools

__all__ = [
    "AnswerCutOff",
    "Handling",
    "ModelFailed",
    "Price",
    "call_tool",
    "current_context",
    "finish",
    "http_client",
    "middleware",
    "register",
    "run",
    "task_tools",
]

_NEEDING_A_FRAMEWORK = {
    "finish": "consigne.ai.pydantic_ai.task_tools",
    "http_client": "consigne.ai.plain.http",
    "middleware": "consigne.ai.langgraph.model_calls",
    "task_tools": "consigne.ai.pydantic_ai.task_tools",
}


def __getattr__(name: str) -> Any:
    if name not in _NEEDING_A_FRAMEWORK:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_NEEDING_A_FRAMEWORK[name]), name)
