"""Keeps a busy process working while PostgreSQL commits for it.

If one batch takes all the waiting operations, every task waits for the same commit, and the process is idle until it
ends. The same tasks then meet again in the next batch. Two batches of half the size take turns instead: the tasks of
one run while the other commits. That pays only if a commit is quick and takes one statement, as a `GuessedBatch` does.
"""

import time

from consigne.engine.storage.batch import Operation

_SMALL_BATCH = 32
"""A batch of up to this many operations is cheap to run twice, so it is always tried as a guess."""
_LEAST_SHARE = 16
"""A batch is never cut below this many awaited operations: the extra commit would cost more than it saves."""
_QUICK_COMMIT_SECONDS = 0.004
_SLOW_COMMITS = 8
"""This many small commits that are slow, with no quick one between them, show that the database has become slow."""
_DISTRUST_SECONDS = 1.0
"""After a wrong guess on a large batch, no large batch is guessed or halved for this long."""


class Overlap:
    def __init__(self) -> None:
        self._slow_commits = _SLOW_COMMITS
        """Counts the slow commits since the last quick one. Large commits are left out: they are slow anywhere."""
        self._guess_again_at = 0.0
        self._awaited_last_time = 0

    def is_worth_guessing(self, operations: list[Operation]) -> bool:
        return len(operations) <= _SMALL_BATCH or time.monotonic() >= self._guess_again_at

    def note_wrong_guess(self, operations: list[Operation]) -> None:
        if len(operations) > _SMALL_BATCH:
            self._guess_again_at = time.monotonic() + _DISTRUST_SECONDS

    def note_commit(self, operations: list[Operation], seconds: float) -> None:
        if seconds < _QUICK_COMMIT_SECONDS:
            self._slow_commits = 0
        elif len(operations) < _LEAST_SHARE:
            self._slow_commits += 1

    def count_to_commit(self, operations: list[Operation]) -> int:
        """How many of the operations go in this batch. The rest go first in the next one."""
        awaited = [position for position, operation in enumerate(operations) if operation.is_awaited]
        share = len(awaited)
        if self._slow_commits < _SLOW_COMMITS and self.is_worth_guessing(operations):
            # The tasks of the last batch are running now, and count towards the whole that is halved.
            share = min(share, max(_LEAST_SHARE, (share + self._awaited_last_time + 1) // 2))
        self._awaited_last_time = share
        return awaited[share - 1] + 1 if share < len(awaited) else len(operations)
