"""Replaces parts of a nested value, and leaves the original as it is."""

import dataclasses
import operator
from collections import deque
from collections.abc import Callable
from copy import copy
from typing import Any

from pydantic import BaseModel

from consigne.engine.values.snapshot import SCALARS

TOO_DEEP = "it is nested too deeply, or contains itself"


def rewritten(value: Any, change: Callable[[Any], Any], depth: int = 0) -> Any:
    """Applies `change` to the value, and then to each item, key and field in it. What has not changed is not copied."""
    if depth > 200:
        raise ValueError(TOO_DEEP)
    value = change(value)
    if type(value) in SCALARS:
        return value
    is_named_tuple = isinstance(value, tuple) and hasattr(value, "_make")
    if is_named_tuple or type(value) in (list, tuple, set, frozenset, deque):
        items = [rewritten(item, change, depth + 1) for item in value]
        if all(map(operator.is_, items, value)):
            return value
        if type(value) is deque:
            return deque(items, value.maxlen)
        return value._make(items) if is_named_tuple else type(value)(items)
    if isinstance(value, dict):
        keys, items = list(value), list(value.values())
        new_keys, new_items = rewritten(keys, change, depth), rewritten(items, change, depth)
        return value if new_keys is keys and new_items is items else dict(zip(new_keys, new_items, strict=True))
    if isinstance(value, BaseModel):
        fields = vars(value) | (value.model_extra or {})
    elif dataclasses.is_dataclass(type(value)):
        fields = {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    else:
        return value
    new_fields = rewritten(fields, change, depth)
    if new_fields is fields:
        return value
    changes = {name: item for name, item in new_fields.items() if item is not fields.get(name)}
    if isinstance(value, BaseModel):
        return value.model_copy(update=changes)
    changed = copy(value)  # `dataclasses.replace` would run `__post_init__` and the validators a second time.
    for name, item in changes.items():
        object.__setattr__(changed, name, item)
    return changed
