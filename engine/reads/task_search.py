"""Finds the tasks that match a filter.

SQLite has no statistics by which to choose an index, and PostgreSQL has none on words. So this module decides which
condition leads: its index is read, and the other conditions are checked on each task that it gives.
"""

import re
from collections.abc import Collection, Sequence
from enum import StrEnum
from functools import partial
from typing import Any

from pydantic_core import to_json
from tortoise.expressions import Q, RawSQL, Subquery
from tortoise.queryset import QuerySet

from consigne.engine.auth.viewer import Viewer
from consigne.engine.clock import from_datetime
from consigne.engine.errors import invalid
from consigne.engine.input.filters import TaskFilter
from consigne.engine.reads import visibility
from consigne.models import Label, Origin, Task, Wait, ids
from consigne.models.db import word_index
from consigne.models.db.database import AFTER_ANY_KEY, Database
from consigne.models.values import TaskState, WaitKind
from consigne.models.words import words_of

_MANY_TASKS = 2000
"""A condition that matches more tasks than this is common. Counting further would cost more than it could save."""
_SAMPLED_TASKS = 200
_IDS_AT_ONCE = 1000
_PLACE = re.compile(r"[0-9a-f]{14,128}")

Position = tuple[str, str]
"""A task's id and its place, which is a text that sorts tasks by the time of their creation."""


