"""Decides from a function's code whether it could have had an effect before it reached `interrupt()`.

Any call may have had one, except those of a few built-in functions and methods that only compute a value.
"""

import ast
import dis
import json
import linecache
from collections.abc import Callable, Iterable, Mapping
from itertools import pairwise
from types import FrameType, ModuleType, TracebackType
from typing import Any, is_typeddict

_CALL_OPERATIONS = ("CALL", "CALL_KW", "CALL_FUNCTION_EX")
_ENDS_OF_A_PATH = (
    "RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS", "RERAISE",
    "JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT",
)  # fmt: skip
"""The operations after which the next instruction does not run."""
_COMPREHENSIONS = ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp
_HARMLESS_FUNCTIONS = (
    abs, all, any, bool, enumerate, float, format, int, isinstance, len, list, max, min, range, repr, round, set,
    sorted, str, sum, tuple, zip, json.dumps,
)  # fmt: skip
_CALLBACK_KEYWORDS = ("key", "default", "cls", None)
"""Through these, one of the harmless functions could be given a function to call. None stands for `**options`."""
_READING_METHODS_OF_DICT = ("get", "keys", "values", "items", "copy")
_UNKNOWN = object()


def may_have_done_other_work(step: TracebackType, interrupt: Callable[..., Any]) -> bool:
    """Whether the function at this step of a traceback could have acted before the call that it is making.

    That includes a call among the arguments, as in `interrupt(pay())`, and one further down in a loop, which an
    earlier round could have reached. `interrupt` is the function that raised, and that has not returned in this run.
    """
    source, code = _Source(step.tb_frame), dis.Bytecode(step.tb_frame.f_code)
    calls = [each for each in code if each.opname in _CALL_OPERATIONS]
    current = [each for each in code if each.offset <= step.tb_lasti][-1]
    # In `await ask()`, the function is past the call instruction, but both end at the same place in the source.
    own = [call for call in calls if call.offset <= current.offset and _end(call) == _end(current)][-1:]
    if any(source.calls(call, function) for call in own for function in _HARMLESS_FUNCTIONS):
        return True  # In `sorted(orders, key=pay_or_ask)`, the callback may have run for earlier items.
    follows = _successors(code, never_returning=[call.offset for call in own if source.calls(call, interrupt)])
    reached = _reachable(follows, [0])
    for call in calls:
        if call.offset in reached:
            later = _reachable(follows, follows[call.offset])
            # The call that is under way is earlier work only if a loop could have led back to it.
            if (call.offset if call in own else current.offset) in later and not source.is_harmless(call):
                return True
    return False


def _successors(code: dis.Bytecode, never_returning: list[int]) -> dict[int, list[int]]:
    """By each instruction's offset, those of the instructions that can run next, including exception handlers."""
    follows: dict[int, list[int]] = {each.offset: [each.argval] if each.opcode in dis.hasjrel else [] for each in code}
    for each, after in pairwise(code):
        if each.opname not in _ENDS_OF_A_PATH and each.offset not in never_returning:
            follows[each.offset].append(after.offset)
    for handler in code.exception_entries:  # type: ignore[attr-defined]
        for offset, targets in follows.items():
            if handler.start <= offset < handler.end:
                targets.append(handler.target)
    return follows


def _reachable(follows: Mapping[int, list[int]], starts: Iterable[int]) -> set[int]:
    found, pending = set[int](), list(starts)
    while pending:
        if (offset := pending.pop()) not in found:
            found.add(offset)
            pending += follows[offset]
    return found


def _end(instruction: dis.Instruction) -> tuple[int | None, int | None] | None:
    return (place.end_lineno, place.end_col_offset) if (place := instruction.positions) else None


class _Source:
    """Tells what a frame's call instructions call. If its source code is not available, nothing is known of them."""

    def __init__(self, frame: FrameType) -> None:
        self._nodes: dict[Any, list[ast.expr]] = {}
        """The calls and comprehensions, by where they end. `",".join(x for x in y)` has two that end together."""
        try:
            tree = ast.parse("".join(linecache.getlines(frame.f_code.co_filename, frame.f_globals)))
        except SyntaxError:
            tree = ast.parse("")
        for node in ast.walk(tree):
            if isinstance(node, (ast.Call, *_COMPREHENSIONS)):
                self._nodes.setdefault((node.end_lineno, node.end_col_offset), []).append(node)
        self._values = {**frame.f_builtins, **frame.f_globals, **frame.f_locals}
        # A name that the function assigns to may have had another value at the time of a call.
        for each in dis.get_instructions(frame.f_code):
            if each.opname.startswith(("STORE_", "DELETE_")) and not each.opname.endswith("_ATTR"):
                self._forget(each.argval if isinstance(each.argval, tuple) else [each.argval])

    def calls(self, instruction: dis.Instruction, function: Callable[..., Any]) -> bool:
        nodes = self._nodes_of(instruction)
        return bool(nodes and isinstance(nodes[0], ast.Call) and self._value_of(nodes[0].func) is function)

    def is_harmless(self, instruction: dis.Instruction) -> bool:
        """Whether the call only computes a value, and so does every call within it."""
        parts = [part for node in self._nodes_of(instruction) for part in ast.walk(node)]
        self._forget(part.id for part in parts if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store))
        return bool(parts) and all(self._only_computes(part) for part in parts if isinstance(part, ast.Call))

    def _nodes_of(self, instruction: dis.Instruction) -> list[ast.expr]:
        """Empty for the call of `__exit__`, whose `with` block may end with another call but begins before it."""
        nodes, place = self._nodes.get(_end(instruction)), instruction.positions
        if nodes and place and (nodes[0].lineno, nodes[0].col_offset) <= (place.lineno, place.col_offset):
            return nodes
        return []

    def _forget(self, names: Iterable[str]) -> None:
        for name in names:
            self._values.pop(name, None)

    def _only_computes(self, call: ast.Call) -> bool:
        if isinstance(call.func, ast.Attribute):
            kind = type(self._value_of(call.func.value))
            if kind is str or (kind is dict and call.func.attr in _READING_METHODS_OF_DICT):
                return True
        function = self._value_of(call.func)
        if function is dict or is_typeddict(function):
            return True
        takes_a_callback = any(keyword.arg in _CALLBACK_KEYWORDS for keyword in call.keywords)
        return not takes_a_callback and any(function is each for each in _HARMLESS_FUNCTIONS)

    def _value_of(self, node: ast.expr) -> Any:
        """The value of an expression such as `state["order"]` or `json.dumps`, found without running any code."""
        match node:
            case ast.Constant(value=constant):
                return constant
            case ast.Name(id=name):
                return self._values.get(name, _UNKNOWN)
            case ast.Subscript(value=owner, slice=ast.Constant(value=key)):
                items = self._value_of(owner)
                return items.get(key, _UNKNOWN) if type(items) is dict else _UNKNOWN
            case ast.Attribute(value=owner, attr=name):
                module = self._value_of(owner)
                return vars(module).get(name, _UNKNOWN) if type(module) is ModuleType else _UNKNOWN
        return _UNKNOWN
