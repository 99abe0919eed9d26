"""What a rule works on: rows in memory, with a log of every change.

A rule is a plain function of a `Transaction`. If it asks for a row that is not in memory, it is interrupted and
undone, the rows that all interrupted rules lack are loaded together, and it runs again. So a rule changes nothing
but rows, and before a loop it asks for everything that the loop will need.
"""

import heapq
from collections import defaultdict
from collections.abc import Iterable
from operator import attrgetter
from typing import Any, TypeVar

from consigne.engine.catalog import Catalog
from consigne.engine.settings import EngineSettings
from consigne.models import TREE_TABLES, Conversation, Event, LockRow, Row, Task, Tree, ids
from consigne.models.db.row import table_of
from consigne.models.values import EventKind

R = TypeVar("R", bound=Row)
ListKey = tuple[type[Row], str, str]

ROW_WEIGHT = 1000
"""About what a row takes in memory, in bytes, without its long texts."""
ADDED = "+"
ERASED = "-"
_LINKS = {link for model in TREE_TABLES for link in table_of(model).links}
_IN_TREE = {Tree, *TREE_TABLES}


class Missing(BaseException):
    """Interrupts a rule that needs more rows."""


class Scope:
    """The rows of one tree that are in memory. `Transaction.loose` is the scope of the rows outside any tree."""

    __slots__ = ("complete", "listed", "lists", "log", "reached", "rows", "weight")

    def __init__(self, log: list[Any], *, complete: bool = False) -> None:
        self.log = log
        self.rows: dict[str, Any] = {}
        """None marks a row known not to exist."""
        self.lists: defaultdict[ListKey, dict[str, Any]] = defaultdict(dict)
        self.listed: set[ListKey] = set()
        self.reached: dict[ListKey, str] = {}
        """How far a list that is read in order has been loaded."""
        self.complete = complete
        """No row of the tree is missing from memory."""
        self.weight = 0

    def changing(self, row: Row, column: str, old: Any, new: Any) -> None:
        self.log.append((self, row, column, old))
        if column in _LINKS:
            self.relink(row, column, old, new)

    def relink(self, row: Row, column: str, old: Any, new: Any) -> None:
        model = type(row)
        if column in table_of(model).links:
            if old is not None:
                del self.lists[model, column, old][row.id]
            if new is not None:
                self.lists[model, column, new][row.id] = row

    def hold(self, row: Row) -> None:
        model = type(row)
        self.rows[row.id] = row
        self.weight += ROW_WEIGHT
        row.watch(self)
        for column in table_of(model).links:
            if (value := getattr(row, column)) is not None:
                self.lists[model, column, value][row.id] = row

    def clear(self) -> None:
        """Rows and their scope refer to each other. This frees them without waiting for the cycle collector."""
        self.rows.clear()
        self.lists.clear()

    def drop(self, row: Row) -> None:
        self.rows[row.id] = None
        for column in table_of(type(row)).links:
            self.relink(row, column, getattr(row, column), None)


