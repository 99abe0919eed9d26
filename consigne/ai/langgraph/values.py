"""Stores what nodes and tools return. Plain JSON is stored unwrapped, so a person can supply it to `callVerify`."""

import sys
from functools import reduce
from typing import Any

from langchain_core.messages import BaseMessage, message_to_dict, messages_from_dict
from langgraph.types import Command, Overwrite, Send

from consigne.engine import encoding

_TAG = "$langgraph"
_SHOWN_MESSAGES = 3
_classes: dict[str, type] = {}
"""The classes of the values that this process has stored. One defined inside a function can be found nowhere else."""


def dump(value: Any) -> Any:
    match value:
        case _ if value is None or type(value) in (str, int, float, bool):
            return value
        case list():
            return [dump(item) for item in value]
        case dict() if _TAG not in value and all(type(key) is str for key in value):
            return {key: dump(item) for key, item in value.items()}
        case dict():
            return {_TAG: "dict", "value": dump([list(pair) for pair in value.items()])}
        case BaseMessage():
            # Most empty fields are at their defaults. An empty artifact, such as a search's [], is not.
            stored, fields = message_to_dict(value), vars(value).items()
            stored["data"] = {key: dump(item) for key, item in fields if item or key in ("content", "artifact")}
            return {_TAG: "message", "value": stored}
        case Command():
            return {_TAG: "command", "value": dump({"graph": value.graph, "update": value.update, "goto": value.goto})}
        case Send():
            return {_TAG: "send", "value": dump([value.node, value.arg])}
        case Overwrite():
            return {_TAG: "overwrite", "value": dump(value.value)}
        case _ if type(value) in (tuple, set):
            return {_TAG: type(value).__name__, "value": [dump(item) for item in value]}
    kind: Any = type(value)
    _classes[name := f"{kind.__module__}:{kind.__qualname__}"] = kind
    return {_TAG: name, "value": encoding.codec(kind).encode(value)}


def load(stored: Any) -> Any:
    if isinstance(stored, list):
        return [load(item) for item in stored]
    if not isinstance(stored, dict):
        return stored
    if _TAG not in stored:
        return {key: load(item) for key, item in stored.items()}
    value = load(stored["value"])
    match stored[_TAG]:
        case "message":
            return messages_from_dict([value])[0]
        case "command":
            return Command(**value)
        case "send":
            return Send(*value)
        case "overwrite":
            return Overwrite(value)
        case "dict" | "tuple" | "set" as kind:
            return {"dict": dict, "tuple": tuple, "set": set}[kind](value)
    return encoding.codec(_class_named(stored[_TAG])).decode(value)


def _class_named(name: str) -> type:
    """Nothing is imported, because a person may have supplied the stored value."""
    module, _, path = name.partition(":")
    found = _classes.get(name) or reduce(
        lambda at, part: getattr(at, part, None), path.split("."), sys.modules.get(module)
    )
    if not isinstance(found, type):
        raise TypeError(f"The journal holds a value of the class {name}, which this code does not define.")
    return found


def shown(state: Any) -> Any:
    """A node's input, as people see it and a replay matches it.

    Messages lose their ids, which are random, and a long history is cut to its end, so that storage grows in step
    with the turns.
    """
    if isinstance(state, BaseMessage):
        calls = [{"name": call["name"], "args": call["args"]} for call in getattr(state, "tool_calls", ())]
        return {"role": state.type, "text": str(state.text)} | ({"calls": calls} if calls else {})
    if isinstance(state, list | tuple):
        if len(state) > _SHOWN_MESSAGES and isinstance(state[-1], BaseMessage):
            return [f"{len(state) - _SHOWN_MESSAGES} earlier messages", *map(shown, state[-_SHOWN_MESSAGES:])]
        return [shown(item) for item in state]
    if isinstance(state, set | frozenset):
        return sorted(map(shown, state), key=encoding.dumps)
    if isinstance(state, dict):
        return {str(key): shown(item) for key, item in state.items()}
    if hasattr(type(state), "model_fields") or hasattr(state, "__dataclass_fields__"):
        names = getattr(type(state), "model_fields", None) or getattr(state, "__dataclass_fields__", ())
        return {name: shown(getattr(state, name)) for name in names}
    try:
        return encoding.loads(encoding.dumps(state))
    except ValueError:
        return f"<{type(state).__name__}>"
