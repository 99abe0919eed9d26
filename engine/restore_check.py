"""Finds out whether the database has lost commits, and if so puts its trees and Goals on hold.

The committer runs this check before its first commit, and again whenever the database refuses a commit because it
is no longer what the check last found. Until the check passes, the process commits nothing else, so no effect starts.

Each step is one transaction under the lock of the `RestoreState` row, which records the progress. So processes
that start together share one hold, and the next process finishes a hold that was interrupted.
"""

import asyncio
import logging
import time
from enum import Enum, auto

from consigne.engine.clock import micros_of
from consigne.engine.rules import backup, registration
from consigne.engine.storage.batch import Batch, Operation, TreeCache
from consigne.engine.storage.changes import gather
from consigne.engine.storage.store import Store
from consigne.engine.storage.transaction import Transaction
from consigne.models import ALL_TABLES, Goal, Process, RestoreState, Task, Tree, ids
from consigne.models.db.database import Contended, Continuity, Location, Unavailable
from consigne.models.values import GoalState

log = logging.getLogger("consigne")

PAGE = 500
_PATIENCE_SECONDS = 2
"""After a failover, how long mutations wait for the other processes before they fail as unavailable."""
_PAUSE_SECONDS = 0.05


class OperatorSays(Enum):
    """What an operator declares with `consigne restored`. It overrides what the check itself finds."""

    RESTORED = auto()
    NOTHING_LOST = auto()


class _AwaitingOthers(Exception):
    """After a failover, some process has not yet said whether its commits survived."""


