"""Makes sure that a task which kills its process does not make the other tasks there fail with CRASH_LOOP.

A dead process cannot say which of its tasks killed it, so the crash counts against them all. A task with two or more
crashes in a row is a suspect. Until it records something new, its crashes decide what may run beside it:

    0 or 1   any task
    2        at most 15 other suspects
    3        no other suspect
    4        no other task at all

So the fifth crash, which fails a task, can only have been caused by that task.
"""

from collections import Counter

from consigne.engine.clock import Clock, micros_of
from consigne.engine.rules.attempts import CRASH_LOOP
from consigne.models import Task

SUSPECT = 2
"""The crashes in a row from which a task is kept apart."""
_NO_OTHER_SUSPECT = CRASH_LOOP - 2
_NO_OTHER_TASK = CRASH_LOOP - 1
_SUSPECTS_AT_ONCE = 16
_LEASES_BETWEEN_HOLDS = 10


class Isolation:
    def __init__(self, clock: Clock, lease_seconds: float) -> None:
        self._clock, self._lease = clock, micros_of(lease_seconds)
        self._suspects: dict[str, int] = {}
        """The crashes of each suspect that this worker runs, by task id."""
        self._holding_since: int | None = None
        """When the worker last stopped taking tasks, to become empty for one that has to run alone."""

    @property
    def active(self) -> bool:
        return bool(self._suspects)

    @property
    def closed(self) -> bool:
        """Whether a task is running that no other may join."""
        return bool(self._suspects) and max(self._suspects.values()) >= _NO_OTHER_TASK

    def started(self, task: Task) -> None:
        if task.crashes >= SUSPECT:
            self._suspects[task.id] = task.crashes
        else:
            self._suspects.pop(task.id, None)

    def cleared(self, task_id: str) -> bool:
        """Call it when a task's attempt ends or records something. Returns whether the task was a suspect."""
        return self._suspects.pop(task_id, None) is not None

    def allowed(self, queued: list[Task], *, idle: bool) -> list[Task]:
        """Those of the queued tasks that may start together now, in the same order."""
        if loner := next((task for task in queued if task.crashes >= _NO_OTHER_TASK), None):
            if idle:
                self._holding_since = None
                return [loner]
            if self._is_making_room():
                return []
        allowed, suspects_by_crashes = [], Counter(self._suspects.values())
        for task in queued:
            if task.crashes >= SUSPECT:
                room = (
                    _SUSPECTS_AT_ONCE
                    if task.crashes < _NO_OTHER_SUSPECT and not suspects_by_crashes[_NO_OTHER_SUSPECT]
                    else 1
                )
                if task.crashes >= _NO_OTHER_TASK or suspects_by_crashes.total() >= room:
                    continue
                suspects_by_crashes[task.crashes] += 1
            allowed.append(task)
        return allowed

    def _is_making_room(self) -> bool:
        """Whether to take no new task now, so that the worker empties for a task that has to run alone.

        The worker does so for only one lease's time in every ten. Otherwise one long call could stall the queue.
        """
        now = self._clock.now()
        if self._holding_since is None or now - self._holding_since > _LEASES_BETWEEN_HOLDS * self._lease:
            self._holding_since = now
        return now - self._holding_since < self._lease
