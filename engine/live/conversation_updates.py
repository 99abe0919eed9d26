"""Follows a conversation for a subscriber.

The conversation's row tells which turns were added, ended or deleted. The events of each unfinished turn's tree give
its streamed text. A reader gets a whole turn when it first meets it, and then the text that follows. So the
only position that a reader has to keep is the conversation's version.
"""

import asyncio
from collections import defaultdict
from collections.abc import AsyncGenerator
from dataclasses import dataclass, field
from functools import partial

from consigne.engine.live.outages import despite_outages
from consigne.engine.live.tree_events import WatchedTree, WatchedTrees
from consigne.engine.storage.changes import Commit
from consigne.engine.storage.store import Store, conversation_notice
from consigne.models import Conversation, Event, Task, Tree
from consigne.models.conversations import UNFINISHED
from consigne.models.db.trimming import Trim
from consigne.models.values import EventKind

_MOST_MISSED_TURNS = 50
"""A reader that is further behind starts again from the latest turns."""
_KEEPS_TURN_AS_IT_IS = {EventKind.OUTPUT, EventKind.PROGRESS, EventKind.CALL_RECORDED}
_WITHOUT_LARGE_VALUES = Trim(2048)


@dataclass(slots=True)
class Reset:
    """The reader drops all that it has, and reads the conversation's latest turns again."""

    version: int
    conversation: Conversation | None


@dataclass(slots=True)
class TurnChanged:
    """The reader reads the turn again, whole."""

    version: int
    task_id: str
    events_seen: int = 0
    """The turn's text goes on after this event of its tree. A reader that has read further increases this."""


@dataclass(slots=True)
class TurnContinued:
    """Streamed text and progress messages that follow what the reader has of the turn."""

    version: int
    task_id: str
    chunks: list[Event]
    progress: list[Event]


Update = Reset | TurnChanged | TurnContinued


@dataclass(slots=True)
class _Followed:
    """An unfinished turn."""

    watched: WatchedTree
    relay: asyncio.Task[None]
    events_seen: int | None = None
    """None until the reader has been sent the whole turn."""


@dataclass(slots=True, eq=False)
class _Reader:
    conversation_id: str
    version: int | None
    """The conversation's version that the reader has. None before its first update."""
    row_may_have_changed: bool = True
    checked_version: int | None = None
    """The conversation's version when its turns were last listed."""
    followed: dict[str, _Followed] = field(default_factory=dict)
    news: asyncio.Event = field(default_factory=asyncio.Event)

    def recheck(self) -> None:
        self.row_may_have_changed = True
        self.news.set()