class Transaction:
    def __init__(self, now: int, settings: EngineSettings, catalog: Catalog) -> None:
        self.now = now
        self.settings = settings
        self.catalog = catalog
        self.log: list[tuple[Any, Any, str, Any]] = []
        """Scope, row, column, old value. The column can also be ADDED, or ERASED with a model and a prefix."""
        self.trees: dict[str, Scope] = {}
        self.loose = Scope(self.log)
        self.queued: dict[str, Task] = {}
        """The tasks that became QUEUED, which a worker in this process may claim in the same commit."""
        self._found: dict[str, Any] = {}
        """A short cut to rows that rules have already asked for."""
        self.wanted_locks: set[tuple[type[LockRow], str]] = set()
        self.wanted_lists: defaultdict[tuple[type[Row], str], set[str]] = defaultdict(set)
        """Values by model and column, where the column may be the id."""
        self.wanted_heads: dict[ListKey, tuple[str, int]] = {}
        """For each list, the column that orders it and how many more rows are wanted."""

    def get(self, model: type[R], id: str) -> R | None:
        if (row := self._found.get(id)) is not None:
            return row  # type: ignore[no-any-return]
        scope = self._scope(model, id)
        if scope is not None and (id in scope.rows or scope.complete):
            row = self._found[id] = scope.rows.get(id)
            return row
        self._want(model, "id", id)
        raise Missing

    def one(self, model: type[R], id: str) -> R:
        row: R | None = self._found.get(id) or self.get(model, id)
        assert row is not None, f"{id} is gone"
        return row

    def all(self, model: type[R], wanted: Iterable[str]) -> list[R]:
        """The rows that exist among those ids, loaded together."""
        if not (wanted := list(wanted)):
            return []
        if sum(self._want(model, "id", id) for id in wanted):
            raise Missing
        return [row for id in wanted if (row := self.get(model, id)) is not None]

    def find(self, model: type[R], link: str, *values: str) -> list[R]:
        """The rows whose link column has one of the values. A value starts with an id of the rows' tree."""
        rows: list[R] = []
        missing = False
        for value in values:
            scope, key = self.trees.get(ids.tree_of(value)), (model, link, value)
            if scope is None or not (scope.complete or key in scope.listed):
                missing = self._want(model, link, value)
            elif key in scope.lists:
                rows += scope.lists[key].values()
        if missing:
            raise Missing
        return rows

    def first(self, model: type[R], link: str, value: str, order: str, count: int) -> list[R]:
        """The start of what `find` would give, in the order of a key column. The rest is not loaded."""
        self.tree(value)
        scope, key = self.trees[ids.tree_of(value)], (model, link, value)
        rows: list[R] = heapq.nsmallest(count, scope.lists.get(key, {}).values(), key=attrgetter(order))
        if scope.complete or key in scope.listed:
            return rows
        if len(rows) == count and getattr(rows[-1], order) <= scope.reached.get(key, ""):
            return rows
        self.wanted_heads[key] = order, count
        raise Missing

    def tree(self, id: str) -> Tree:
        """The tree that any id belongs to."""
        tree_id = ids.tree_of(id)
        return self._found.get(tree_id) or self.one(Tree, tree_id)

    def add(self, row: R) -> R:
        if type(row) is Tree:
            self.trees[row.id] = Scope(self.log, complete=True)
        scope = self._scope(type(row), row.id)
        assert scope is not None, f"the tree of {row.id} is not locked"
        scope.hold(row)
        self.log.append((scope, row, ADDED, None))
        self._found[row.id] = row
        return row

    def emit(self, task: Task, kind: EventKind, **fields: Any) -> Event:
        tree_id = ids.tree_of(task.id)
        scope = self.trees[tree_id]
        tree = scope.rows[tree_id]
        tree.events += 1
        if tree.finished_turn_of:  # A conversation's readers follow only the trees of its unfinished turns.
            self.one(Conversation, tree.finished_turn_of).note_change(self.one(Task, task.root_id), self.now)
        event = Event(
            id=ids.event(tree_id, tree.events), task_id=task.id, path=task.path, kind=kind, at=self.now, **fields
        )
        self.log.append((scope, event, ADDED, None))
        return event

    def erase(self, model: type[Row], prefix: str) -> None:
        """Deletes the rows whose id starts with the prefix. Erasing a tree's own row hides all that is in it."""
        self._found.clear()
        scope = self.trees[prefix] if model is Tree else self.loose
        self.log.append((scope, (model, prefix), ERASED, scope.rows.get(prefix)))
        if model is Tree:
            self.trees[prefix] = Scope(self.log, complete=True)
        elif prefix in scope.rows:
            scope.rows[prefix] = None

    def undo(self, length: int) -> None:
        """Takes back every change after the first `length` of the log."""
        while len(self.log) > length:
            scope, row, column, old = self.log.pop()
            if column is ERASED:
                model, prefix = row
                if model is Tree:
                    self.trees[prefix] = scope
                elif old is not None:
                    scope.rows[prefix] = old
            elif column is not ADDED:
                scope.relink(row, column, getattr(row, column), old)
                row.__dict__[column] = old
            elif type(row) is not Event:
                scope.drop(row)
                self._found.pop(row.id, None)

    def advance_versions(self) -> None:
        """Moves the version of each tree that changed, which tells other processes that their copies are stale."""
        touched = {entry[0] for entry in self.log}
        for tree_id, scope in self.trees.items():
            if scope in touched and (tree := scope.rows.get(tree_id)):
                tree.version += 1

    def close(self) -> None:
        """Lets go of all but the trees, which may be kept."""
        self.log.clear()
        self.loose.clear()

    def _scope(self, model: type[Row], id: str) -> Scope | None:
        return self.trees.get(ids.tree_of(id)) if model in _IN_TREE else self.loose

    def _want(self, model: type[Row], column: str, value: str) -> bool:
        """Notes the rows as wanted unless they are in memory, and says whether it did."""
        scope = self._scope(model, value)
        if scope is None:
            self.wanted_locks.add((Tree, ids.tree_of(value)))
            if model is Tree:
                return True
        elif scope.complete or (value in scope.rows if column == "id" else (model, column, value) in scope.listed):
            return False
        if issubclass(model, LockRow):
            self.wanted_locks.add((model, value))
        else:
            self.wanted_lists[model, column].add(value)
        return True


def in_tree(model: type[Row]) -> bool:
    return model in _IN_TREE
