"""A run's view of its task's journal: what earlier runs recorded, and how far this one has come."""

import asyncio
from collections import defaultdict
from itertools import islice
from typing import TypeVar

from consigne.engine.settings import MIB
from consigne.models import Entry, Event, Phase, Step, Wait, ids
from consigne.models.db.database import Reader
from consigne.models.db.trimming import Trim, unread
from consigne.models.slots import Slot
from consigne.models.values import CallState, Effect, EntryKind, WaitKind, WaitState

S = TypeVar("S", bound=Step)

_PAGE = 1000
_LARGE_BYTES = 4096
"""A larger value stays in the database until the replay comes to it."""
_READ_AHEAD_BYTES = 2 * MIB


class Journal:
    def __init__(self, task_id: str) -> None:
        self.task_id = task_id
        self.entries: dict[Slot, Entry] = {}
        self.waits: dict[Slot, Wait] = {}
        self.phases: dict[Slot, Phase] = {}
        self.unreached: dict[Slot, Entry] = {}
        """Recorded effects and delegations that this run has not come to."""
        self.unreached_waits: dict[Slot, Wait] = {}
        self.unreached_questions: dict[Slot, Wait] = {}
        """Open and answered questions that this run has not come to, and whose answers are not yet noted as unused."""
        self.unused_answers: set[Slot] = set()
        self._calls_held: set[Slot | None] = set()
        """The slots of the calls that have waited, as for an approval, and so may have no entry yet."""
        self._question_fingerprints: defaultdict[str, dict[str, None]] = defaultdict(dict)
        """The fingerprints of the recorded questions that have no key, by their words."""
        self.keyed: dict[str, Entry] = {}
        """The calls with a key that have succeeded, by fingerprint."""
        self.keyed_in_doubt: defaultdict[str, list[str]] = defaultdict(list)
        """The ids of the calls with a key whose result the agent did not get, by fingerprint."""
        self.informed_of: set[str] = set()
        """The ids of other tasks' calls whose result this agent has been given, or of which it has its own copy."""
        self.first_redone_id: str | None = None
        """The earliest entry whose outcome has changed since the agent saw it, by `taskRetry` or by a verdict."""
        self.unseen_turns = 0
        """How many results the agent got in an earlier run and has not yet been given in this one."""
        self.replaying = False
        """An earlier run has already been through the code that is running."""
        self.last_seen_id: str | None = None
        """The step whose result the agent got last."""
        self.last_timer_id: str | None = None
        """The step of the timer that fired last."""
        self.changed_calls: list[Entry] = []
        """The calls that a person approved with other arguments, in the order in which the agent got their results."""
        self.hidden_after: set[str] = set()
        """The class names of the tools' exceptions that the agent got. A redacted failure message is cut after one."""
        self.calls = 0
        self.delegated = False
        self._large_results: dict[str, Entry] = {}
        self._marks: dict[str, int] = {}
        self._occurrences: dict[str, int] = {}
        self._position = self._turn = 0

    async def load(self, db: Reader) -> None:
        """Reads the task's entries, waits and phases. After a database error, it is safe to call again."""
        entries: list[Entry] = []
        end, trim = (
            ids.numbered(Entry.KIND, self.task_id, Entry.FIRST_SEND),
            Trim(_LARGE_BYTES, ("arguments", "result")),
        )
        while True:
            after = entries[-1].id if entries else ""
            page = await db.select(
                Entry, task_id=self.task_id, id__gt=after, id__lt=end, order="id", limit=_PAGE, trim=trim
            )
            entries += page
            if len(page) < _PAGE:
                break
            await asyncio.sleep(0)
        waits = await db.select(Wait, task_id=self.task_id, trim=Trim(_LARGE_BYTES, ("answer",)))
        phases = await db.select(Phase, task_id=self.task_id)
        self._marks = await db.count_each(Event, "mark", series__in=[self.task_id, ids.twin("usage", self.task_id)])
        await db.read_rest([entry for entry in entries if entry.proposed_arguments], "arguments")
        for entry in entries:
            self._take_in(entry)
        # A call that a timeout cut off has no turn, so only the restarted timer shows that its outcome may change.
        if restarted := [wait.since for wait in waits if wait.superseded and wait.kind is WaitKind.DEADLINE]:
            since = min(restarted)
            redone = (entry.id for entry in entries if entry.started_at >= since or entry.id == self.first_redone_id)
            self.first_redone_id = next(redone, None)
        self._position = int(entries[-1].id[-6:], 16) if entries else 0
        # A wait may have closed during these reads. The run is told of that only once, so its copy wins.
        self.waits = {wait.slot: wait for wait in waits} | self.waits
        self.unreached_waits = {slot: wait for slot, wait in self.waits.items() if _is_withdrawable(wait)}
        self._calls_held = {slot.call_held for slot in (*self.waits, *self.entries)}
        for wait in sorted(self.waits.values(), key=lambda wait: wait.since):
            self._take_in_question(wait)
        self.phases = {phase.slot: phase for phase in phases}
        steps: list[Step] = [*entries, *self.waits.values(), *phases]
        turns = [step.turn for step in steps if step.turn is not None]
        self._turn, self.unseen_turns, self.replaying = max(turns, default=0), len(turns), bool(steps)

    def _take_in_question(self, wait: Wait) -> None:
        if wait.question is None:
            return
        if not wait.slot.is_keyed:
            self._question_fingerprints[wait.question.text][wait.slot.fingerprint] = None
        if wait.unused_since is not None:
            self.unused_answers.add(wait.slot)
        elif wait.state in (WaitState.OPEN, WaitState.RESOLVED):
            self.unreached_questions[wait.slot] = wait

    def _take_in(self, entry: Entry) -> None:
        self.entries[entry.slot] = entry
        self.calls += entry.kind is EntryKind.CALL
        self.delegated |= entry.kind is EntryKind.DELEGATION
        if entry.slot.is_keyed and entry.state is CallState.SUCCEEDED and not entry.superseded:
            self.keyed[entry.slot.fingerprint] = entry
        if entry.escaped or (entry.superseded and entry.turn is not None):
            self.first_redone_id = self.first_redone_id or entry.id
        if entry.copied_from_id and entry.unseen:
            self.informed_of.add(entry.copied_from_id)
        if "result" in unread(entry):
            self._large_results[entry.id] = entry
        counts = entry.effect is not Effect.READ or entry.kind is EntryKind.DELEGATION
        if counts and entry.state is not CallState.REJECTED and not entry.set_aside:
            self.unreached[entry.slot] = entry

    async def read_in_full(self, db: Reader, step: Step) -> None:
        """Reads the step's large values, and in the same statement some of the results that come next."""
        ahead, room = [], _READ_AHEAD_BYTES
        if self._large_results.pop(step.id, None):
            for entry in islice(self._large_results.values(), _PAGE):
                if (room := room - unread(entry).get("result", 0)) < 0:
                    break
                ahead.append(entry)
            for entry in ahead:
                del self._large_results[entry.id]
        for column in unread(step):
            if column != "arguments" or step.turn is None:  # Only a call that may run again needs its arguments.
                await db.read_rest([step, *ahead] if column == "result" else [step], column)

    def lacks_values_of(self, step: Step) -> bool:
        lacking = unread(step)
        return bool(lacking) and (step.turn is None or lacking.keys() != {"arguments"})

    def next_slot(self, fingerprint: str) -> Slot:
        occurrence = self._occurrences[fingerprint] = self._occurrences.get(fingerprint, 0) + 1
        return Slot.numbered(fingerprint, occurrence)

    def upcoming_slot(self, fingerprint: str) -> Slot:
        """What `next_slot` would give, without taking it."""
        return Slot.numbered(fingerprint, self._occurrences.get(fingerprint, 0) + 1)

    def has_unreached(self, fingerprint: str) -> bool:
        """Whether the next step with that fingerprint would be one that is recorded."""
        return self.upcoming_slot(fingerprint) in self.entries

    def has_begun(self, fingerprint: str) -> bool:
        """Like `has_unreached`, but a wait counts too, and so does a call that has only waited, as for an approval."""
        slot = self.upcoming_slot(fingerprint)
        return slot in self.entries or slot in self.waits or slot in self._calls_held

    def has_any(self, fingerprint: str) -> bool:
        """Whether a step with that fingerprint has begun, reached or not."""
        return fingerprint in self._occurrences or self.has_begun(fingerprint)

    def unreached_question_worded(self, *texts: str) -> str | None:
        """The fingerprint of the first question that was asked in any of these words with no key, and is unreached."""
        known = (each for text in texts for each in self._question_fingerprints.get(text, ()))
        return next(filter(self.has_begun, known), None)

    def next_turn(self) -> int:
        self._turn += 1
        return self._turn

    def new_entry(self, slot: Slot, kind: EntryKind, name: str, now: int, **columns: object) -> Entry:
        self._position += 1
        id = ids.numbered(Entry.KIND, self.task_id, self._position)
        return Entry(id=id, task_id=self.task_id, slot=slot, kind=kind, name=name, started_at=now, **columns)

    def reach(self, steps: dict[Slot, S], slot: Slot) -> tuple[Slot, S | None]:
        """Marks a slot as reached, and returns it with its recorded step, if any.

        If a retry superseded that step, this returns the slot and the step that take its place.
        """
        while (step := steps.get(slot)) is not None:
            self.unreached.pop(slot, None)
            self.unreached_waits.pop(slot, None)
            self.unreached_questions.pop(slot, None)
            if not step.superseded:
                break
            slot = slot.redo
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
