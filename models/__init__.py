"""The tables, their migrations, and the one place where SQLite and PostgreSQL differ."""

from consigne.models.budgets import Account, Goal, Phase
from consigne.models.db.row import LockRow, Row, TreeRow
from consigne.models.deployment import Agent, IdempotencyKey, Process, Secret, Token, Tombstone, Transport
from consigne.models.files import Blob, Chunk, Delivery, File
from consigne.models.journal import Entry, Event, Output, Signal, Step, Wait
from consigne.models.operations import Clearance, Notification
from consigne.models.tasks import Acceptance, Amendment, Attempt, LateReply, Origin, Plan, Task, Tree

TREE_TABLES = [model for model in (*TreeRow.__subclasses__(), *Step.__subclasses__()) if not model._meta.abstract]

for _model in (model for model in list(globals().values()) if isinstance(model, type) and issubclass(model, Row)):
    _model._meta.table_description = ""  # Tortoise takes it from the docstring, whose wording needs no migration.

__all__ = [
    "TREE_TABLES",
    "Acceptance", "Account", "Agent", "Amendment", "Attempt", "Blob", "Chunk", "Clearance", "Delivery", "Entry",
    "Event", "File", "Goal", "IdempotencyKey", "LateReply", "LockRow", "Notification", "Origin", "Output", "Phase",
    "Plan", "Process", "Row", "Secret", "Signal", "Step", "Task", "Token", "Tombstone", "Transport", "Tree", "TreeRow",
    "Wait",
]  # fmt: skip
