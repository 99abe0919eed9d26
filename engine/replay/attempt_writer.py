"""All that an attempt writes. No other replay code knows of operations, lanes or rules.

The writes commit in order, and if one fails the later ones are void. There are two kinds. A plain method commits in
the background. An async one returns once its write is durable; if the attempt may not go on, it cancels its caller.
"""

import asyncio
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from functools import partial
from typing import Any, Concatenate, NoReturn, ParamSpec, TypeVar

from consigne.engine.claims import Lease
from consigne.engine.errors import Interrupted, LeaseLost
from consigne.engine.input.approvers import CallQuestion
from consigne.engine.input.call_limits import CallLimit
from consigne.engine.input.proposals import NewChild, Proposal
from consigne.engine.input.types import NewStep
from consigne.engine.input.validation import FileDraft
from consigne.engine.replay.child_numbers import ChildNumbers
from consigne.engine.replay.loop import RunLoop
from consigne.engine.rules import (
    attempts,
    budgets,
    calls,
    conversations,
    delegation,
    files,
    plans,
    progress,
    prompts,
    signals,
    throttles,
    unrecorded_calls,
    verification,
    waits,
)
from consigne.engine.rules.leases import interrupts, prove
from consigne.engine.settings import MIB
from consigne.engine.storage.batch import Lane, Operation
from consigne.engine.storage.store import Store
from consigne.engine.storage.transaction import Transaction
from consigne.models import Entry, Phase, Step, Task, Throttle, Tree, Wait, ids
from consigne.models.db.database import DatabaseError
from consigne.models.slots import Slot
from consigne.models.values import (
    Amounts,
    Approval,
    Ceilings,
    Failure,
    Finding,
    PlanStepState,
    Question,
    StoredOutcome,
    WaitKind,
    WaitState,
)

P = ParamSpec("P")
T = TypeVar("T")
LeasedRule = Callable[Concatenate[Transaction, Lease, P], T]

_BACKLOG_WRITES = 1500
_BACKLOG_BYTES = 32 * MIB


