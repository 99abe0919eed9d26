"""A state machine over every mutation, with crashes and clock jumps.

Rules draw numbers and pick rows by them, so a draw never depends on how a race went.
"""

import asyncio
import json
import sys
from collections import Counter
from contextlib import suppress

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from consigne import (
    ApprovalKind,
    Contract,
    Destination,
    Limits,
    NewAmendment,
    NewGoal,
    NewMessage,
    NewStep,
    NewTask,
    Refusal,
    TaskState,
    Unavailable,
    Verdict,
    WaitKind,
)
from consigne.models import Event, File, Goal, Origin, Task, Tree, Wait, ids
from consigne.models.values import EventKind
from consigne.testing import TestEngine
from tests.faults.audit import Snapshot
from tests.support.scripts import FORKS, STEPS, tokens_of
from tests.support.world import World

picks = st.integers(0, 30)
steps = st.recursive(
    st.sampled_from(STEPS),
    lambda inner: st.tuples(st.sampled_from(FORKS), st.lists(inner, min_size=1, max_size=3)).map(list),
    max_leaves=5,
)
scripts = st.lists(steps, min_size=2, max_size=6)
limits = st.builds(Limits, tokens=st.sampled_from([None, 6, 12, 100]))
contracts = st.builds(
    Contract,
    approvals=st.lists(st.sampled_from(list(ApprovalKind)[:4]), max_size=2, unique=True).map(tuple),
    deliver_to=st.just((Destination("post"),)),
)
new_tasks = st.builds(NewTask, st.just("scripted"), st.just("Go"), input=scripts, contract=contracts, limits=limits)
crashes = st.none() | st.tuples(st.integers(1, 6), st.sampled_from(["before", "after"]))


