"""`interrupt()` becomes a question to a person."""

import dis
import traceback
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from langgraph.errors import GraphInterrupt
from langgraph.types import Interrupt

from consigne import Context, Effect, Rejected
from consigne.ai.langgraph.passes import current_pass
from consigne.ai.tool_calls import ToolError
from consigne.engine import encoding

T = TypeVar("T")
_FRAMEWORK = ("langchain", "langgraph", "consigne.", "asyncio", "concurrent.", "pydantic")
_ANSWER_TYPES = {"boolean": bool, "integer": int, "number": float, "string": str, "object": dict, "array": list}


class QuestionAsked(Rejected):
    """A call stopped to ask a question before it had done anything. It is made again with the answer."""

    question: Any = None


def question_of(interrupt: Interrupt[Any]) -> dict[str, Any]:
    schema = interrupt.response_schema if isinstance(interrupt.response_schema, dict) else {}
    value = interrupt.value
    return {"text": value if isinstance(value, str) else encoding.dumps(value), "type": schema.get("type")}


async def ask(ctx: Context, question: dict[str, Any]) -> Any:
    return await ctx.ask(question["text"], answer_type=_ANSWER_TYPES.get(str(question["type"])))


async def inside_call(name: str, effect: Effect, answered: bool, work: Awaitable[T]) -> T:
    """Goes around the body of a node or a tool that runs as one call."""
    current_pass.set(None)
    try:
        return await work
    except GraphInterrupt as interruption:
        if answered or _called_something_before(interruption):
            raise (Rejected if effect is Effect.READ else ToolError)(
                f"{name} called interrupt() after other work, which resuming it would do again. Make interrupt() its "
                "first statement, or move it to a node of its own."
            ) from None
        question = question_of(interruption.args[0][0])
        asking = QuestionAsked(f"It asked first: {question['text']}")
        asking.question = question
        raise asking from None


async def answering(ctx: Context, call: Callable[[list[Any]], Awaitable[T]]) -> T:
    """Makes a call, and makes it again with the answer if it begins with a question."""
    try:
        return await call([])
    except QuestionAsked as asking:
        return await call([await ask(ctx, asking.question or {"text": str(asking), "type": None})])


def _called_something_before(interruption: GraphInterrupt) -> bool:
    """Whether a function on the way to `interrupt()` has a call in an earlier line. Any call may have had an effect."""
    for frame, line in traceback.walk_tb(interruption.__traceback__):
        if not str(frame.f_globals.get("__name__")).startswith(_FRAMEWORK):
            for instruction in dis.get_instructions(frame.f_code):
                place = instruction.positions and instruction.positions.lineno
                if instruction.opname in ("CALL", "CALL_KW", "CALL_FUNCTION_EX") and place and place < line:
                    return True
    return False
