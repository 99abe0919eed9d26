"""Applies one action to every task that matches a filter.

Each task goes through the same rule as in the single mutation, so the same checks hold. Tasks are taken a few at a
time, which lets other requests commit in between. They are taken oldest first, so a parent is stopped before its
children: otherwise it would wake at a child's end, and could start an effect.
"""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from consigne.engine.auth.permissions import Permission
from consigne.engine.auth.viewer import Viewer
from consigne.engine.errors import ErrorCode, Refusal, invalid
from consigne.engine.input.filters import TaskFilter
from consigne.engine.reads.task_search import TaskSearch
from consigne.engine.recovery.retry import find_redo
from consigne.engine.rules import deletion, steering, versions
from consigne.engine.storage.batch import Operation
from consigne.engine.storage.receipts import AlreadyDone, earlier_targets
from consigne.engine.storage.store import Store
from consigne.engine.storage.transaction import Transaction
from consigne.models import Task
from consigne.models.values import TaskState

_FOUND_AT_ONCE = 2000
_WRITTEN_AT_ONCE = 50
_DELETED_AT_ONCE = 10
_EXAMPLES = 10
_MOST_REASONS = 50


class BulkAction(StrEnum):
    RETRY = "RETRY"
    CANCEL = "CANCEL"
    PAUSE = "PAUSE"
    RESUME = "RESUME"
    UPGRADE = "UPGRADE"
    DELETE = "DELETE"


_RULES: dict[BulkAction, Callable[..., Any]] = {
    BulkAction.RETRY: steering.retry,
    BulkAction.CANCEL: steering.cancel,
    BulkAction.PAUSE: steering.pause,
    BulkAction.RESUME: steering.resume,
    BulkAction.UPGRADE: versions.upgrade,
    BulkAction.DELETE: deletion.delete,
}


@dataclass
class BulkRefusal:
    """The tasks that were refused for one reason."""

    code: ErrorCode
    message: str
    count: int = 0
    task_ids: list[str] = field(default_factory=list)
    """The first few."""


@dataclass
class BulkResult:
    matched: int = 0
    applied: int = 0
    """In a dry run, the tasks to which the action would be applied."""
    refusals: list[BulkRefusal] = field(default_factory=list)
    next_cursor: str | None = None
    """Set if a limit stopped the action before the last matching task."""

    def count(self, task_id: str, refusal: Refusal | None) -> None:
        self.matched += 1
        if refusal is None or isinstance(refusal, AlreadyDone):
            self.applied += 1
            return
        # Some messages name a task's own details. Past a limit, those are counted by their code alone.
        same_code = [reason for reason in self.refusals if reason.code is refusal.code]
        reason = next((reason for reason in same_code if reason.message == refusal.message), None)
        if reason is None and same_code and len(self.refusals) >= _MOST_REASONS:
            reason = same_code[-1]
        if reason is None:
            self.refusals.append(reason := BulkRefusal(refusal.code, refusal.message))
        reason.count += 1
        reason.task_ids += [task_id][: _EXAMPLES - len(reason.task_ids)]


