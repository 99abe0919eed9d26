"""Conditions on tasks, for lists and bulk actions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from consigne.engine.errors import ErrorCode, Refusal, invalid
from consigne.engine.input import labels
from consigne.engine.input.id_checks import problem_with
from consigne.models import Goal, Task
from consigne.models.values import TaskState, WaitKind
from consigne.models.words import words_of

_SEARCH_CHARACTERS = 1000
_SEARCH_WORDS = 100


@dataclass(frozen=True, kw_only=True)
class TaskFilter:
    """A task has to meet every condition that is not None."""

    states: Sequence[TaskState] | None = None
    wait_kinds: Sequence[WaitKind] | None = None
    agent: str | None = None
    conversation_id: str | None = None
    root_id: str | None = None
    goal_id: str | None = None
    roots_only: bool | None = None
    text: str | None = None
    labels: Sequence[str] | None = None
    owner: str | None = None
    created_after: datetime | None = None
    created_before: datetime | None = None
    version: str | None = None
    failure_code: str | None = None

    def checked(self) -> "TaskFilter":
        """The conditions, validated and normalised. One that excludes no task, such as a blank text, becomes None."""
        if self.text and (len(self.text) > _SEARCH_CHARACTERS or len(words_of(self.text)) > _SEARCH_WORDS):
            message = f"The text to search for is over {_SEARCH_CHARACTERS:,} characters or {_SEARCH_WORDS} words."
            raise Refusal(ErrorCode.TOO_LARGE, message, field="filter.text")
        return replace(
            self,
            states=None if self.states is None else [TaskState(state) for state in self.states],
            wait_kinds=None if self.wait_kinds is None else [WaitKind(kind) for kind in self.wait_kinds],
            root_id=_id(self.root_id, Task.KIND, "filter.rootId"),
            goal_id=_id(self.goal_id, Goal.KIND, "filter.goalId"),
            roots_only=self.roots_only or None,
            text=(self.text or "").strip() or None,
            labels=labels.checked(self.labels or (), "filter.labels") or None,
            failure_code=self.failure_code and self.failure_code.strip().upper(),
        )


def _id(given: str | None, kind: str, field: str) -> str | None:
    if given is not None and (problem := problem_with(given := given.strip(), kind)):
        raise invalid(field, problem)
    return given