class RestoreCheck:
    def __init__(self, store: Store, operator_says: OperatorSays | None = None) -> None:
        self._store, self._committer, self._writer = store, store.committer, store.db.writer
        self._operator_says = operator_says
        self._known_restore: int | None = None
        """`RestoreState.restored_at` as of the last check that passed. None before the first."""
        self._applied_hold = False

    async def run(self) -> Continuity:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not self._committer.halted:
            try:
                restore, waiting = await self._step()
            finally:
                await self._writer.rollback()
            if waiting:
                if self._known_restore is not None and time.monotonic() > deadline:
                    raise Unavailable("The database has failed over. Other processes have yet to check their commits.")
                await asyncio.sleep(_PAUSE_SECONDS)
            elif restore.held_up_to is None:
                return self._accept(restore)
        raise Unavailable("The engine has stopped.")

    async def _step(self) -> tuple[RestoreState, bool]:
        """Returns the row as committed, and whether some process has yet to check its commits after a failover."""
        store, writer = self._store, self._writer
        tx = Transaction(store.clock.observe(await writer.begin()), store.settings, store.catalog)
        stored, _ = await writer.lock(RestoreState, [RestoreState.ID], wait=True)
        here = await writer.location(stored[0].commits if stored else 0)
        if not (stored and stored[0].identity == here.identity) and not await writer.has_whole(ALL_TABLES):
            raise Unavailable("The database is being restored: some of its tables have no primary key yet.")
        if stored:
            tx.loose.hold(restore := stored[0])
        else:
            restore = tx.add(RestoreState(id=RestoreState.ID, identity=here.identity, timeline=here.timeline))
            if not await writer.select(Task, limit=1) and not await writer.count_each(Goal, "state"):
                restore.commits = here.commits  # The database is new, so any mark was left by a deleted one.

        try:
            evidence, waiting = await self._evidence(tx, restore, here), False
        except _AwaitingOthers:
            evidence, waiting = None, True
        if not waiting:
            if evidence:
                backup.begin_hold(tx, restore, evidence)
            restore.identity, restore.timeline, restore.failover_timeline = here.identity, here.timeline, None
            restore.commits = max(restore.commits, here.commits, 1)
            if restore.held_up_to is not None:
                self._applied_hold = True
                await self._hold_next_page(tx, restore)
        if tx.log:
            tx.advance_versions()
            await writer.commit(gather(tx)[0])
        if not waiting:
            self._operator_says = None
            if self._is_new_hold(restore):
                self._committer.forget_commits()
        return restore, waiting

    def _is_new_hold(self, restore: RestoreState) -> bool:
        return restore.in_force and restore.restored_at > (self._known_restore or 0)

    async def _evidence(self, tx: Transaction, restore: RestoreState, here: Location) -> str | None:
        """Why commits may be missing, as a sentence for the operator. None if nothing suggests it."""
        if self._operator_says is OperatorSays.RESTORED:
            return "An operator ran `consigne restored`."
        if restore.identity != here.identity:
            evidence = "The database is a copy of the one that Consigne last wrote."
        elif restore.commits < here.commits:
            evidence = "The database file is behind the mark that is kept beside it, or that mark was removed."
        elif not self._is_new_hold(restore) and await self._own_commit_is_gone(tx):
            evidence = f"A commit that the database acknowledged to {self._store.name} is gone."
        elif restore.timeline != here.timeline:
            evidence = "PostgreSQL is on another timeline, as after a failover or a point-in-time recovery"
            evidence += ", and not every process could confirm that its commits survived."
            if not self._operator_says and await self._all_confirm_their_commits(tx, restore, here):
                return None
        else:
            return None
        if self._operator_says is OperatorSays.NOTHING_LOST:
            restore.in_force = False  # This keeps `lift` from also undoing the hold of an earlier restore.
            return None
        return evidence

    async def _own_commit_is_gone(self, tx: Transaction) -> bool:
        if (acknowledged := self._committer.acknowledged) is None:
            return False
        process = await self._writer.get(Process, self._committer.process.id)
        if process is None and acknowledged.at < tx.now - registration.FORGOTTEN_AFTER:
            self._committer.forget_commits()
            return False
        return process is None or process.commits < acknowledged.commits

    async def _all_confirm_their_commits(self, tx: Transaction, restore: RestoreState, here: Location) -> bool:
        """Whether every process that was running at the failover has found its last commit on the new timeline.

        Raises `_AwaitingOthers` until they have, or until the time for it is up.
        """
        settings, lease = tx.settings, micros_of(tx.settings.lease_seconds)
        if restore.failover_timeline != here.timeline:
            processes = await self._writer.select(Process)
            last_sign_of_life = max((process.online_until for process in processes), default=0) - lease
            restore.failover_timeline, restore.failover_at, restore.vouched = here.timeline, tx.now, ()
            restore.awaited = tuple(process.id for process in processes if process.online_until > last_sign_of_life)
        if self._committer.acknowledged:
            restore.vouched = tuple(sorted({*restore.vouched, self._committer.process.id}))
            # A process that started during the lost commits has no row on the new primary. This process may have
            # received its notifications, and so knows to wait for it too.
            restore.awaited = tuple(sorted({*restore.awaited, *self._store.db.heard}))
        if set(restore.awaited) <= set(restore.vouched):
            return bool(restore.vouched)
        # A live process commits at each heartbeat, so if none has confirmed by then, none is running. If some have,
        # the others get a whole lease, which is how long it can take to notice that a connection has gone silent.
        if tx.now > restore.failover_at + (lease if restore.vouched else micros_of(settings.heartbeat + 1)):
            return False
        raise _AwaitingOthers

    async def _hold_next_page(self, tx: Transaction, restore: RestoreState) -> None:
        """Goes through the Goals and then the tasks, which is the order of their ids."""
        writer, after = self._writer, restore.held_up_to
        running = GoalState.ACTIVE, GoalState.PAUSED
        if goals := await writer.select(Goal, id__gt=after, state__in=running, order="id", limit=PAGE):
            restore.held_up_to, restore.goals = goals[-1].id, restore.goals + len(goals)
            operations = [
                Operation(backup.hold_goal, (goal.id, restore.restored_at), ((Goal, goal.id),)) for goal in goals
            ]
        elif tasks := await writer.select(Task, id__gt=after, order="id", limit=PAGE):
            roots = [task.id for task in tasks if not task.parent_id and backup.may_have_acted(task)]
            restore.held_up_to, restore.trees = tasks[-1].id, restore.trees + len(roots)
            operations = [
                Operation(backup.hold_tree, (id, restore.restored_at), ((Tree, ids.tree_of(id)),)) for id in roots
            ]
        else:
            restore.held_up_to = None
            return
        batch = Batch(tx, writer, TreeCache())
        await batch.lock({lock for operation in operations for lock in operation.locks}, wait=True)
        await batch.run(operations)
        if batch.deferred:
            raise Contended("Another process holds a lock that the hold needs.")
        for operation in operations:
            if operation.error:
                raise operation.error
        if self._committer.last_rule:
            self._committer.last_rule(tx)

    def _accept(self, restore: RestoreState) -> Continuity:
        """Drops what this process remembers of commits that may be gone."""
        was_running, is_new_hold = self._known_restore is not None, self._is_new_hold(restore)
        changed, self._known_restore = self._known_restore != restore.restored_at, restore.restored_at
        self._committer.cache.clear()
        if is_new_hold and (was_running or self._applied_hold):
            log.warning(
                "%s Commits may be missing, so %d earlier trees now ask before each effect, and %d Goals are paused."
                " If nothing was lost, run `consigne restored --nothing-lost`.",
                restore.evidence,
                restore.trees,
                restore.goals,
            )
        self._applied_hold = False
        if was_running and changed:
            for listener in self._store.restore_listeners:
                listener()
            self._store.hear(None)
        return Continuity(restore.restored_at, self._committer.process.id)
