"""Sums up a task and its descendants' waits as one status, for protocols such as MCP and A2A."""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass

from consigne.engine.auth.permissions import to_close
from consigne.engine.auth.viewer import Viewer
from consigne.engine.errors import not_found
from consigne.engine.live.subscriptions import Watch
from consigne.engine.reads import redaction
from consigne.engine.reads.reader import Reads
from consigne.engine.storage.store import Store
from consigne.models import Event, File, Task, Tree, Wait, ids
from consigne.models.db.database import AFTER_ANY_KEY
from consigne.models.db.trimming import Trim
from consigne.models.values import EventKind, FileRole, WaitKind, WaitState

_WAIT_EVENTS = (EventKind.WAIT_OPENED, EventKind.WAIT_CLOSED)
_PAUSE_FACTOR = 4
"""After reading the waits of a task that has children, `follow` pauses this many times as long as the read took."""


@dataclass(frozen=True)
class TaskStatus:
    task: Task
    cursor: int = 0
    """An event number in the task's tree. Whoever follows the events after it misses no later change."""
    questions: tuple[Wait, ...] = ()
    """The open questions of the task and its descendants that are put to the viewer, oldest first."""
    other_waits: tuple[Wait, ...] = ()
    """The other open waits of the task and its descendants, except a parent's wait for its child."""

    @property
    def needs_viewer(self) -> bool:
        """Whether it is the viewer's turn: the task has finished, or asks the viewer something."""
        return self.task.finished or bool(self.questions)


class StatusReads:
    """Reads and follows statuses for one viewer. Raises NOT_FOUND for a task that the viewer may not see."""

    def __init__(self, store: Store, watch: Watch, viewer: Viewer) -> None:
        self._db, self._watch, self._viewer = store.db, watch, viewer
        self._reads = Reads(store, viewer)

    async def of(self, task_id: str) -> TaskStatus:
        # The tree is read first, so that the cursor is never ahead of the task.
        tree = await self._db.get(Tree, ids.tree_of(task_id)) if ids.kind_of(task_id) == Task.KIND else None
        if tree is None or (task := await self._reads.task(task_id)) is None:
            raise not_found("task")
        return await self._with_waits(task, tree.events)

    async def of_created(self, task: Task) -> TaskStatus:
        """The status of a task that a creation has just returned. It needs no read if the task is really new.

        A request that repeats an idempotency key returns the earlier task, which may be waiting or finished.
        """
        if task.attempts > 1 or task.open_waits or task.wakes or task.live_children or task.finished:
            return await self.of(task.id)
        return TaskStatus(redaction.of_task(self._viewer, task))

    async def follow(self, status: TaskStatus) -> AsyncGenerator[Event | TaskStatus]:
        """Yields each progress message after `status`, and a new status whenever it may have changed.

        It ends only after it has yielded the status of a finished task.
        """
        task_id, cursor, outdated = status.task.id, status.cursor, False
        while True:
            async with aclosing(self._watch.pages(self._viewer, task_id, cursor, descendants=True)) as pages:
                async for page in pages:
                    task, cursor = page.watched.tasks[task_id], page.last
                    for event in await page.events(self._db):
                        if event.kind is EventKind.PROGRESS:
                            yield event
                        outdated = outdated or _changes_status(event, task_id)
                    if page.live and outdated:
                        outdated, started = False, time.perf_counter()
                        status = await self._with_waits(redaction.of_task(self._viewer, task), cursor)
                        reading_seconds = time.perf_counter() - started
                        yield status
                        if task.live_children:
                            await asyncio.sleep(reading_seconds * _PAUSE_FACTOR)
            yield (status := await self.of(task_id))
            if status.task.finished:  # Otherwise it was retried just after its last event.
                return

    async def latest_progress(self, task: Task) -> str | None:
        latest = await self._db.select(Event, series=task.id, order="-id", limit=1)
        return latest[0].text if latest else None

    async def files(self, task: Task) -> list[File]:
        """The outcome's files, then the latest version of each other file that the task or a descendant wrote."""
        in_tree = await self._reads.files_of(task)
        known = {file.id: file for file in in_tree}
        outcome_ids = task.outcome.file_ids if task.outcome else ()
        chosen = [known.get(id) or await self._reads.get(File, id) for id in outcome_ids]
        written = (file for file in in_tree if file.latest_of and file.role is not FileRole.INPUT)
        return list({file.id: file for file in (*chosen, *written) if file}.values())

    def is_question_for_viewer(self, wait: Wait) -> bool:
        """Whether the wait asks this viewer. A question to someone else does not, although an admin may answer it."""
        if wait.kind is not WaitKind.QUESTION or wait.addressee not in (None, *self._viewer.addresses):
            return False
        return not redaction.is_under_review(wait) and self._viewer.may(to_close(wait), wait)

    async def may_have_missed_a_question(self, task: Task, question: Wait) -> bool:
        """Whether the viewer's question before this one closed without their answer, as when its time ran out.

        An answer that names no question could then be meant for that question or for this one.
        """
        in_tree = ids.twin(Wait.KIND, ids.tree_of(task.id))
        closed = await self._db.select(
            Wait,
            id__gt=in_tree,
            id__lt=in_tree + AFTER_ANY_KEY,
            kind=WaitKind.QUESTION,
            closed_at__ne=None,
            since__lte=question.since,
            trim=Trim(0, ("question", "answer", "answer_schema")),
        )
        theirs = [wait for wait in closed if wait.path.startswith(task.path) and self.is_question_for_viewer(wait)]
        last = max(theirs, key=lambda wait: wait.closed_at or 0, default=None)
        return last is not None and (last.state, last.closed_by) != (WaitState.RESOLVED, self._viewer.subject)

    async def _with_waits(self, task: Task, cursor: int) -> TaskStatus:
        if task.finished or not (task.open_waits or task.live_children):
            return TaskStatus(task, cursor)
        questions, others = [], []
        for wait in await self._reads.waits(task.id, descendants=True):
            if self.is_question_for_viewer(wait):
                questions.append(wait)
            elif wait.kind is not WaitKind.COLLEAGUE:
                others.append(wait)
        return TaskStatus(task, cursor, tuple(questions), tuple(others))


def _changes_status(event: Event, task_id: str) -> bool:
    return event.kind in _WAIT_EVENTS or (event.kind is EventKind.STATE_CHANGED and event.task_id == task_id)
