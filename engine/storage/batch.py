"""Runs many operations' rules in one transaction, loading what they lack in as few statements as it can."""

import asyncio
import time
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NoReturn

from consigne.engine.errors import LeaseLost
from consigne.engine.storage.transaction import ERASED, ListKey, Missing, Scope, Transaction, in_tree
from consigne.models import Agent, Blob, Conversation, Goal, IdempotencyKey, LockRow, Row, Throttle, Tree, ids
from consigne.models.db.database import Reader, Writer

Lock = tuple[type[LockRow], str]

_LOCK_ORDER = (Goal, Conversation, Agent, Tree, Blob, Throttle)
_SCOUTED_ROUNDS = 6
_LEAST_PAGE = 32
_TREE_WEIGHT = 32 << 20
_CACHE_WEIGHT = 40 << 20
_IDLE_SECONDS = 30
"""A tree that is not written for this long probably waits for a person, and is cheap to read again then."""


class Lane:
    """The writes of one attempt. They commit in order, and if one fails the later ones are void."""

    def __init__(self, on_break: Callable[[], None]) -> None:
        self.pending = 0
        self.weight = 0
        self.broken: BaseException | None = None
        self._on_break = on_break

    def break_(self, error: BaseException) -> None:
        if not self.broken:
            self.broken = error
            self._on_break()


@dataclass(slots=True, eq=False)
class Operation:
    """A rule with its arguments, waiting to be committed."""

    rule: Callable[..., Any]
    arguments: tuple[Any, ...]
    locks: tuple[Lock, ...] = ()
    """Taken up front and in order. A rule may need more: those are taken only if they are free."""
    future: asyncio.Future[Any] | None = None
    lane: Lane | None = None
    weight: int = 0
    """About how many bytes it writes."""
    urgent: bool = False
    """Goes ahead of the queue, as the renewal of a lease must."""
    patient: bool = False
    """Though it has a future, it may wait a moment for more writes to share its commit."""
    optional: bool = False
    """If another process holds a lock that it needs, it is skipped and its result is None."""
    persistent: bool = False
    """Waits out an outage of the database, and is not voided with its lane."""
    result: Any = None
    error: BaseException | None = None

    @property
    def is_awaited(self) -> bool:
        """Whether some code can do nothing until this is committed."""
        return not (self.future is None or self.patient)


class TreeCache:
    """Trees as this process last committed them. One is used only if its version, read under the lock, still holds."""

    def __init__(self) -> None:
        self._scopes: OrderedDict[str, tuple[Scope, int, float]] = OrderedDict()
        """Each with its weight and the time at which it was kept, oldest first."""
        self._weight = 0
        self._undisturbed_since: object | None = None
        self._current: set[str] = set()
        """The trees that were kept since another connection last wrote."""

    def trust_while(self, undisturbed_since: object | None) -> None:
        """Call it at the start of a transaction. If another connection has written, versions must be read again."""
        if undisturbed_since is None or undisturbed_since is not self._undisturbed_since:
            self._undisturbed_since = undisturbed_since
            self._current.clear()

    def is_current(self, tree_id: str) -> bool:
        """Whether the tree can be used without reading its version."""
        return tree_id in self._current

    def take(self, tree_id: str, version: int | None = None) -> Scope | None:
        scope, weight, _ = self._scopes.pop(tree_id, (None, 0, 0))
        self._weight -= weight
        self._current.discard(tree_id)
        if scope and version not in (None, scope.rows[tree_id].version):
            scope.clear()
            return None
        return scope

    def forget(self, notices: list[str] | None) -> None:
        """Drops the trees that another process has changed, which saves a wrong guess."""
        for tree_id in notices or ():
            if scope := self.take(tree_id):
                scope.clear()

    def clear(self) -> None:
        self.forget(list(self._scopes))

    def keep(self, tree_id: str, scope: Scope) -> None:
        root = scope.rows.get(ids.root_of(tree_id))
        if scope.rows.get(tree_id) is None or scope.weight > _TREE_WEIGHT or (root and root.finished):
            scope.clear()
            return
        now = time.monotonic()
        self._scopes[tree_id] = scope, scope.weight, now
        self._weight += scope.weight
        if self._undisturbed_since is not None:
            self._current.add(tree_id)
        while self._weight > _CACHE_WEIGHT or next(iter(self._scopes.values()))[2] < now - _IDLE_SECONDS:
            self.forget([next(iter(self._scopes))])