@dataclass(frozen=True)
class Bulk:
    store: Store
    viewer: Viewer
    filter: TaskFilter
    action: BulkAction
    dry_run: bool = False
    reason: str | None = None
    reread_tool: str | None = None

    async def apply(self, limit: int | None = None, after: str | None = None) -> BulkResult:
        search, result = TaskSearch(self.store.db, self.viewer, self.filter), BulkResult()
        self._check(search.filter, limit)
        await self.store.catalog.refresh(self.store.db)
        # Tasks that are created from now on are left alone, or a busy deployment would never let this end.
        newest = await TaskSearch(self.store.db, self.viewer).page(1)
        step = _DELETED_AT_ONCE if self.action is BulkAction.DELETE else _WRITTEN_AT_ONCE
        done_earlier = await earlier_targets(self.store.db, _apply)
        while newest:
            wanted = _FOUND_AT_ONCE if limit is None else min(_FOUND_AT_ONCE, limit - result.matched)
            found = [
                each for each in await search.page(wanted + 1, after, oldest_first=True) if each[1] <= newest[0][1]
            ]
            task_ids = [id for id, _ in found[:wanted]]
            done_earlier.difference_update(task_ids)
            for start in range(0, len(task_ids), step):
                some = task_ids[start : start + step]
                for id, refusal in zip(some, await self._act(some, search.filter.states), strict=True):
                    result.count(id, refusal)
            if len(found) <= wanted:
                break
            after = found[wanted - 1][1]
            if result.matched == limit:
                result.next_cursor = after
                break
        # A try whose reply was lost may have moved tasks out of the filter, or deleted them. They still count.
        for id in done_earlier:
            result.count(id, None)
        result.refusals.sort(key=lambda reason: -reason.count)
        return result

    def _check(self, filter: TaskFilter, limit: int | None) -> None:
        self.viewer.must(Permission.STEER)
        if filter in (TaskFilter(), TaskFilter(roots_only=True)):
            message = "This filter would match every task. If you mean that, give a condition such as createdBefore."
            raise invalid("filter", message)
        # A list ignores these. Here that would let an empty variable widen the action to tasks that nobody meant.
        if self.filter.text is not None and filter.text is None:
            raise invalid("filter.text", "The text to search for is empty. Give some words, or leave it out.")
        if self.filter.labels is not None and filter.labels is None:
            raise invalid("filter.labels", "The list of labels is empty. Give a label, or leave it out.")
        if limit is not None and limit < 1:
            raise invalid("limit", "The number of tasks must be at least 1.")
        if self.reread_tool is not None and self.action is not BulkAction.RETRY:
            raise invalid("rereadTool", "Only RETRY can read a tool's results again.")
        if self.reason is not None and self.action is not BulkAction.CANCEL:
            raise invalid("reason", "Only CANCEL takes a reason.")

    async def _act(self, task_ids: list[str], states: Sequence[TaskState] | None) -> list[Refusal | None]:
        refusals: dict[str, BaseException | None] = {}
        arguments: dict[str, tuple[Any, ...]] = {}
        for id in task_ids:
            try:
                arguments[id] = self.viewer, id, self.action, states, *await self._options(id)
            except Refusal as refusal:
                refusals[id] = refusal
        if self.dry_run:
            operations = [Operation(_apply, each) for each in arguments.values()]
            await self.store.rehearse(operations)
            errors = [operation.error for operation in operations]
            await asyncio.sleep(0)  # On SQLite, nothing above has let another request run.
        else:
            writes = [self.store.write(id, _apply, *each) for id, each in arguments.items()]
            errors = await asyncio.gather(*writes, return_exceptions=True)
        refusals.update(zip(arguments, errors, strict=True))
        return [_refusal_or_raise(refusals[id]) for id in task_ids]

    async def _options(self, task_id: str) -> tuple[Any, ...]:
        """What the action's rule takes after the task's id."""
        if self.action is BulkAction.CANCEL:
            return (self.reason,)
        if self.reread_tool is not None:
            db = self.store.db
            return (await find_redo(db, self.viewer, task_id, from_call=None, reread_tool=self.reread_tool),)
        return ()


def _apply(
    tx: Transaction, viewer: Viewer, id: str, action: BulkAction, states: Sequence[TaskState] | None, *options: Any
) -> None:
    """A task that has left the filter's states since it was found is left alone."""
    task = tx.get(Task, id)
    if task is not None and states is not None and task.state not in states:
        raise Refusal(ErrorCode.INVALID_STATE, f"The task had become {task.state} by the time its turn came.")
    _RULES[action](tx, viewer, id, *options)


def _refusal_or_raise(error: BaseException | None) -> Refusal | None:
    if error is None or isinstance(error, Refusal):
        return error
    raise error
