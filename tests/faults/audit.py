"""What must hold of a database in which nothing is running."""

from collections import Counter, defaultdict

from consigne.models import Attempt, Delivery, Entry, Event, Goal, Phase, Task, Tree, Wait, ids
from consigne.models.values import Amounts, CallState, EventKind, TaskState, WaitKind


class Snapshot:
    @classmethod
    async def of(cls, db):
        self = cls()
        self.rows, self._by_model = {}, {}
        for model in (Tree, Task, Attempt, Entry, Wait, Event, Phase, Goal, Delivery):
            self._by_model[model] = await db.select(model, order="id")
            self.rows |= {row.id: row for row in self._by_model[model]}
        return self

    def __getitem__(self, model):
        return self._by_model[model]

    def grouped(self, model, key):
        groups = defaultdict(list)
        for row in self[model]:
            groups[key(row)].append(row)
        return groups

    def audit(self):
        self._no_event_is_missing()
        self._no_task_is_an_orphan()
        self._every_stop_has_a_wait_that_says_why()
        self._reservations_add_up()

    def _no_event_is_missing(self):
        events = self.grouped(Event, lambda event: ids.tree_of(event.id))
        assert events.keys() == {tree.id for tree in self[Tree]}
        for tree in self[Tree]:
            assert [event.id for event in events[tree.id]] == [ids.event(tree.id, n + 1) for n in range(tree.events)]
        told = {event.task_id: event.state for event in self[Event] if event.kind is EventKind.STATE_CHANGED}
        assert told == {task.id: task.state for task in self[Task]}

    def _no_task_is_an_orphan(self):
        live = Counter(task.parent_id for task in self[Task] if not task.finished)
        for task in self[Task]:
            assert task.live_children == live[task.id]
            assert not (task.finished and live[task.id])
            assert task.parent_id is None or task.parent_id in self.rows
        for goal in self[Goal]:
            cycles = [task.id for task in self[Task] if task.goal_id == goal.id and not task.finished]
            assert cycles == ([goal.cycle_id] if goal.cycle_id else [])

    def _every_stop_has_a_wait_that_says_why(self):
        open_waits = self.grouped(Wait, lambda wait: wait.open_in)
        assert not [attempt.id for attempt in self[Attempt] if attempt.ended_at is None]
        for task in self[Task]:
            waits = [wait for wait in open_waits[task.id] if not wait.detached]
            assert task.open_waits == len(waits)
            assert task.finished or task.state is TaskState.PAUSED or (task.state is TaskState.WAITING and waits)
            assert not task.finished or all(wait.kind is WaitKind.VERIFICATION for wait in waits)
            for wait in waits:
                assert wait.reason and wait.resumes_when
                subject = self.rows.get(wait.subject_id)
                assert wait.kind is not WaitKind.COLLEAGUE or not subject.finished
                assert wait.kind is not WaitKind.VERIFICATION or subject.state is CallState.UNKNOWN
        for entry in self[Entry]:
            assert not (entry.state is CallState.STARTED and self.rows[entry.task_id].finished)

    def _reservations_add_up(self):
        held = defaultdict(Amounts)
        for phase in self[Phase]:
            tree = self.rows[ids.tree_of(phase.id)]
            account = tree.goal_id if tree.shares_budget else tree.id
            held[account] = Amounts(*map(sum, zip(held[account], phase.held, strict=True)))
            assert phase.held == Amounts() or not self.rows[phase.task_id].finished
        for account in (*self[Tree], *self[Goal]):
            assert account.reserved == held[account.id]