class AttemptWriter:
    def __init__(
        self, store: Store, lease: Lease, loop: RunLoop, attention: asyncio.Event, wind_down: Callable[[bool], None]
    ) -> None:
        """`wind_down` is called when a write is refused, with True if the task was only interrupted."""
        self.lease = lease
        self._store, self._loop = store, loop
        self._lane = Lane(attention.set)
        self._child_numbers = ChildNumbers()
        self._locks = ((Tree, ids.tree_of(lease.task_id)),)
        self._wind_down = weakref.WeakMethod(wind_down)  # No cycle, so a run's memory is freed as soon as it ends.

    @property
    def broken(self) -> BaseException | None:
        """Why the attempt can write no more."""
        return self._lane.broken

    @property
    def backlogged(self) -> bool:
        return self._lane.pending > _BACKLOG_WRITES or self._lane.weight > _BACKLOG_BYTES

    def break_off(self, error: BaseException) -> None:
        self._lane.break_(error)

    def is_interrupted_by(self, task: Task) -> bool:
        return interrupts(task, self.lease)

    def wind_down(self, error: Exception) -> NoReturn:
        """Cancels the calling branch, and lets the attempt wind down."""
        if not isinstance(error, Interrupted):
            self.break_off(error)
        if wind_down := self._wind_down():
            wind_down(isinstance(error, Interrupted))
        raise asyncio.CancelledError from None

    async def flush(self) -> None:
        await self._commit(0, prove)

    # The journal

    def record(self, entry: Entry, *, new: bool) -> None:
        self._post(_weight_of(entry), calls.record, entry.copy(), new)

    def see(self, step: Step, turn: int, raised: str | None) -> None:
        self._post(0, calls.see, type(step), step.id, turn, raised)

    def escape(self, call_ids: list[str]) -> None:
        self._post(0, calls.escape, call_ids)

    async def set_aside(self, entry_ids: list[str]) -> None:
        await self._commit(0, calls.set_aside, entry_ids)

    # Effects

    async def begin_effect(self, proposal: Proposal) -> Entry:
        return await self._commit(_weight_of(proposal.entry), calls.begin, proposal)

    async def record_as_unknown(self, entry: Entry) -> Entry:
        return await self._commit(_weight_of(entry), unrecorded_calls.record_as_unknown, entry)

    async def try_effect_again(self, call_id: str) -> Entry:
        return await self._commit(0, calls.try_again, call_id)

    async def end_effect(self, report: Entry) -> Entry:
        ended: Entry | None = await self._await(self._ending(report))
        if ended is None or self.broken:
            self.wind_down(LeaseLost("the attempt has ended"))
        return ended

    def end_effect_ahead(self, report: Entry) -> None:
        self._go_ahead(self._ending(report.copy()))

    def end_effect_late(self, report: Entry) -> None:
        """For a thread that outlived its timeout, and perhaps the attempt."""
        self._store.committer.submit(self._ending(report))

    def abandon_effect(self, call_id: str) -> None:
        self._post(0, calls.abandon, call_id)

    async def latest(self, call_id: str) -> Entry | None:
        return await self._commit(0, verification.latest, call_id)

    async def record_finding(self, call_id: str, finding: Finding) -> None:
        await self._commit(0, _record_finding, call_id, finding)

    async def reopen_verification(self, call_id: str, refused: str | None) -> None:
        await self._commit(0, verification.reopen, call_id, refused)

    # Waits. Each method that opens one returns it.

    async def hold(self, call_id: str, finding: str | None, held_call: Approval | None, slot: Slot) -> Wait | None:
        return await self._commit(0, verification.hold, call_id, finding, held_call, slot)

    async def ask(
        self,
        slot: Slot,
        question: Question,
        schema: str | None,
        addressee: str | None,
        timeout: int | None,
        complaint: str | None,
    ) -> Wait:
        return await self._commit(0, waits.ask, slot, question, schema, addressee, timeout, complaint)

    async def sleep(
        self, slot: Slot, duration: int | None, until: int = 0, retry: str | None = None, since: int | None = None
    ) -> Wait:
        return await self._commit(0, waits.sleep, slot, duration, until, retry, since)

    async def wait_for_signal(self, slot: Slot, name: str, schema: str | None, timeout: int | None) -> Wait:
        return await self._commit(0, signals.wait_for, slot, name, schema, timeout)

    async def seek_approval(self, slot: Slot, asked: Approval, subject_id: str | None = None) -> Wait:
        return await self._commit(0, waits.seek_approval, slot, asked, subject_id)

    async def seek_call_approval(self, question: CallQuestion, slot: Slot) -> Wait:
        return await self._commit(0, waits.seek_call_approval, slot, question)

    async def await_child(self, slot: Slot, child_id: str, timeout: int | None) -> Wait:
        return await self._commit(0, delegation.await_child, slot, child_id, timeout)

    async def await_permit(self, slot: Slot, limit: CallLimit) -> Wait:
        return await self._commit(0, throttles.await_permit, slot, limit)

    def note_unused_answers(self, wait_ids: list[str]) -> None:
        self._post(0, waits.note_unused_answers, wait_ids)

    def note_answer_used(self, wait_id: str) -> None:
        self._post(0, waits.note_answer_used, wait_id)

    def withdraw(self, slots: Sequence[Slot]) -> None:
        self._post(0, signals.withdraw, [waits.wait_id(self.lease.task_id, slot) for slot in slots])

    # Permits of limited calls. They are outside the lane, so that one is given back even if the attempt has failed.

    def permit_id(self, slot: Slot) -> str:
        return waits.wait_id(self.lease.task_id, slot)

    def take_permit(self, limit: CallLimit, permit_id: str) -> asyncio.Future[Throttle]:
        """The throttle that it returns lists the permit if it was granted."""
        return self._store.submit(self._on_throttle(limit, throttles.take, limit, permit_id))

    def start_permit(self, limit: CallLimit, permit_id: str) -> None:
        self._store.committer.submit(self._on_throttle(limit, throttles.start, limit.id, permit_id))

    def give_back_permit(self, limit: CallLimit, permit_id: str) -> None:
        self._store.committer.submit(self._on_throttle(limit, throttles.give_back, limit.id, permit_id))

    def rate_eases_at(self, throttle: Throttle) -> int | None:
        return throttles.next_easing(throttle, self._store.clock.now())

    def _on_throttle(self, limit: CallLimit, rule: Callable[..., object], *arguments: object) -> Operation:
        return Operation(rule, (*arguments, self.lease.attempt_id), ((Throttle, limit.id),), persistent=True)

    # Children

    async def delegate(self, entry: Entry, child: NewChild, *, admitted: bool) -> Entry:
        """Sets the entry's `subject_id`. Only the first few of a quick series of delegations await their commits."""
        if not child.file_ids and (number := self._child_numbers.take()) is not None:
            entry.subject_id = ids.numbered(Task.KIND, self._locks[0][1], number)
            arguments = self.lease, entry.copy(), child
            self._go_ahead(Operation(delegation.delegate_as_reserved, arguments, weight=child.draft.weight))
            return entry
        with self._child_numbers.asking() as wanted:
            weight = child.draft.weight
            entry.subject_id, reserved = await self._commit(weight, delegation.delegate, entry, child, admitted, wanted)
            self._child_numbers.reserved(reserved)
        return entry

    def take_outcome(self, slot: Slot, child_id: str, report: str, now: int) -> Wait:
        """The closed wait for a child that is known to have completed, which is final. It commits in the background."""
        self._post(len(report), delegation.take_outcome, slot, child_id, now)
        id = waits.wait_id(self.lease.task_id, slot)
        return Wait(id=id, slot=slot, kind=WaitKind.COLLEAGUE, state=WaitState.RESOLVED, answer=report, closed_at=now)

    async def unfinished_children(self, unwanted_ids: list[str]) -> list[str]:
        return await self._commit(0, delegation.unfinished_children, unwanted_ids)

    def give_up_on(self, child_id: str) -> None:
        self._post(0, delegation.give_up, child_id)

    async def descendants(self, child_ids: list[str]) -> list[str]:
        return await self._store.inspect(delegation.descendants, child_ids)

    # Changes that are made once. Each stores what it returns in the note that it is given.

    async def cancel_child(self, note: Entry, child_id: str) -> Entry:
        return await self._commit(
            0, calls.note, note, delegation.cancel_children, [child_id], "Its parent cancelled it."
        )

    async def read_plan(self, note: Entry) -> Entry:
        return await self._commit(0, calls.note, note, _read_plan)

    async def write_plan(self, note: Entry, steps: tuple[NewStep, ...], reason: str | None) -> Entry:
        return await self._commit(0, calls.note, note, _write_plan, steps, reason)

    async def mark_plan_step(self, note: Entry, key: str, state: PlanStepState) -> Entry:
        return await self._commit(0, calls.note, note, plans.mark, key, state)

    async def read_history(self, note: Entry) -> Entry:
        return await self._commit(0, calls.note, note, conversations.read_history)

    async def write_file(self, note: Entry, draft: FileDraft, derived_from: tuple[str, ...]) -> Entry:
        return await self._commit(len(draft.content or b""), calls.note, note, _write_file, draft, derived_from)

    # Reports and the budget. A report's `mark` lets a replay skip it.

    def report_progress(self, text: str, fraction: float | None, mark: str | None) -> None:
        self._post(len(text), progress.report, text, fraction, mark)

    def stream(self, output_id: str, writer: str, text: str, done: bool) -> None:
        self._post(len(text), progress.stream, output_id, writer, text, done)

    def record_usage(
        self, usage: Amounts, phase_id: str | None, mark: str | None, model: str | None, estimated: bool
    ) -> None:
        self._post(0, budgets.record_usage, usage, phase_id, mark, model, estimated)

    def record_prompt(self, call_id: str, messages: str) -> None:
        self._post(len(messages), prompts.record, call_id, messages)

    async def admit(self, slot: Slot, phase_name: str | None, needed: Amounts) -> Wait | Phase | None:
        return await self._commit(0, budgets.admit, slot, phase_name, needed)

    async def wait_at_request_ceiling(self, slot: Slot, requests: int) -> Wait:
        return await self._commit(0, budgets.wait_at_request_ceiling, slot, requests)

    def resume_phase(self, phase_id: str) -> None:
        self._post(0, budgets.resume, phase_id)

    def end_phase(self, phase_id: str, *, for_good: bool) -> None:
        self._post(0, budgets.end_phase, phase_id, for_good)

    async def limits(self) -> Ceilings | None:
        return await self._store.inspect(_limits, self.lease.task_id)

    # The end of the attempt. These raise a refusal as it is. `returned`: none of the attempt's calls still runs.

    async def suspend(self, wakes: int, unreached: tuple[int, ...], *, returned: bool) -> bool:
        return bool(await self._send(Operation(attempts.suspend, (self.lease, wakes, returned, unreached))))

    async def hand_back(self, escaped_ids: Sequence[str], *, returned: bool) -> None:
        await self._send(Operation(attempts.hand_back, (self.lease, tuple(escaped_ids), returned)))

    async def complete(self, outcome: StoredOutcome, *, returned: bool) -> None:
        await self._send(Operation(attempts.complete, (self.lease, outcome, returned)))

    async def fail(self, failure: Failure, *, returned: bool) -> None:
        await self._send(Operation(attempts.fail, (self.lease, failure, returned)))

    def abandon(self, reason: str) -> None:
        self._store.committer.submit(Operation(attempts.abandon, (self.lease.attempt_id, reason), persistent=True))

    def acknowledge(self) -> None:
        self._store.committer.submit(Operation(attempts.acknowledge, (self.lease,), persistent=True))

    # The two ways to write. `weight` is about how many bytes the write takes.

    def _post(self, weight: int, rule: LeasedRule[P, Any], *arguments: P.args, **named: P.kwargs) -> None:
        operation = Operation(_with(rule, named), (self.lease, *arguments), self._locks, None, self._lane, weight)
        self._store.committer.submit(operation)

    async def _commit(self, weight: int, rule: LeasedRule[P, T], *arguments: P.args, **named: P.kwargs) -> T:
        return await self._await(Operation(_with(rule, named), (self.lease, *arguments), weight=weight))  # type: ignore[no-any-return]

    async def _await(self, operation: Operation) -> Any:
        try:
            return await self._loop.await_host(self._send(operation))
        except (Interrupted, LeaseLost, DatabaseError) as error:
            self.wind_down(error)

    def _send(self, operation: Operation) -> asyncio.Future[Any]:
        operation.locks, operation.lane = self._locks, self._lane
        future = operation.future = self._loop.host.create_future()
        self._store.committer.submit(operation)
        return future

    def _go_ahead(self, operation: Operation) -> None:
        """Commits in the background. Agent code goes on, but no tool or other I/O starts until the write is durable."""

        def ended(commit: asyncio.Future[Any]) -> None:
            if error := commit.exception():
                self.break_off(error)
                saved.cancel()
                return
            saved.set_result(None)
            if self._loop.unsaved is saved:
                self._loop.unsaved = None

        saved = self._loop.unsaved = self._loop.host.create_future()
        operation.patient = True
        self._send(operation).add_done_callback(ended)

    def _ending(self, report: Entry) -> Operation:
        arguments = self.lease, report, self._store.name
        return Operation(calls.end, arguments, self._locks, weight=len(report.result or ""), persistent=True)


