"""Applies one action to every task that matches a filter.

Each task goes through the same rule as in the single mutation, so the same checks hold. Tasks are taken a few at a
time, which lets other requests commit in between. They are taken oldest first, so a parent is stopped before its
children: otherwise it would wake at a child's end, and could start an effect.

With an idempotency key, the action commits a receipt for its extent, one for each task, and one for its end. A repeat
finishes an interrupted action within the same extent. The repeat of a finished action changes nothing.
"""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, cast

from consigne.engine import encoding
from consigne.engine.auth.permissions import Permission
from consigne.engine.auth.viewer import Viewer
from consigne.engine.errors import ErrorCode, Refusal, invalid
from consigne.engine.input.filters import TaskFilter
from consigne.engine.reads.task_search import Position, TaskSearch
from consigne.engine.recovery.retry import find_redo
from consigne.engine.rules import deletion, steering, versions
from consigne.engine.storage import receipts
from consigne.engine.storage.batch import Operation
from consigne.engine.storage.receipts import AlreadyDone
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
    """The first few of those tasks, as examples."""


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
class _Extent:
    """How far a bulk action goes."""

    last_place: str
    """The place of the newest task that it may change."""
    has_more: bool = False
    """Whether the action's limit leaves out matching tasks after that place."""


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
        extent = await self._extent(search, limit, after)
        has_finished = bool(await receipts.earlier_targets(self.store.db, _record_end))
        done_earlier = await receipts.earlier_targets(self.store.db, _apply)
        step = _DELETED_AT_ONCE if self.action is BulkAction.DELETE else _WRITTEN_AT_ONCE
        while True:
            wanted = _FOUND_AT_ONCE if limit is None else min(_FOUND_AT_ONCE, limit - result.matched)
            found = await _oldest_matches(search, wanted + 1, after, extent.last_place)
            task_ids = [id for id, _ in found[:wanted] if id not in done_earlier]
            for start in range(0, len(task_ids), step):
                some = task_ids[start : start + step]
                refusals = await self._act(some, search.filter.states, rehearse=self.dry_run or has_finished)
                for id, refusal in zip(some, refusals, strict=True):
                    if refusal or not has_finished:  # The repeat of a finished action applies it to no other task.
                        result.count(id, refusal)
            if len(found) <= wanted:
                result.next_cursor = extent.last_place if extent.has_more else None
                break
            after = found[wanted - 1][1]
            if result.matched == limit:
                result.next_cursor = after
                break
        # These count even if the earlier try moved them out of the filter, or deleted them.
        for id in done_earlier:
            result.count(id, None)
        result.refusals.sort(key=lambda reason: -reason.count)
        if self._keeps_receipts:
            result.next_cursor = await self._write_once(_record_end, result.next_cursor)
        return result

    @property
    def _keeps_receipts(self) -> bool:
        return receipts.is_keyed() and not self.dry_run

    async def _extent(self, search: TaskSearch, limit: int | None, after: str | None) -> _Extent:
        """Tasks that are created from now on are left alone, or a busy deployment would never let the action end."""
        newest = await TaskSearch(self.store.db, self.viewer).page(1)
        extent = _Extent(newest[0][1] if newest else "")
        if not self._keeps_receipts:
            return extent
        if limit is not None:
            found = await _oldest_matches(search, limit + 1, after, extent.last_place)
            if len(found) > limit:
                extent = _Extent(found[limit - 1][1], has_more=True)
        codec = encoding.codec(_Extent)
        stored = await self._write_once(_record_extent, codec.encode(extent))
        return cast(_Extent, codec.decode(stored or ""))

    async def _write_once(self, rule: Callable[[Transaction, str | None], str | None], text: str | None) -> str | None:
        """Stores the text in a receipt and returns it. In a repeat, it returns the text that the first try stored."""
        try:
            return await self.store.write(None, rule, text)
        except AlreadyDone as done:
            return done.result_id

    def _check(self, filter: TaskFilter, limit: int | None) -> None:
        self.viewer.must(Permission.STEER)
        if filter in (TaskFilter(), TaskFilter(roots_only=True)):
            message = "This filter would match every task. If you mean that, give a condition such as createdBefore."
            raise invalid("filter", message)
        # A search ignores an empty text or list of labels. Here that would widen the action to tasks that nobody meant.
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

    async def _act(
        self, task_ids: list[str], states: Sequence[TaskState] | None, *, rehearse: bool
    ) -> list[Refusal | None]:
        """Returns each task's refusal, or None if it has none. With `rehearse`, nothing is written."""
        refusals: dict[str, BaseException | None] = {}
        arguments: dict[str, tuple[Any, ...]] = {}
        for id in task_ids:
            try:
                arguments[id] = self.viewer, id, self.action, states, *await self._options(id)
            except Refusal as refusal:
                refusals[id] = refusal
        if rehearse:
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


async def _oldest_matches(search: TaskSearch, size: int, after: str | None, last_place: str) -> list[Position]:
    return [(id, place) for id, place in await search.page(size, after, oldest_first=True) if place <= last_place]


def _record_extent(tx: Transaction, extent: str | None) -> str | None:
    """A rule that changes nothing. It is run for its receipt, which keeps the text that it returns."""
    return extent


def _record_end(tx: Transaction, next_cursor: str | None) -> str | None:
    """Like `_record_extent`. A receipt is named after its rule, so each needs a function of its own."""
    return next_cursor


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
