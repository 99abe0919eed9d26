"""Identifiers.

An id is `kind_KEY`. The key of anything in a tree starts with the tree's key, and the key of anything in a task with
the task's, so an id alone says which tree to lock. Keys start with the time, which keeps indexes append-only.
"""

import hashlib
import os
import re
import time
from functools import lru_cache

TREE_KEY = 28
PATH_STEP = 6
"""What a task adds to its tree's key, and to its parent's path."""
TASK_KEY = TREE_KEY + PATH_STEP
_WELL_FORMED = re.compile(rf"([a-z]+)_[0-9a-f]{{{TREE_KEY},96}}")


def new(kind: str) -> str:
    return f"{kind}_{time.time_ns() // 1_000_000:012x}{os.urandom(8).hex()}"


def kind_of(id: str) -> str | None:
    """The kind that a well-formed id names; None for any other text."""
    match = _WELL_FORMED.fullmatch(id)
    return match[1] if match else None


def key_of(id: str) -> str:
    return id.partition("_")[2]


@lru_cache(maxsize=4096)  # A short task's rules ask for it about fifty times.
def tree_of(id: str) -> str:
    return "tree_" + id.partition("_")[2][:TREE_KEY]


def task_of(id: str) -> str:
    return "task_" + id.partition("_")[2][:TASK_KEY]


@lru_cache(maxsize=1024)
def root_of(id: str) -> str:
    return numbered("task", tree_of(id), 0)


def twin(kind: str, id: str) -> str:
    """The id of another kind that has the same key, such as a task's origin."""
    return f"{kind}_{id.partition('_')[2]}"


def numbered(kind: str, owner: str, number: int) -> str:
    """The id of the owner's nth such thing. Ids of one owner sort by number."""
    return f"{kind}_{owner.partition('_')[2]}{number:06x}"


def named(kind: str, owner: str, name: str) -> str:
    """The id of the owner's thing of that name: the same in every process."""
    return f"{kind}_{owner.partition('_')[2]}{digest(name)}"


def event(tree_id: str, number: int) -> str:
    """The id of a tree's nth event, which is also its cursor. Number 0 is the cursor before the first event."""
    return f"event_{tree_id[5:]}{number:012x}"


def place(at: int, id: str) -> str:
    """A unique sort key that orders rows of different trees by time."""
    return f"{at:014x}{id.partition('_')[2]}"


def task_at(place: str) -> str:
    """The id of the task that has this place."""
    return f"task_{place[14:]}"


def digest(text: str) -> str:
    return hashlib.blake2b(text.encode("utf-8", "surrogatepass"), digest_size=16).hexdigest()
