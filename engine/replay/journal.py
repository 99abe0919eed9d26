"""A run's view of its task's journal: what earlier runs recorded, and how far this one has come."""

import asyncio
from collections import Counter
from typing import TypeVar

from consigne.engine.rules.calls import KEYED
from consigne.engine.rules.deliveries import FIRST_SEND
from consigne.models import Entry, Event, Phase, Step, Wait, ids
from consigne.models.db.database import Reader
from consigne.models.journal import REDO
from consigne.models.values import CallState, Effect, EntryKind, WaitKind, WaitState

S = TypeVar("S", bound=Step)

_PAGE = 1000


class Journal:
    def __init__(self, task_id: str) -> None:
        self.task_id = task_id
        self.entries: dict[str, Entry] = {}
        self.waits: dict[str, Wait] = {}
        self.phases: dict[str, Phase] = {}
        self.keyed: dict[str, str | None] = {}
        """The results of the calls with a key that have succeeded, by fingerprint."""
        self.unreached: dict[str, Entry] = {}
        """Recorded effects and delegations that this run has not come to."""
        self.unreached_waits: dict[str, Wait] = {}
        self.abandoned: set[str] = set()
        """The slots of the calls whose branches were cancelled in this run."""
        self.unseen_turns = 0
        """Recorded results that the agent saw in an earlier run and has not been handed in this one."""
        self.calls = 0
        self.delegated = False
        self._marks: dict[str, int] = {}
        self._occurrences: Counter[str] = Counter()
        self._position = self._turn = 0

    async def load(self, db: Reader) -> None:
        after, end = "", ids.numbered(Entry.KIND, self.task_id, FIRST_SEND)
        while page := await db.select(Entry, task_id=self.task_id, id__gt=after, id__lt=end, order="id", limit=_PAGE):
            for entry in page:
                self._take_in(entry)
            after = page[-1].id
            self._position = int(after[-6:], 16)
            if len(page) < _PAGE:
                break
            await asyncio.sleep(0)
        stored = {wait.slot: wait for wait in await db.select(Wait, task_id=self.task_id)}
        self.waits = stored | self.waits  # News of a wait's closing can overtake that read, and comes only once.
        self.unreached_waits = {slot: wait for slot, wait in self.waits.items() if _is_withdrawable(wait)}
        self.phases = {phase.slot: phase for phase in await db.select(Phase, task_id=self.task_id)}
        self._marks = await db.count_each(Event, "mark", series__in=[self.task_id, ids.twin("usage", self.task_id)])
        steps: list[Step] = [*self.entries.values(), *self.waits.values(), *self.phases.values()]
        turns = [step.turn for step in steps if step.turn is not None]
        self._turn, self.unseen_turns = max(turns, default=0), len(turns)

    def _take_in(self, entry: Entry) -> None:
        self.entries[entry.slot] = entry
        self.calls += entry.kind is EntryKind.CALL
        self.delegated |= entry.kind is EntryKind.DELEGATION
        if entry.slot.startswith(KEYED) and entry.state is CallState.SUCCEEDED:
            self.keyed[entry.slot.partition("#")[0]] = entry.result
        counts = entry.effect is not Effect.READ or entry.kind is EntryKind.DELEGATION
        if counts and entry.state is not CallState.REJECTED and not entry.set_aside:
            self.unreached[entry.slot] = entry

    def next_slot(self, fingerprint: str) -> str:
        self._occurrences[fingerprint] += 1
        return f"{fingerprint}#{self._occurrences[fingerprint]}"

    def next_turn(self) -> int:
        self._turn += 1
        return self._turn

    def new_entry(self, slot: str, kind: EntryKind, name: str, now: int, **columns: object) -> Entry:
        self._position += 1
        self.calls += kind is EntryKind.CALL
        id = ids.numbered(Entry.KIND, self.task_id, self._position)
        return Entry(id=id, task_id=self.task_id, slot=slot, kind=kind, name=name, started_at=now, **columns)

    def reach(self, steps: dict[str, S], slot: str) -> tuple[str, S | None]:
        """The step recorded for a slot, past any that were superseded, and the slot that it has or will have."""
        while (step := steps.get(slot)) is not None:
            self.unreached.pop(slot, None)
            self.unreached_waits.pop(slot, None)
            if not step.superseded:
                break
            slot += REDO
        return slot, step

    def is_repeat(self, mark: str) -> bool:
        """Whether an earlier run already made this progress message or record of usage."""
        if left := self._marks.get(mark):
            self._marks[mark] = left - 1
        return bool(left)


def _is_withdrawable(wait: Wait) -> bool:
    if wait.state is WaitState.OPEN:
        return not (wait.detached or wait.holds or wait.kind is WaitKind.VERIFICATION)
    return wait.state is WaitState.RESOLVED and wait.kind is WaitKind.SIGNAL and not wait.superseded
