"""Replaces parts of a nested value, and leaves the original as it is."""

import dataclasses
import operator
from collections.abc import Callable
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
    if type(value) in (list, tuple, set, frozenset):
        items = [rewritten(item, change, depth + 1) for item in value]
        return value if all(map(operator.is_, items, value)) else type(value)(items)
    if isinstance(value, dict):
        keys, items = list(value), list(value.values())
        new_keys, new_items = rewritten(keys, change, depth), rewritten(items, change, depth)
        return value if new_keys is keys and new_items is items else dict(zip(new_keys, new_items, strict=True))
    if isinstance(value, BaseModel):
        fields = vars(value)
    elif dataclasses.is_dataclass(type(value)):
        fields = {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    else:
        return value
    new_fields = rewritten(fields, change, depth)
    if new_fields is fields:
        return value
    changes = {name: item for name, item in new_fields.items() if item is not fields.get(name)}
    return value.model_copy(update=changes) if isinstance(value, BaseModel) else dataclasses.replace(value, **changes)
