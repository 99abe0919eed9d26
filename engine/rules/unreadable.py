"""Fails a task that has a stored row which cannot be read."""

from consigne.engine.rules import endings
from consigne.engine.storage.transaction import Transaction
from consigne.models import Task
from consigne.models.values import Failure

UNREADABLE_ROW = "UNREADABLE_ROW"


def fail(tx: Transaction, task_id: str, message: str) -> None:
    task = tx.get(Task, task_id)
    if task and not (task.finished or task.stop):
        endings.fail(tx, task, Failure(UNREADABLE_ROW, message))
