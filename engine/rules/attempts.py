"""Attempts: claiming a task, keeping its lease, and each way of giving it up."""

from dataclasses import replace

from consigne.engine.catalog import agent_id
from consigne.engine.claims import Claim, Lease
from consigne.engine.clock import micros_of
from consigne.engine.errors import Interrupted
from consigne.engine.rules import (
    budgets,
    call_states,
    deliveries,
    endings,
    files,
    relations,
    states,
    steering,
    unknown_calls,
)
from consigne.engine.rules.leases import prove, prove_uninterrupted
from consigne.engine.storage.transaction import Transaction
from consigne.models import Agent, Amendment, Attempt, Entry, Origin, Task, Wait, ids
from consigne.models.values import (
    AttemptState,
    CallState,
    Effect,
    Failure,
    FileRole,
    StopProof,
    StopProofKind,
    StoredOutcome,
    TaskState,
)

CRASH_LOOP = 5


def claim(
    tx: Transaction, id: str, worker: str, resumable: bool, capped: bool, version: str | None = None
) -> Claim | None:
    task = tx.get(Task, id)
    if task is None or task.state is not TaskState.QUEUED or task.version != version:
        return None
    if capped:
        agent = tx.one(Agent, agent_id(task.agent))
        if agent.concurrency is not None and agent.running >= agent.concurrency:
            return None
        agent.running += 1
    task.attempts += 1
    attempt = Attempt(
        id=ids.numbered(Attempt.KIND, id, task.attempts),
        task_id=id,
        number=task.attempts,
        state=AttemptState.RUNNING,
        worker=worker,
        started_at=tx.now,
        heartbeat_at=tx.now,
        metered_at=tx.now,
        lease_expires_at=tx.now + micros_of(tx.settings.lease_seconds),
        capped=capped,
        running_in=ids.tree_of(id),
    )
    for revision in range(task.applied_revision + 1, task.revision + 1):
        tx.one(Amendment, ids.numbered(Amendment.KIND, id, revision)).applied_at = tx.now
    task.assign(attempt_id=tx.add(attempt).id, ready=False, applied_revision=task.revision)
    states.refresh(tx, task)
    origin = tx.one(Origin, ids.twin(Origin.KIND, id)).copy() if task.attempts == 1 else None
    lease = Lease(id, attempt.id, task.attempts, task.revision, resumable, version)
    relation_keys = relations.keys_of(tx.one(Task, task.root_id))
    return Claim(lease, task.copy(), origin, budgets.account_of(tx, id).limits, relation_keys)


def heartbeat(tx: Transaction, lease: Lease) -> int:
    """Returns when the lease now expires."""
    budgets.meter(tx, prove(tx, lease))
    attempt = tx.one(Attempt, lease.attempt_id)
    attempt.heartbeat_at, attempt.lease_expires_at = tx.now, tx.now + micros_of(tx.settings.lease_seconds)
    return attempt.lease_expires_at


def suspend(tx: Transaction, lease: Lease, wakes: int, returned: bool, unreached: tuple[int, ...] = ()) -> bool:
    """Ends the attempt so that the task can wait. Returns False if a wait has closed that the run has not seen."""
    task = prove_uninterrupted(tx, lease)
    if task.wakes != wakes:
        return False
    task.ready, task.unreached = False, unreached or None
    _end(tx, task, AttemptState.SUSPENDED, returned=returned)
    states.refresh(tx, task)
    return True


def hand_back(tx: Transaction, lease: Lease, escaped_ids: tuple[str, ...], returned: bool) -> None:
    """Ends the attempt for a stop, a pause, an amendment, a shutdown or an uncaught `EffectUnknown`.

    `escaped_ids` are the calls whose `EffectUnknown` was not caught. The next attempt asks their probes, and only
    then a person. `returned` is True if none of the attempt's calls still runs.
    """
    task = prove(tx, lease)
    task.ready = True
    state = AttemptState.STOPPED if task.stop else AttemptState.SUSPENDED
    _end(tx, task, state, returned=returned, verified_next=() if task.pauses else escaped_ids)
    endings.finish_or_refresh(tx, task)


