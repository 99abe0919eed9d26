"""`interrupt()` becomes a question to a person."""

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from langgraph.errors import GraphInterrupt
from langgraph.types import Interrupt, interrupt

from consigne import Context, Effect, Rejected
from consigne.ai.langgraph import earlier_work, private
from consigne.ai.langgraph.passes import current_pass
from consigne.ai.tool_calls import ToolError
from consigne.engine import encoding

T = TypeVar("T")
_FRAMEWORK = ("langchain", "langchain_core", "langgraph", "consigne", "asyncio", "concurrent", "pydantic")
"""The packages whose own calls have no effects. The names are whole, as a user's module may be `langgraph_app`."""
_ANSWER_TYPES = {"boolean": bool, "integer": int, "number": float, "string": str, "object": dict, "array": list}


class QuestionAsked(Rejected):
    """A call stopped to ask a question before it had done anything. It is made again with the answer."""

    question: Any = None


def question_of(asked: Interrupt[Any]) -> dict[str, Any]:
    schema = asked.response_schema if isinstance(asked.response_schema, dict) else {}
    value = asked.value
    return {"text": value if isinstance(value, str) else encoding.dumps(value), "type": schema.get("type")}


async def ask(ctx: Context, question: dict[str, Any]) -> Any:
    return await ctx.ask(question["text"], answer_type=_ANSWER_TYPES.get(str(question["type"])))


async def inside_call(name: str, effect: Effect, answered: bool, work: Awaitable[T]) -> T:
    """Awaits the body of a node or a tool that runs as one call, and turns an opening `interrupt()` into a question.

    `answered` says that the call is being made again with the answer to its first question.
    """
    current_pass.set(None)
    try:
        return await work
    except GraphInterrupt as interruption:
        if answered or _may_have_done_other_work(interruption):
            raise (Rejected if effect is Effect.READ else ToolError)(
                f"{name} may have done other work before interrupt(), which resuming it would do again. Make "
                "interrupt() its first call, outside any subgraph or chain, and build its arguments with only built-in "
                "functions. Or move interrupt() to a node of its own."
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


def _may_have_done_other_work(interruption: GraphInterrupt) -> bool:
    """Whether anything could have run before `interrupt()`, judged from the functions on the way to it."""
    step = interruption.__traceback__
    while step:
        frame = step.tb_frame
        if str(frame.f_globals.get("__name__")).partition(".")[0] in _FRAMEWORK:
            if private.runs_several_steps(frame):
                return True
        elif earlier_work.may_have_done_other_work(step, interrupt):
            return True
        step = step.tb_next
    return False
