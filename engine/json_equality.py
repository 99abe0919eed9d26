"""Equality of parsed JSON values."""

from typing import Any


def same_json(first: Any, second: Any) -> bool:
    """Like `==`, except that a boolean never equals a number, at any depth. 1 still equals 1.0, as it does in JSON."""
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(same_json(item, second[key]) for key, item in first.items())
    if isinstance(first, list) and isinstance(second, list):
        return len(first) == len(second) and all(map(same_json, first, second))
    return bool(first == second) and isinstance(first, bool) == isinstance(second, bool)