def complete(tx: Transaction, lease: Lease, outcome: StoredOutcome, returned: bool) -> None:
    task = _ending(tx, lease)
    assert not task.live_children
    if task.open_waits:
        endings.withdraw_all(tx, tx.find(Wait, "open_in", task.id))
    _end(tx, task, AttemptState.COMPLETED, returned=returned)
    if outcome.file_ids:
        results = files.in_tree(tx, task, outcome.file_ids)
        outcome = replace(outcome, file_ids=tuple(file.id for file in results))
        for file in results:
            file.role = FileRole.DELIVERABLE
        if not task.parent_id:
            deliveries.request_all(tx, results, task.contract.deliver_to)
    task.outcome, task.finished_at = outcome, tx.now
    endings.finish(tx, task)


def fail(tx: Transaction, lease: Lease, failure: Failure, returned: bool) -> None:
    task = _ending(tx, lease)
    if failure.redacted_message:
        tx.one(Attempt, lease.attempt_id).redacted = {"error": failure.redacted_message}
    _end(tx, task, AttemptState.FAILED, failure.message, returned=returned)
    endings.fail(tx, task, failure)


def _ending(tx: Transaction, lease: Lease) -> Task:
    task = prove_uninterrupted(tx, lease)
    if task.pauses:
        raise Interrupted
    return task


def abandon(tx: Transaction, id: str, error: str | None = None) -> None:
    """Takes the task from an attempt whose lease has expired or, with an error, from one that cannot go on."""
    attempt = tx.get(Attempt, id)
    if attempt is None or attempt.lease_expires_at is None or (attempt.lease_expires_at > tx.now and not error):
        return
    task = tx.one(Task, attempt.task_id)
    task.ready, attempt.abandoned_at = True, tx.now
    _end(tx, task, AttemptState.ABANDONED, error or "The lease expired.", returned=False)
    if task.crashes >= CRASH_LOOP and not task.stop and task.applied_revision == task.revision:
        message = f"{CRASH_LOOP} attempts in a row were abandoned with nothing new recorded."
        endings.fail(tx, task, Failure("CRASH_LOOP", message))
    else:
        endings.finish_or_refresh(tx, task)


def acknowledge(tx: Transaction, lease: Lease) -> None:
    """Records that all the calls of an attempt that has ended have now returned, as reported by its worker."""
    abandon(tx, lease.attempt_id)  # Its lease may have expired unnoticed.
    task = tx.get(Task, lease.task_id)
    if task and task.unproven and task.attempts == lease.number and not task.attempt_id:
        task.unproven = False
        _prove_stop(tx, task, tx.one(Attempt, lease.attempt_id))
        states.refresh(tx, task, announce=task.stop_proof is not None)
        unknown_calls.release_successor(tx, task)


def _prove_stop(tx: Transaction, task: Task, attempt: Attempt) -> None:
    if task.stop is TaskState.REPLACED and not task.stop_proof:
        task.stop_proof = StopProof(StopProofKind.WORKER_ACKNOWLEDGED, tx.now, attempt.worker)


def _end(
    tx: Transaction,
    task: Task,
    state: AttemptState,
    error: str | None = None,
    *,
    returned: bool = True,
    verified_next: tuple[str, ...] = (),
) -> None:
    attempt = tx.one(Attempt, task.attempt_id or "")
    abandoned = state is AttemptState.ABANDONED
    if not abandoned:  # A lost worker's time counts up to its last heartbeat.
        budgets.meter(tx, task)
    budgets.release(tx, task)
    for entry in tx.find(Entry, "running_in", task.id):
        if entry.state is CallState.SUCCEEDED:
            unknown_calls.mark_unseen(tx, entry)
        elif entry.effect is not Effect.READ and entry.ended_at is None and entry.subject_id is None:
            call_states.lose_worker(tx, entry)
    unknown_calls.ask_about_all(tx, task, except_ids=verified_next)
    if attempt.capped:
        tx.one(Agent, agent_id(task.agent)).running -= 1
    attempt.assign(state=state, error=error, ended_at=tx.now, lease_expires_at=None, running_in=None)
    crashes = task.crashes + 1 if abandoned and not attempt.recorded else 0
    task.assign(attempt_id=None, crashes=crashes, unproven=not returned)
    if returned:
        _prove_stop(tx, task, attempt)
    if task.pauses:
        steering.note_quiet(tx, task)