def _with(rule: Callable[..., T], named: Mapping[str, object]) -> Callable[..., T]:
    return partial(rule, **named) if named else rule


def _weight_of(entry: Entry) -> int:
    return len(entry.arguments or "") + len(entry.result or "")


def _record_finding(tx: Transaction, lease: Lease, call_id: str, finding: Finding) -> None:
    prove(tx, lease, records=finding.verdict is not None)
    verification.record_finding(tx, call_id, finding)


def _limits(tx: Transaction, task_id: str) -> Ceilings | None:
    return budgets.account_of(tx, task_id).limits


def _read_plan(tx: Transaction, task: Task) -> dict[str, Any] | None:
    plan = plans.current(tx, task)
    if plan is None:
        return None
    return {
        "version": plan.version,
        "steps": list(map(asdict, plan.steps)),
        "author": plan.author,
        "reason": plan.reason,
    }


def _write_plan(tx: Transaction, task: Task, steps: tuple[NewStep, ...], reason: str | None) -> dict[str, Any] | None:
    plans.write(tx, task, steps, task.agent, reason)
    return _read_plan(tx, task)


def _write_file(tx: Transaction, task: Task, draft: FileDraft, derived_from: tuple[str, ...]) -> dict[str, Any]:
    file = files.write(tx, task, draft, derived_from)
    return {name: getattr(file, name) for name in ("id", "task_id", "name", "version", "media_type", "size", "sha256")}
