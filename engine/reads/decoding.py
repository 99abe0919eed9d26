"""Tasks as the embedded engine hands them to Python code: with values in place of stored JSON text."""

from dataclasses import replace

from consigne.engine import encoding
from consigne.models import Task


def with_values(task: Task) -> Task:
    """A copy for reading only. Its `outcome.data` is what the agent gave, as dicts, lists and scalars."""
    if task.outcome is None or task.outcome.data is None:
        return task
    copy = task.copy()
    copy.outcome = replace(task.outcome, data=encoding.loads(task.outcome.data))
    return copy
