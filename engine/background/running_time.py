"""Adds the time that this process's attempts run to the daily totals.

Every task runs for some time, and a write for each would slow all short tasks. So the time is summed in memory and
written every few seconds. Tokens and cost are not handled here: they commit with the report that states them.
"""

import asyncio
from collections import Counter
from contextlib import suppress

from consigne.engine.rules import usage
from consigne.engine.rules.usage import Spender
from consigne.engine.storage.batch import Operation
from consigne.engine.storage.changes import Commit
from consigne.engine.storage.store import Store
from consigne.models import Attempt, Task
from consigne.models.values import AttemptState

SAVE_SECONDS = 5


class RunningTime:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._saving = asyncio.Lock()
        self._unsaved: Counter[Spender] = Counter()
        self._running: dict[str, tuple[Task, int]] = {}
        """For each running attempt, its task and the moment up to which its time is counted."""
        store.on_commit(self._committed, Attempt)

    def _committed(self, commit: Commit) -> None:
        tasks = {task.id: task for task in commit.of(Task)}
        for attempt in commit.of(Attempt):
            if attempt.id in self._running:
                task, counted = self._running.pop(attempt.id)
            elif attempt.worker == self._store.name and attempt.abandoned_at is None and attempt.task_id in tasks:
                task, counted = tasks[attempt.task_id], attempt.started_at
            else:
                continue
            if attempt.metered_at > counted:
                spender = Spender.of(task, attempt.metered_at)
                self._unsaved[spender] += attempt.metered_at - counted
            if attempt.state is AttemptState.RUNNING:
                self._running[attempt.id] = task, attempt.metered_at

    async def save(self) -> None:
        """Also waits for a save that is under way, so that a report which is read next has all the time so far."""
        async with self._saving:
            if self._unsaved and self._store.committer.available:
                unsaved, self._unsaved = self._unsaved, Counter()
                saved = self._store.submit(Operation(usage.count_running_time, (unsaved,), persistent=True))
                with suppress(TimeoutError):  # The write outlasts an outage of the database, but its caller must not.
                    await asyncio.wait_for(saved, SAVE_SECONDS)
