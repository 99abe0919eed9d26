"""`interrupt()` becomes a question to a person."""

import dis
from collections.abc import Awaitable, Callable
from types import CodeType
from typing import Any, TypeVar

from langgraph.errors import GraphInterrupt
from langgraph.types import Interrupt

from consigne import Context, Effect, Rejected
from consigne.ai.langgraph import private
from consigne.ai.langgraph.passes import current_pass
from consigne.ai.tool_calls import ToolError
from consigne.engine import encoding

T = TypeVar("T")
_FRAMEWORK = ("langchain", "langgraph", "consigne.", "asyncio", "concurrent.", "pydantic")
_CALL_OPERATIONS = ("CALL", "CALL_KW", "CALL_FUNCTION_EX")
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
                "interrupt() its first call, outside any loop, subgraph or chain, and with no calls in its arguments. "
                "Or move interrupt() to a node of its own."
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
        if str(frame.f_globals.get("__name__")).startswith(_FRAMEWORK):
            if private.runs_several_steps(frame):
                return True
        elif _may_have_made_another_call(frame.f_code, step.tb_lasti):
            return True
        step = step.tb_next
    return False


def _may_have_made_another_call(code: CodeType, offset: int) -> bool:
    """Whether a function that is at this bytecode offset could have made a call besides the one that it is making.

    Any call may have had an effect. That includes one among the arguments, as in `interrupt(pay())`, and one further
    down in a loop, which an earlier round could have reached.
    """
    instructions = list(dis.get_instructions(code))
    current = [each for each in instructions if each.offset <= offset][-1]
    calls = [each for each in instructions if each.opname in _CALL_OPERATIONS]
    # In `await ask()`, the function is past the call instruction, but both end at the same place in the source.
    if any(call.offset <= offset and _source_end(call) != _source_end(current) for call in calls):
        return True
    loops = [(jump.argval, jump.offset) for jump in instructions if jump.opcode in dis.hasjrel]
    return any(start <= offset < end and start <= call.offset < end for start, end in loops for call in calls)


def _source_end(instruction: dis.Instruction) -> tuple[int | None, int | None] | None:
    return (place.end_lineno, place.end_col_offset) if (place := instruction.positions) else None