class Batch:
    """The operations of one transaction. With a `Writer` as its source it locks what it reads; else it only reads."""

    def __init__(self, tx: Transaction, source: Reader, cache: TreeCache) -> None:
        self.tx = tx
        self.done: list[Operation] = []
        self.deferred: list[Operation] = []
        """They need a lock that another process holds, or follow such an operation in its lane."""
        self._source = source
        self._cache = cache
        self._busy: set[Lock] = set()
        self._stalled: set[Lane] = set()
        self._failed: set[Lane] = set()

    async def run(self, operations: list[Operation]) -> None:
        rounds = 0
        while operations:
            rounds += 1
            operations, locks = self._round(operations, scout=rounds <= _SCOUTED_ROUNDS)
            await self.lock(locks, wait=False)
            await self._load()

    def _round(self, operations: list[Operation], *, scout: bool) -> tuple[list[Operation], set[Lock]]:
        tx = self.tx
        again: list[Operation] = []
        locks: set[Lock] = set()
        waiting: set[Lane] = set()
        for operation in operations:
            lane = operation.lane
            if lane in waiting or lane in self._stalled:
                (again if lane in waiting else self.deferred).append(operation)
                if scout and lane in waiting:
                    self._scout(operation)
                continue
            start = len(tx.log)
            operation.result = operation.error = None
            try:
                if lane and (lane.broken or lane in self._failed) and not operation.persistent:
                    raise LeaseLost("an earlier write of this attempt failed")
                operation.result = operation.rule(tx, *operation.arguments)
            except Missing:
                tx.undo(start)
                wanted, tx.wanted_locks = tx.wanted_locks, set()
                if wanted.isdisjoint(self._busy):
                    locks |= wanted
                    again.append(operation)
                    if lane:
                        waiting.add(lane)
                    continue
                if not operation.optional:
                    operation.locks = tuple(wanted.union(operation.locks))
                    self.deferred.append(operation)
                    if lane:
                        self._stalled.add(lane)
                    continue
            except Exception as error:
                tx.undo(start)
                operation.error = error
                if lane and not operation.is_awaited:  # The attempt has gone on as if this write had succeeded.
                    self._failed.add(lane)
            if operation.weight and len(tx.log) > start:
                tx.log[-1][0].weight += operation.weight
            self.done.append(operation)
        return again, locks

    def _scout(self, operation: Operation) -> None:
        """Runs an operation ahead of its turn and undoes it, so that what it lacks is loaded with the rest."""
        start = len(self.tx.log)
        with suppress(Missing, Exception):
            operation.rule(self.tx, *operation.arguments)
        self.tx.undo(start)
        self.tx.wanted_locks.clear()

    async def lock(self, locks: Iterable[Lock], *, wait: bool) -> None:
        by_model: defaultdict[type[LockRow], set[str]] = defaultdict(set)
        for model, id in locks:
            if model is Tree and self._cache.is_current(id) and (scope := self._cache.take(id)):
                self._adopt(id, scope)
            else:
                by_model[model].add(id)
        for model in _LOCK_ORDER:
            if not (wanted := by_model.get(model)):
                continue
            if isinstance(self._source, Writer):
                rows, busy = await self._source.lock(model, wanted, wait=wait)
                self._busy.update((model, id) for id in busy)
                wanted.difference_update(busy)
            else:
                rows = await self._source.select(model, id__in=wanted)
            for row in rows:
                wanted.remove(row.id)
                self._enter(row)
            for id in wanted:
                if model is Tree:
                    self.tx.trees[id] = Scope(self.tx.log, complete=True)
                else:
                    self.tx.loose.rows[id] = None

    def _enter(self, row: LockRow) -> None:
        if not isinstance(row, Tree):
            self.tx.loose.hold(row)
            return
        if (scope := self._cache.take(row.id, row.version)) is None:
            scope = Scope(self.tx.log)
            scope.hold(row)
        self._adopt(row.id, scope)

    def _adopt(self, tree_id: str, scope: Scope) -> None:
        scope.log = self.tx.log
        self.tx.trees[tree_id] = scope

    async def _load(self) -> None:
        tx = self.tx
        wanted, tx.wanted_lists = tx.wanted_lists, defaultdict(set)
        for (model, column), values in wanted.items():
            scopes = {value: tx.trees.get(ids.tree_of(value)) if in_tree(model) else tx.loose for value in values}
            lacking = {
                value: scope
                for value, scope in scopes.items()
                if scope and not scope.complete and (column != "id" or value not in scope.rows)
            }
            if not lacking:
                continue
            where: dict[str, Any] = {f"{column}__in": lacking}
            for row in await self._source.select(model, **where):
                _take_in(lacking[getattr(row, column)], row)
            for value, scope in lacking.items():
                if column == "id":
                    scope.rows.setdefault(value, None)
                else:
                    scope.listed.add((model, column, value))
        while tx.wanted_heads:
            key, (order, count) = tx.wanted_heads.popitem()
            await self._load_head(key, order, max(count, _LEAST_PAGE))

    async def _load_head(self, key: ListKey, order: str, limit: int) -> None:
        model, link, value = key
        scope = self.tx.trees[ids.tree_of(value)]
        where: dict[str, Any] = {link: value, f"{order}__gt": scope.reached.get(key, "")}
        rows = await self._source.select(model, order=order, limit=limit, **where)
        for row in rows:
            scope.reached[key] = getattr(row, order)
            _take_in(scope, row)
        if len(rows) < limit:
            scope.listed.add(key)