class TaskSearch:
    def __init__(self, db: Database, viewer: Viewer, filter: TaskFilter | None = None) -> None:
        self.filter = filter = (filter or TaskFilter()).checked()
        self._db, self._viewer = db, viewer
        self._words = words_of(filter.text or "")
        self._sample: list[str] | None = None
        """The words of the latest tasks, which `_are_common` reads when it is first called."""
        self._states = filter.states
        if filter.failure_code is not None:
            self._states = [TaskState.FAILED] if filter.states is None or TaskState.FAILED in filter.states else []

        self._owner = filter.owner
        self._narrow = _narrow_conditions(filter)
        own = visibility.owned_by(viewer, Task)
        self._matches_nothing = not own or self._states == [] or (filter.text is not None and not self._words)
        if viewer.task_id:
            self._narrow += own
        elif own and own != [Q()]:
            self._matches_nothing |= filter.owner not in (None, viewer.subject)
            self._owner = viewer.subject

        after, before = filter.created_after, filter.created_before
        self._above = "" if after is None else ids.place(max(from_datetime(after), 0), "")
        self._below = AFTER_ANY_KEY if before is None else ids.place(max(from_datetime(before), 0), "")

    async def page(self, size: int, after: str | None = None, *, oldest_first: bool = False) -> list[Position]:
        """The first `size` matching tasks that come after the place `after`."""
        if after is not None and not _PLACE.fullmatch(after):
            raise invalid("after", "The cursor is malformed, or comes from another kind of list.")
        if self._matches_nothing:
            return []
        if oldest_first:
            places = _PlaceRange(max(self._above, after or ""), self._below, "place")
        else:
            places = _PlaceRange(self._above, min(self._below, after or AFTER_ANY_KEY), "-place")
        label, words = await self._leading_index()
        if label is not None:
            return await self._page_by_label(label, places, size)
        return await self._page_by_words(words, places, size) if words else await self._positions(places, size)

    async def count(self) -> int:
        if self._matches_nothing:
            return 0
        label, words = await self._leading_index()
        places = _PlaceRange(self._above, self._below, "place")
        return await self._db.query(lambda: self._tasks(places, label=label, words=words).count())

    async def among(self, task_ids: Collection[str]) -> set[str]:
        """Those of the ids whose tasks match."""
        wanted, places = [] if self._matches_nothing else list(task_ids), _PlaceRange(self._above, self._below, "place")

        def matching(some: list[str]) -> Any:
            return self._tasks(places, among=some).values_list("id", flat=True)

        found: set[str] = set()
        for start in range(0, len(wanted), _IDS_AT_ONCE):
            found.update(await self._db.query(partial(matching, wanted[start : start + _IDS_AT_ONCE])))
        return found

    async def _leading_index(self) -> tuple[str | None, Sequence[str]]:
        """The label or the words whose index should lead. If it returns neither, the query uses another index."""
        labels = self.filter.labels or ()
        if self._narrow or self.filter.wait_kinds is not None or not (labels or self._words):
            return None, ()
        if self._states_are_rare and not await self._has_many(Task, state__in=self._states):
            return None, ()
        if len(labels) == 1 and not self._words:
            return labels[0], ()
        for label in labels:
            if not await self._has_many(Label, label=label):
                return label, ()
        # A common word has many entries in the index, which are slow to read and rule out few tasks.
        rare = [word for word in self._words if not await self._are_common([word])]
        return (labels[0], ()) if labels and not rare else (None, rare or self._words)

    async def _has_many(self, model: type[Task | Label], **where: Any) -> bool:
        return bool(
            await self._db.query(lambda: model.filter(**where).offset(_MANY_TASKS).limit(1).values_list("place"))
        )

    async def _are_common(self, words: Sequence[str]) -> bool:
        """Whether each word is in more than a twentieth of the latest tasks."""
        if self._sample is None:
            latest = f"SELECT substr(search, 1, 2000) FROM consigne_origin ORDER BY id DESC LIMIT {_SAMPLED_TASKS}"
            self._sample = [text for (text,) in await self._db.fetch(latest, ())]
        return all(20 * sum(f" {word}" in text for text in self._sample) > _SAMPLED_TASKS for word in words)

    async def _page_by_label(self, label: str, places: "_PlaceRange", size: int) -> list[Position]:
        """Reads the label's index in growing parts, so a label that most tasks have is as quick as a rare one."""
        found: list[Position] = []
        length = 2 * size
        while True:
            part = await places.first_part(self._db, Label, length, label=label)
            found += await self._positions(part, size - len(found), label=label)
            if len(found) == size or part is places:
                return found
            places, length = places.after(part), 4 * length

    async def _page_by_words(self, words: Sequence[str], places: "_PlaceRange", size: int) -> list[Position]:
        """Reading and sorting every task that has a common word would be slow, so this tries cheaper ways first."""
        if await self._are_common(words) and (found := await self._page_nearby(places, size)) is not None:
            return found
        # Words that are rare in the latest tasks can be common in older ones, so read only their first matches.
        first = word_index.FirstMatches(2 * size, places.above, places.below, newest_first=places.order == "-place")
        if self._db.shared:
            ((matches, start),) = await self._db.fetch(word_index.first_place(words, first), ())
            if matches <= _MANY_TASKS:
                return await self._positions(places, size, words=words)
            if (found := await self._page_nearby(places.starting_at(start), size)) is not None:
                return found
        # The second try reads more matches, because the other conditions may reject most of them.
        for tried in (first, first._replace(size=first.size + 2 * _MANY_TASKS)):
            if len(found := await self._positions(places, size, words=words, first=tried)) == size:
                return found
        return await self._positions(places, size, words=words)

    async def _page_nearby(self, places: "_PlaceRange", size: int) -> list[Position] | None:
        """Looks for the words in the range's first tasks, without the word index. None if the page is not complete."""
        near = await places.first_part(self._db, Task, max(_MANY_TASKS // 2, 2 * size))
        found = await self._positions(near, size)
        return found if len(found) == size or near is places else None

    async def _positions(self, places: "_PlaceRange", size: int, **leader: Any) -> list[Position]:
        def positions() -> Any:
            return self._tasks(places, **leader).order_by(places.order).limit(size).values_list("id", "place")

        return list(await self._db.query(positions))

    @property
    def _states_are_rare(self) -> bool:
        """Most stored tasks are COMPLETED, so any other state narrows more than an owner or an agent does."""
        return self._states is not None and TaskState.COMPLETED not in self._states

    def _tasks(
        self,
        places: "_PlaceRange",
        *,
        label: str | None = None,
        words: Sequence[str] = (),
        first: word_index.FirstMatches | None = None,
        among: list[str] | None = None,
    ) -> QuerySet[Task]:
        """The query for the matching tasks. Pass `label`, `words` or the ids in `among` to make their index lead."""
        filter, leading = self.filter, list(self._narrow)
        if among is not None:
            leading.append(Q(id__in=among))
        if filter.wait_kinds is not None:
            waiting = open_waits(filter.wait_kinds, Q() if among is None else Q(open_in__in=among))
            leading.append(Q(id__in=Subquery(waiting.values("task_id"))))
        if words:
            leading.append(Q(id__in=RawSQL(word_index.tasks_with(words, first, postgres=self._db.shared))))
        if label is not None:
            leading.append(Q(place__in=Subquery(Label.filter(places.condition(), label=label).values("place"))))

        found, has_leader = Task.filter(*leading), bool(leading)
        if label is None:
            found = found.filter(places.condition(leads=not has_leader))
        if self._states is not None:
            found = found.filter(
                _one_of("state", self._states, TaskState, leads=self._states_are_rare and not has_leader)
            )
            has_leader |= self._states_are_rare
        for column, value in (("owner", self._owner), ("agent", filter.agent)):
            if value is not None:
                found, has_leader = found.filter(_equal(column, value, leads=not has_leader)), True
        if filter.roots_only:
            found = found.filter(parent_id__isnull=True)
        if filter.version is not None:
            found = found.filter(version=filter.version)
        if filter.failure_code is not None:
            found = found.filter(failure__startswith=f'{{"code":{to_json(filter.failure_code).decode()},')
        for other in filter.labels or ():
            if other != label:
                own_label = Label.filter(label=other, place=RawSQL("consigne_task.place"))
                found = found.filter(place__in=Subquery(own_label.values("place")))
        if unchecked := [Q(search__contains=f" {word}") for word in self._words if word not in words]:
            own_origin = Origin.filter(*unchecked, id=RawSQL("'origin_' || substr(consigne_task.id, 6)"))
            found = found.filter(id__in=Subquery(own_origin.values("task_id")))
        return found


class _PlaceRange:
    """The places strictly between `above` and `below`. `order` is "place" for oldest first, or "-place"."""

    def __init__(self, above: str, below: str, order: str) -> None:
        self.above, self.below, self.order = above, below, order

    def condition(self, *, leads: bool = True) -> Q:
        bounds = [Q(place__gt=self.above) if leads else ~Q(place__lte=self.above)] if self.above else []
        if self.below != AFTER_ANY_KEY:
            bounds.append(Q(place__lt=self.below) if leads else ~Q(place__gte=self.below))
        return Q(*bounds)

    async def first_part(self, db: Database, model: type[Task | Label], rows: int, **where: Any) -> "_PlaceRange":
        """The part of the range that holds its first `rows` rows. Returns `self` if the range has no more than that."""

        def next_place() -> Any:
            in_order = model.filter(self.condition(), **where).order_by(self.order)
            return in_order.offset(rows).limit(1).values_list("place", flat=True)

        if not (found := await db.query(next_place)):
            return self
        # Places are all of one length, so a place with "0" appended sorts after that place and before the next.
        if self.order == "place":
            return _PlaceRange(self.above, found[0] + "0", self.order)
        return _PlaceRange(found[0] + "0", self.below, self.order)

    def starting_at(self, place: str) -> "_PlaceRange":
        """The rest of the range, from that place on and including it."""
        if self.order == "place":
            return _PlaceRange(max(self.above, place[:-1]), self.below, self.order)
        return _PlaceRange(self.above, place + "0", self.order)

    def after(self, start: "_PlaceRange") -> "_PlaceRange":
        """What is left of the range after its first part."""
        if self.order == "place":
            return _PlaceRange(start.below, self.below, self.order)
        return _PlaceRange(self.above, start.above, self.order)


def open_waits(kinds: Sequence[WaitKind] | None, whose: Q) -> QuerySet[Wait]:
    """The open waits that meet `whose`, which is one of the conditions of `visibility.inbox`."""
    # Only an open wait has a place, so `place > ""` selects the open waits and makes SQLite use the index of places.
    # For a viewer confined to a task, whose condition is the only one with `children`, the index of ids is faster.
    found = Wait.filter(whose, Q(closed_at__isnull=True) if whose.children else Q(place__gt=""))
    return found if kinds is None else found.filter(_one_of("kind", kinds, WaitKind, leads=whose == Q()))


def _narrow_conditions(filter: TaskFilter) -> list[Q]:
    """The filter's conditions that match few tasks, however many are stored."""
    narrow = []
    if filter.root_id is not None:
        narrow.append(visibility.in_tree(Task, filter.root_id) & Q(root_id=filter.root_id))
    if filter.conversation_id is not None:
        narrow.append(Q(conversation_id=filter.conversation_id))
    if filter.goal_id is not None:
        narrow.append(Q(goal_id=filter.goal_id))
    return narrow


def _equal(column: str, value: str, *, leads: bool) -> Q:
    """`column = value`. Unless it leads, it is written as `NOT column <> value`, for which SQLite uses no index."""
    condition: dict[str, Any] = {column if leads else f"{column}__not": value}
    return Q(**condition) if leads else ~Q(**condition)


def _one_of(column: str, values: Sequence[StrEnum], enum: type[StrEnum], *, leads: bool) -> Q:
    """`column IN values`. Unless it leads, it is written as NOT IN the enum's other members, which uses no index."""
    listed = [member.value for member in enum if (member in values) == leads]
    condition: dict[str, Any] = {f"{column}__in" if leads else f"{column}__not_in": listed}
    return Q(**condition)
