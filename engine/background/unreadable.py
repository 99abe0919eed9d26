"""Deals with a stored row that cannot be decoded, wherever this process comes across it.

Such a row comes from a hand edit, a damaged file, or a newer release. It is read without the columns at fault, so the
rows around it are not affected, and the task that depends on it fails.
"""

import logging

from consigne.engine.rules import unreadable
from consigne.engine.storage.batch import Operation
from consigne.engine.storage.store import Store
from consigne.models import Amendment, Entry, Origin, Phase, Row, Task, Tree, Wait, ids
from consigne.models.db.row import unreadable_columns

log = logging.getLogger("consigne")

_NEEDED_TO_RUN = (Tree, Task, Origin, Amendment, Entry, Wait, Phase)
_MOST_LOGGED_IDS = 10_000


class UnreadableRows:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._logged: set[str] = set()
        self._failing: set[str] = set()
        """The tasks whose failure is being committed. That commit reads the row again, and must not start another."""

    def watch(self) -> None:
        self._store.db.on_unreadable = self._store.db.writer.on_unreadable = self._found

    def _found(self, row: Row) -> None:
        columns = ", ".join(unreadable_columns(row))
        message = f"The stored row {row.id} cannot be read: its value for {columns} is not valid."
        task_id = None
        if isinstance(row, _NEEDED_TO_RUN):
            task_id = ids.root_of(row.id) if isinstance(row, Tree) else ids.task_of(row.id)
        if row.id not in self._logged:
            if len(self._logged) >= _MOST_LOGGED_IDS:
                self._logged.clear()
            self._logged.add(row.id)
            log.error("%s", message, extra={"task_id": task_id} if task_id else {})
        if task_id and task_id not in self._failing and not (isinstance(row, Task) and row.finished):
            self._fail(task_id, message)

    def _fail(self, task_id: str, message: str) -> None:
        # Urgent, so that it commits ahead of anything that a run does with the row.
        operation = Operation(unreadable.fail, (task_id, message), ((Tree, ids.tree_of(task_id)),), urgent=True)

        def ended(_: object) -> None:
            self._failing.discard(task_id)
            if error := future.exception():
                log.error("A task with an unreadable row could not be failed: %s", error, extra={"task_id": task_id})

        self._failing.add(task_id)
        (future := self._store.submit(operation)).add_done_callback(ended)