class ConversationUpdates:
    """Sends the changes of conversations to their subscribers. It reads nothing while it has none."""

    def __init__(self, store: Store, trees: WatchedTrees) -> None:
        self._db = store.db
        self._trees = trees
        self._readers: defaultdict[str, set[_Reader]] = defaultdict(set)
        """By the notice that other processes send when the conversation changes."""
        store.on_commit(self._committed, Conversation)
        store.notice_listeners.append(self._noticed)

    async def follow(self, owner: str, name: str, after: int | None) -> AsyncGenerator[Update]:
        """What changed after that version, and then what changes. It never ends. The caller checks access."""
        reader = _Reader(Conversation.id_of(owner, name), after)
        notice = conversation_notice(reader.conversation_id)
        self._readers[notice].add(reader)
        try:
            while True:
                reader.news.clear()
                if reader.row_may_have_changed:
                    reader.row_may_have_changed = False
                    for update in await despite_outages(partial(self._changes_of_turns, reader)):
                        yield update
                for task_id, turn in list(reader.followed.items()):
                    if next_update := await despite_outages(partial(self._next_update_of_turn, reader, task_id, turn)):
                        yield next_update
                        if isinstance(next_update, TurnChanged):
                            turn.events_seen = next_update.events_seen
                await asyncio.sleep(0)  # A long catch-up that never has to wait must let others run.
                await reader.news.wait()
        finally:
            self._unfollow_all(reader)
            self._readers[notice].discard(reader)
            if not self._readers[notice]:
                del self._readers[notice]

    async def _changes_of_turns(self, reader: _Reader) -> list[Update]:
        """Returns the updates for finished turns and deletions, and starts to follow the unfinished turns."""
        conversation = await self._db.get(Conversation, reader.conversation_id)
        current = conversation.version if conversation else 0
        if current == reader.checked_version:
            return []
        if conversation is None:
            self._unfollow_all(reader)
            had_turns = reader.version != 0
            reader.version = reader.checked_version = 0
            return [Reset(0, None)] if had_turns else []

        since, updates = reader.version, list[Update]()
        missed = None
        if since is not None and _can_go_on_from(conversation, since):
            missed = await self._changed_turns(conversation, since)
        if missed is None or sum(turn.turn_version != UNFINISHED for turn in missed) > _MOST_MISSED_TURNS:
            self._unfollow_all(reader)
            updates.append(Reset(current, conversation))
            missed = await self._changed_turns(conversation, current)
        for turn in missed:
            if turn.turn_version != UNFINISHED:
                self._unfollow(reader, turn.id)
                # The turn was read after the conversation's row, and may have a later version. Giving the reader
                # that version could make it skip a deletion that came in between.
                updates.append(TurnChanged(min(turn.turn_version or 0, current), turn.id))
            elif turn.id not in reader.followed:
                watched = await despite_outages(partial(self._trees.join, turn.id, events=True))
                reader.followed[turn.id] = _Followed(watched, asyncio.create_task(_relay(watched, reader)))
        reader.version = reader.checked_version = current
        return updates

    async def _changed_turns(self, conversation: Conversation, since: int) -> list[Task]:
        """The turns that ended after that version, in the order that they did, then the unfinished, oldest first."""
        turns = await self._db.select(
            Task,
            conversation_id=conversation.name,
            owner=conversation.owner,
            turn_version__gt=since,
            trim=_WITHOUT_LARGE_VALUES,
        )
        return sorted(turns, key=lambda turn: (turn.turn_version, turn.place))

    async def _next_update_of_turn(self, reader: _Reader, task_id: str, turn: _Followed) -> Update | None:
        watched, seen, version = turn.watched, turn.events_seen, reader.version or 0
        if watched.gone or watched.tree is None:  # Deleted, or the database was restored.
            self._unfollow(reader, task_id)
            reader.version = reader.checked_version = None
            reader.recheck()
            return None
        if seen is None:
            return TurnChanged(version, task_id, watched.tree.events)
        if seen >= watched.tree.events:
            return None
        last = await watched.page_end(self._db, seen)
        events = await watched.read(self._db, seen, last)
        reader.news.set()  # There may be another page.
        if any(_changes_turn(event, watched.tree) for event in events):
            return TurnChanged(version, task_id, watched.tree.events)
        turn.events_seen = last
        chunks = [event for event in events if event.kind is EventKind.OUTPUT and event.task_id == task_id]
        progress = [event for event in events if event.kind is EventKind.PROGRESS]
        return TurnContinued(version, task_id, chunks, progress) if chunks or progress else None

    def _unfollow(self, reader: _Reader, task_id: str) -> None:
        if turn := reader.followed.pop(task_id, None):
            turn.relay.cancel()
            self._trees.leave(turn.watched, task_id, events=True)

    def _unfollow_all(self, reader: _Reader) -> None:
        for task_id in list(reader.followed):
            self._unfollow(reader, task_id)

    def _committed(self, commit: Commit) -> None:
        if self._readers:
            self._noticed([conversation_notice(row.id) for row in commit.of(Conversation)])

    def _noticed(self, notices: list[str] | None) -> None:
        for notice in self._readers if notices is None else notices:
            for reader in self._readers.get(notice, ()):
                reader.recheck()


def _changes_turn(event: Event, tree: Tree) -> bool:
    """Whether the reader needs the whole turn again. A usage report changes the turn only if a BUDGET wait is open."""
    if event.kind is EventKind.USAGE_RECORDED:
        return tree.least_needed is not None
    return event.kind not in _KEEPS_TURN_AS_IT_IS


def _can_go_on_from(conversation: Conversation, version: int) -> bool:
    """Whether a reader at this version can catch up without a `Reset`. Version 0 means that it has no turn yet.

    It cannot if a turn has been deleted since, or if a restore has taken the conversation back to before that version.
    """
    return version == 0 or max(conversation.created_at, conversation.deleted_version) <= version <= conversation.version


async def _relay(watched: WatchedTree, reader: _Reader) -> None:
    """Wakes the reader at each change in a turn's tree."""
    while True:
        reader.news.set()
        await watched.changed()