class WrongGuess(Exception):
    """The batch has to run again, in a transaction."""


class GuessedBatch(Batch):
    """Runs on the trees in memory alone. It may commit only if, under their locks, their versions are still these.

    It also guesses that idempotency keys are new. If one is not, inserting it fails, and nothing is written.
    """

    def __init__(self, tx: Transaction, source: Reader, cache: TreeCache) -> None:
        super().__init__(tx, source, cache)
        self.versions: dict[str, int] = {}
        self._new_keys: set[str] = set()

    def give_up_unless_checkable(self) -> None:
        """Gives up unless the one statement that commits the batch will also check all that it has guessed."""
        tx = self.tx
        writes_every_key = all(tx.loose.rows[id] for id in self._new_keys)
        erases = any(entry[2] is ERASED for entry in tx.log)  # That takes several statements.
        if not tx.log or erases or not writes_every_key:
            self.give_up()

    async def lock(self, locks: Iterable[Lock], *, wait: bool) -> None:
        for model, id in locks:
            if model is not Tree or (scope := self._cache.take(id)) is None:
                self.give_up()
            self.versions[id] = scope.rows[id].version
            self._adopt(id, scope)

    async def _load(self) -> None:
        for id in self.tx.wanted_lists.pop((IdempotencyKey, "id"), ()):
            self.tx.loose.rows[id] = None
            self._new_keys.add(id)
        if self.tx.wanted_lists or self.tx.wanted_heads:
            self.give_up()

    def give_up(self) -> NoReturn:
        self.tx.undo(0)
        for tree_id, scope in self.tx.trees.items():
            self._cache.keep(tree_id, scope)
        raise WrongGuess


def _take_in(scope: Scope, row: Row) -> None:
    """A row that is in memory already may have changed since it was stored, so it stays."""
    if row.id not in scope.rows:
        scope.hold(row)
        scope.weight += sum(len(value) for value in row.__dict__.values() if type(value) is str)
