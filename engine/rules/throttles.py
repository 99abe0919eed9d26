"""Rate and concurrency limits across workers. Every try of a limited call needs a permit from its throttle.

A permit counts against the concurrency until it is given back. It counts against the rate from when it is granted
until one period after its call started, so a call that is slow to start cannot crowd those that follow it.
"""

import math

from consigne.engine.claims import Lease
from consigne.engine.input.call_limits import CallLimit
from consigne.engine.rules import waits
from consigne.engine.rules.leases import prove_uninterrupted
from consigne.engine.storage.transaction import Transaction
from consigne.models import Task, Throttle, Wait
from consigne.models.deployment import Permit
from consigne.models.slots import Slot
from consigne.models.values import WaitKind, WaitState

_GROUPS = 64
"""Starts are remembered in this many groups to a period, so a throttle's row stays small at any rate."""


def room_in(throttle: Throttle, now: int) -> int:
    """How many permits it can grant now."""
    room = math.inf if throttle.concurrency is None else throttle.concurrency - len(throttle.permits)
    if throttle.calls is not None:
        about_to_start = sum(not permit.started for permit in throttle.permits.values())
        room = min(room, throttle.calls - about_to_start - sum(count for _, count in _recent_starts(throttle, now)))
    return int(max(room, 0))


def next_easing(throttle: Throttle, now: int) -> int | None:
    """When the oldest start stops counting against the rate."""
    return next((at + throttle.period for at, _ in _recent_starts(throttle, now)), None)


def _recent_starts(throttle: Throttle, now: int) -> list[tuple[int, int]]:
    return [(at, count) for at, count in throttle.starts if at + throttle.period > now]


def take(tx: Transaction, limit: CallLimit, permit_id: str, attempt_id: str) -> Throttle:
    """Grants the permit if one was kept for this call, or if there is room and no task is waiting for it."""
    throttle = tx.get(Throttle, limit.id) or tx.add(Throttle(id=limit.id, permits={}))
    throttle.concurrency, throttle.calls, throttle.period = limit.concurrency, limit.calls, limit.period
    if (held := throttle.permits.get(permit_id)) and held.attempt_id not in (None, attempt_id):
        give_back(tx, limit.id, permit_id, held.attempt_id, may_have_started=True)
    if permit_id in throttle.permits or (not throttle.waiting and room_in(throttle, tx.now)):
        throttle.permits = throttle.permits | {permit_id: Permit(tx.now, attempt_id)}
    return throttle


def start(tx: Transaction, id: str, permit_id: str, attempt_id: str) -> None:
    """Records that the permit's call has started. Without a limit on concurrency, that also ends the permit."""
    throttle = tx.one(Throttle, id)
    if (permit := throttle.permits.get(permit_id)) and permit.attempt_id == attempt_id:
        throttle.permits = throttle.permits | {permit_id: permit._replace(started=True)}
        _count_start(tx, throttle)
        if throttle.concurrency is None:
            give_back(tx, id, permit_id, attempt_id)


def _count_start(tx: Transaction, throttle: Throttle) -> None:
    if throttle.calls is None:
        return
    starts, width = _recent_starts(throttle, tx.now), max(throttle.period // _GROUPS, 1)
    at, count = starts.pop() if starts and starts[-1][0] // width >= tx.now // width else (0, 0)
    throttle.starts = (*starts, (max(at, tx.now), count + 1))


def give_back(tx: Transaction, id: str, permit_id: str, attempt_id: str | None, may_have_started: bool = False) -> None:
    throttle = tx.get(Throttle, id)
    if throttle and (permit := throttle.permits.get(permit_id)) and permit.attempt_id == attempt_id:
        throttle.permits = {other: kept for other, kept in throttle.permits.items() if other != permit_id}
        if may_have_started and not permit.started:
            _count_start(tx, throttle)


def await_permit(tx: Transaction, lease: Lease, slot: Slot, limit: CallLimit) -> Wait:
    """Puts the call in line. The wait's id is also that of the permit which `admit` will keep for it."""
    task, throttle = prove_uninterrupted(tx, lease, records=True), tx.one(Throttle, limit.id)
    throttle.waiting = max(tx.now, throttle.waiting + 1)
    return waits.open_wait(
        tx,
        task,
        slot,
        WaitKind.RETRY,
        f"Calls of {limit.name} are limited to {limit}, and this one is in line.",
        "Its turn comes.",
        subject_id=limit.id,
        open_for=limit.id,
    )


def admit(tx: Transaction, id: str, wait_ids: list[str]) -> None:
    """Wakes the first of the calls in line, and keeps a permit for each."""
    throttle, line = tx.one(Throttle, id), [wait for wait in tx.all(Wait, wait_ids) if wait.open_in]
    line = line[: room_in(throttle, tx.now)]
    tasks = tx.all(Task, [wait.task_id for wait in line])
    for wait in line:
        waits.close(tx, wait, WaitState.RESOLVED)
    # A paused task could not use its permit. It asks again when it resumes.
    kept = {wait.id: Permit(tx.now) for wait, task in zip(line, tasks, strict=True) if not task.pauses}
    throttle.permits = throttle.permits | kept


def end_line(tx: Transaction, id: str, waiting: int) -> None:
    """Records that no call is in line, unless one has joined since `throttle.waiting` had the value `waiting`."""
    if (throttle := tx.one(Throttle, id)).waiting == waiting:
        throttle.waiting = 0
