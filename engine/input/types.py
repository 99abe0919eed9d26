"""What callers give to the engine's operations."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from enum import StrEnum
from typing import Any, TypedDict

from consigne.models.values import Contract


@dataclass(frozen=True)
class Limits:
    """Limits on a budget. A field that is None has no limit."""

    tokens: int | None = None
    cost: Decimal | float | str | None = None
    seconds: float | None = None


@dataclass(frozen=True)
class Message:
    """A message of the conversation that led to a task."""

    author: str
    text: str
    external_id: str | None = None
    sent_at: datetime | None = None


@dataclass(frozen=True)
class NewFile:
    """A file for a task. Give exactly one of `content`, `upload_id` and `file_id`."""

    name: str
    content: bytes | str | None = None
    media_type: str | None = None
    upload_id: str | None = None
    file_id: str | None = None


@dataclass(frozen=True)
class NewStep:
    title: str
    key: str | None = None


@dataclass(frozen=True)
class NewTask:
    agent: str
    request: str
    title: str | None = None
    context: str | None = None
    input: Any = None
    conversation_id: str | None = None
    channel: str | None = None
    messages: Sequence[Message] = ()
    files: Sequence[NewFile] = ()
    contract: Contract | None = None
    plan: Sequence[NewStep] = ()
    limits: Limits | None = None
    priority: int = 0
    idempotency_key: str | None = None
    labels: Sequence[str] = ()


@dataclass(frozen=True)
class NewMessage:
    """A message in a conversation. It starts a task."""

    conversation_id: str
    agent: str
    text: str
    files: Sequence[NewFile] = ()
    input: Any = None
    idempotency_key: str | None = None


@dataclass(frozen=True)
class NewAmendment:
    expected_revision: int
    text: str
    deliverable: str | None = None
    files: Sequence[NewFile] = ()
    idempotency_key: str | None = None


class RepeatAnswer(StrEnum):
    NEW_ACTION = "NEW_ACTION"
    SAME_ACTION = "SAME_ACTION"
    REFUSE = "REFUSE"


@dataclass(frozen=True)
class HeldCallAnswer:
    """With a verdict of HAPPENED: what becomes of the call that a verification shows as held."""

    wait_id: str
    answer: RepeatAnswer


@dataclass(frozen=True)
class NewGoal:
    agent: str
    objective: str
    input: Any = None
    contract: Contract | None = None
    cron: str | None = None
    timezone: str = "UTC"
    every_seconds: float | None = None
    max_cycles: int | None = None
    limits: Limits | None = None
    share_budget: bool = True
    idempotency_key: str | None = None
    labels: Sequence[str] = ()


class GoalChanges(TypedDict, total=False):
    """A key left out stays as it is; None clears it."""

    expected_revision: int | None
    """If given, the change is refused unless the Goal is still at this revision."""
    objective: str | None
    input: Any
    contract: Contract | None
    cron: str | None
    timezone: str | None
    every_seconds: float | None
    max_cycles: int | None