class Machine(RuleBasedStateMachine):
    def __init__(self, db_url, tally, failures):
        super().__init__()
        self.failures = failures
        self.world, self.tally = World(), tally
        self.promises = {}
        """For each acknowledged write, by row and aspect, what must stay true of that row."""
        self.outcomes, self.events, self.spent, self.keyed = {}, {}, {}, {}
        self.runner = asyncio.Runner()
        self.engine = self.runner.run(TestEngine(self.world.app, db_url).__aenter__())
        self.seen = None

    def teardown(self):
        try:
            if self.seen:
                self.everything_can_be_finished()
        finally:
            if isinstance(failure := sys.exception(), Exception):
                self.failures.append(failure)
            self.runner.run(self.engine.__aexit__(None, None, None))
            self.runner.close()

    def mutate(self, operation, *arguments, crash=None):
        """The operation's result, or None if it was refused or never acknowledged."""
        if crash:
            self.engine.crash_at(*crash)
        with suppress(Refusal, Unavailable):
            result = self.runner.run(getattr(self.engine, operation)(*arguments))
            self.tally[operation] += 1
            return result
        return None

    def pick(self, model, number, accept=lambda row: True):
        """Mostly a row that suits, and now and then any."""
        rows = [row for row in self.seen[model] if accept(row) or number == 30] or self.seen[model]
        return rows[number % len(rows)] if rows else model(id=ids.new(model.KIND))

    def unfinished(self, number):
        return self.pick(Task, number, lambda task: not task.finished)

    def promise(self, result, id, aspect, holds=lambda row: True):
        if result:
            self.promises[id, aspect] = holds

    def forget(self, id, aspect=None):
        """Before an operation that may undo earlier ones in the tree, even if it is not acknowledged."""
        for key in [key for key in self.promises if ids.tree_of(key[0]) == ids.tree_of(id)]:
            if aspect in (None, key[1]):
                del self.promises[key]

    @initialize(tasks=st.lists(new_tasks, min_size=2, max_size=3), crash=crashes)
    def begin(self, tasks, crash):
        for new in tasks:
            self.create(new, crash)

    @rule(new=new_tasks, crash=crashes)
    def create(self, new, crash):
        task = self.mutate("create_task", new, crash=crash)
        self.promise(task, task and task.id, "exists")

    @rule(key=st.sampled_from("ab"), crash=crashes)
    def create_with_key(self, key, crash):
        if task := self.mutate("create_task", NewTask("scripted", key, idempotency_key=key), crash=crash):
            assert self.keyed.setdefault(key, task.id) == task.id

    @rule(script=scripts, crash=crashes)
    def send_message(self, script, crash):
        message = NewMessage(conversation_id="chat", agent="scripted", text="Go", input=script)
        task = self.mutate("send_message", message, crash=crash)
        self.promise(task, task and task.id, "exists")

    @rule(number=picks, crash=crashes)
    def upgrade(self, number, crash):
        self.mutate("upgrade_task", self.unfinished(number).id, crash=crash)

    @rule(number=picks, crash=crashes)
    def amend(self, number, crash):
        task = self.unfinished(number)
        done = self.mutate("amend_task", task.id, NewAmendment(task.revision, "More"), crash=crash)
        self.promise(done, task.id, "amended", lambda now: now.revision > task.revision)

    @rule(number=picks, script=scripts, crash=crashes)
    def replace(self, number, script, crash):
        task = self.unfinished(number)
        new = self.mutate("replace_task", task.id, task.revision, NewTask("scripted", "Go", input=script), crash=crash)
        self.promise(new, task.id, "replaced", lambda now: now.replaced_by_id == new.id)

    @rule(number=picks, crash=crashes)
    def pause_or_resume(self, number, crash):
        task = self.unfinished(number)
        self.forget(task.id, "paused")
        if task.pauses:
            self.mutate("resume_task", task.id, crash=crash)
        else:
            done = self.mutate("pause_task", task.id, crash=crash)
            self.promise(done, task.id, "paused", lambda now: now.state is TaskState.PAUSED or now.stop or now.retries)

    @rule(number=picks, crash=crashes)
    def cancel(self, number, crash):
        task = self.unfinished(number)
        self.promise(self.mutate("cancel_task", task.id, crash=crash), task.id, "stopped", lambda now: now.stop)

    @rule(number=picks, crash=crashes)
    def retry(self, number, crash):
        task = self.pick(Task, number, lambda task: task.state is TaskState.FAILED and not task.parent_id)
        done = self.mutate("retry_task", task.id, crash=crash)
        self.promise(done, task.id, "retried", lambda now: now.retries > task.retries)

    @rule(number=picks, crash=crashes)
    def signal(self, number, crash):
        task = self.unfinished(number)
        done = self.mutate("signal_task", task.id, "go", crash=crash)
        self.promise(done, task.id, "signalled", lambda now: now.signals > task.signals)

    @rule(number=picks, crash=crashes)
    def edit_plan(self, number, crash):
        task = self.unfinished(number)
        done = self.mutate("edit_plan", task.id, task.plan_version, [NewStep(f"{task.plan_version}")], crash=crash)
        self.promise(done, task.id, "planned", lambda now: now.plan_version > task.plan_version)

    @rule(number=picks, crash=crashes)
    def delete(self, number, crash):
        task = self.pick(Task, number, lambda task: task.finished and not task.parent_id)
        self.forget(task.id)
        if self.mutate("delete_task", task.id, crash=crash):
            self.settle()
            assert not [id for id in self.seen.rows if ids.tree_of(id) == ids.tree_of(task.id)]

    @rule(number=picks, new=limits, crash=crashes)
    def set_budget(self, number, new, crash):
        self.mutate("set_budget", self.unfinished(number).root_id or "", new, crash=crash)

    @rule(number=picks, crash=crashes)
    def accept_follow_up(self, number, crash):
        id = ids.numbered("followup", self.pick(Task, number, lambda task: task.outcome).id, 0)
        if task := self.mutate("accept_follow_up", id, crash=crash):
            assert self.keyed.setdefault(id, task.id) == task.id

    @rule(number=picks, crash=crashes)
    def deliver(self, number, crash):
        if files := self.runner.run(self.engine.db.select(File, order="id")):
            delivery = self.mutate("deliver_file", files[number % len(files)].id, crash=crash)
            self.promise(delivery, delivery and delivery.id, "exists")

    @rule(script=scripts, every=st.sampled_from([None, 3000]), new=limits, shared=st.booleans(), crash=crashes)
    def create_goal(self, script, every, new, shared, crash):
        goal = NewGoal("scripted", "Go", script, every_seconds=every, max_cycles=2, limits=new, share_budget=shared)
        made = self.mutate("create_goal", goal, crash=crash)
        self.promise(made, made and made.id, "exists")

    @rule(number=picks, verbs=st.permutations(["run", "pause", "resume", "close", "update"]), crash=crashes)
    def steer_goal(self, number, verbs, crash):
        goal = self.pick(Goal, number)
        for verb in verbs[:3]:
            changes = [{"every_seconds": 500}] * (verb == "update")
            self.mutate(f"{verb}_goal", goal.id, *changes, crash=crash)

    @rule(numbers=st.lists(picks, min_size=1, max_size=4), agree=st.booleans(), crash=crashes)
    def reply(self, numbers, agree, crash):
        """Several at once, so they race with the runs that the first ones wake."""
        for number in numbers:
            self.reply_to(self.pick(Wait, number, lambda wait: wait.open_in), agree, crash)

    @rule(crash=crashes)
    def reply_to_all(self, crash):
        for wait in self.seen[Wait]:
            if wait.open_in:
                self.reply_to(wait, True, crash)
                crash = None

    def reply_to(self, wait, agree, crash=None):
        subject = self.seen.rows.get(wait.subject_id)
        if wait.kind is WaitKind.QUESTION:
            answer = "yes" if agree else "no"
            done = self.mutate("answer_question", wait.id, answer, crash=crash)
            self.promise(done, wait.id, "answered", lambda now: json.loads(now.answer) == answer)
        elif wait.kind is WaitKind.APPROVAL:
            done = self.mutate("decide_approval", wait.id, agree, crash=crash)
            self.promise(done, wait.id, "decided", lambda now: json.loads(now.answer) == agree)
        elif wait.kind is WaitKind.VERIFICATION:
            given = json.loads(subject.arguments)
            tag = given.get("tag") or f"{given['file']} {given['version']} in {subject.task_id}"
            happened = self.world.effects[tag] or tag in self.world.keys
            verdict = Verdict.HAPPENED if happened else Verdict.DID_NOT_HAPPEN
            done = self.mutate("verify_call", subject.id, verdict, tag, crash=crash)
            self.promise(done, subject.id, "verified", lambda now: now.verification.verdict is verdict)
        elif wait.kind is WaitKind.PREDECESSOR:
            done = self.mutate("confirm_stop", subject.id, "The process is dead.", crash=crash)
            self.promise(done, subject.id, "stopped", lambda now: now.stop_proof)
        elif wait.kind is WaitKind.SIGNAL:
            self.mutate("signal_task", wait.task_id, "go", crash=crash)
        elif wait.kind is WaitKind.BUDGET:
            self.mutate("set_budget", ids.root_of(wait.id), Limits(), crash=crash)

    @rule(script=scripts, verb=st.sampled_from(["replace", "cancel", "pause", "amend"]), commit=st.integers(1, 4))
    def interrupt_a_dead_worker(self, script, verb, commit):
        """Steers a task whose attempt still holds the lease of a process that is gone."""
        task = self.mutate("create_task", NewTask("scripted", "Go", input=["pay", *script]), crash=(commit, "after"))
        self.runner.run(self.die_and_return_within_the_lease())
        arguments = {"replace": (1, NewTask("scripted", "Go")), "amend": (NewAmendment(1, "More"),)}.get(verb, ())
        if task:
            self.mutate(f"{verb}_task", task.id, *arguments)
        self.runner.run(self.engine.crash())

    async def die_and_return_within_the_lease(self):
        while not (self.engine.crashed or self.engine.running.worker.idle):
            await asyncio.sleep(0.001)
        await self.engine.running.kill()
        await self.engine.__aenter__()

    @rule(seconds=st.sampled_from([-20, 1, 700, 8000]), crash=crashes)
    def jump(self, seconds, crash):
        self.engine.clock.offset += seconds * 1_000_000
        if crash:
            self.engine.crash_at(*crash)

    @rule(gracefully=st.booleans())
    def restart(self, gracefully):
        self.engine.crash_at(10**6)
        self.runner.run(self.engine.restart() if gracefully else self.engine.crash())

    def settle(self):
        async def settled():
            await self.engine.settle()
            self.tally["crash"] += self.engine.crashed
            self.engine.crash_at(10**6)
            await self.engine.settle()
            return await Snapshot.of(self.engine.db)

        self.seen = None
        self.seen = self.runner.run(settled())

    @invariant()
    def holds(self):
        self.settle()
        seen, self.seen = self.seen, None  # After a failure there is nothing to finish.
        seen.audit()
        assert not [tag for tag, count in self.world.effects.items() if count > 1], "an effect was repeated"
        assert all(len(keys) == 1 for keys in self.world.keys.values()), "an idempotent call changed its key"
        for (id, aspect), holds in self.promises.items():
            assert id in seen.rows and holds(seen.rows[id]), f"an acknowledged write was lost: {id} {aspect}"
        for event in seen[Event]:
            assert self.events.setdefault(event.id, vars(event)) == vars(event), "an event was rewritten"
        for task in seen[Task]:
            assert self.outcomes.get(task.id) in (None, task.outcome), "an outcome was replaced"
            self.outcomes[task.id] = task.outcome
            assert not task.outcome or task.outcome.summary == f"Revision {task.revision}", "an amendment was lost"
            assert not task.failure or not task.failure.message.startswith(("Assert", "Key", "Type", "Attribute"))
        self.usage_adds_up(seen)
        self.seen = seen

    def usage_adds_up(self, seen):
        by_task = Counter()
        for event in seen[Event]:
            if event.kind is EventKind.USAGE_RECORDED:
                by_task[event.task_id] += event.usage.tokens
        for origin in self.runner.run(self.engine.db.select(Origin)):
            due = tokens_of(json.loads(origin.input or "null") or [])
            assert (
                by_task[origin.task_id] == due if seen.rows[origin.task_id].outcome else by_task[origin.task_id] <= due
            )
        for tree in seen[Tree]:
            own = sum(tokens for id, tokens in by_task.items() if ids.tree_of(id) == tree.id)
            self.spent[tree.id] = tree.shares_budget and tree.goal_id, tree.heir_id, own
        for tree in seen[Tree]:
            assert tree.recorded.tokens == self.with_predecessors(tree.id)
        for goal in seen[Goal]:
            if goal.shares_budget:  # Deleted cycles count too.
                assert goal.recorded.tokens == sum(own for payer, _, own in self.spent.values() if payer == goal.id)

    def with_predecessors(self, tree_id):
        earlier = (self.with_predecessors(id) for id, (_, heir, _) in self.spent.items() if heir == tree_id)
        return self.spent[tree_id][2] + sum(earlier)

    def everything_can_be_finished(self):
        """Doing what each wait asks for is enough."""
        self.promises = {key: holds for key, holds in self.promises.items() if key[1] != "paused"}
        for goal in self.seen[Goal]:
            self.mutate("close_goal", goal.id)
        for _ in range(100):
            if all(task.finished for task in self.seen[Task]) and not any(wait.open_in for wait in self.seen[Wait]):
                return self.holds()
            for task in self.seen[Task]:
                if task.pauses:
                    self.mutate("resume_task", task.id)
            self.reply_to_all(None)
            self.settle()
            self.jump(700, None)
            self.settle()
        raise AssertionError([(wait.task_id, wait.reason) for wait in self.seen[Wait] if wait.open_in])
