"""The tables, their migrations, and the one place where SQLite and PostgreSQL differ."""

from consigne.models.budgets import Account, Goal, Phase
from consigne.models.conversations import Conversation
from consigne.models.db.row import LockRow, Row, TreeRow
from consigne.models.deployment import Agent, IdempotencyKey, Process, Secret, Throttle, Token, Tombstone, Transport
from consigne.models.files import Blob, Chunk, Delivery, File
from consigne.models.journal import Entry, Event, Output, Signal, Step, Wait
from consigne.models.labels import Label
from consigne.models.operations import Clearance, Notification, RestoreState
from consigne.models.prompts import Prompt
from consigne.models.tasks import Acceptance, Amendment, Attempt, LateReply, Origin, Plan, Task, Tree
from consigne.models.usage import Usage

TREE_TABLES = [model for model in (*TreeRow.__subclasses__(), *Step.__subclasses__()) if not model._meta.abstract]

_MODELS = [model for model in list(globals().values()) if isinstance(model, type) and issubclass(model, Row)]
ALL_TABLES = [model for model in _MODELS if not model._meta.abstract]

for _model in _MODELS:
    _model._meta.table_description = ""  # Tortoise takes it from the docstring, whose wording needs no migration.

__all__ = [
    "ALL_TABLES",
    "TREE_TABLES",
    "Acceptance",
    "Account",
    "Agent",
    "Amendment",
    "Attempt",
    "Blob",
    "Chunk",
    "Clearance",
    "Conversation",
    "Delivery",
    "Entry",
    "Event",
    "File",
    "Goal",
    "IdempotencyKey",
    "Label",
    "LateReply",
    "LockRow",
    "Notification",
    "Origin",
    "Output",
    "Phase",
    "Plan",
    "Process",
    "Prompt",
    "RestoreState",
    "Row",
    "Secret",
    "Signal",
    "Step",
    "Task",
    "Throttle",
    "Token",
    "Tombstone",
    "Transport",
    "Tree",
    "TreeRow",
    "Usage",
    "Wait",
]  # fmt: skip
