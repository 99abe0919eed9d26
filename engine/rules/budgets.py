"""Budgets. Limits decide which phases start; one that has started is never stopped for its usage."""

from operator import add, sub

from consigne.engine.auth.permissions import Permission
from consigne.engine.auth.viewer import Viewer
from consigne.engine.claims import Lease
from consigne.engine.errors import ErrorCode, OverBudget, Refusal
from consigne.engine.rules import ceilings, reviews, states, waits
from consigne.engine.rules import usage as totals
from consigne.engine.rules.leases import prove, prove_uninterrupted
from consigne.engine.storage.transaction import Transaction
from consigne.models import Account, Attempt, Goal, Phase, Task, Tree, Wait, ids
from consigne.models.slots import Slot
from consigne.models.values import Amounts, Ceilings, EventKind, TaskState, WaitKind, WaitState

NOTHING = Amounts()
_FIRST_PAGE = 8
_NAMES = ("token", "cost", "time")


def account_of(tx: Transaction, id: str) -> Account:
    tree = tx.tree(id)
    return tx.one(Goal, tree.goal_id) if tree.shares_budget and tree.goal_id else tree


def remaining(account: Account) -> Ceilings:
    parts = zip(account.limits or Ceilings(), account.recorded, account.reserved, strict=True)
    return Ceilings(*(None if limit is None else max(limit - used - held, 0) for limit, used, held in parts))


def _short(account: Account, needed: Amounts) -> list[str]:
    """The names of the limits, among tokens, cost and time, that have no room for these amounts."""
    parts = zip(_NAMES, remaining(account), needed, strict=True)
    return [name for name, left, need in parts if left is not None and (left == 0 or need > left)]


def must_have_room(tx: Transaction, task: Task) -> None:
    if (account := account_of(tx, task.id)).limits:
        meter(tx, task)
        if _short(account, NOTHING):
            raise OverBudget


def admit(tx: Transaction, lease: Lease, wait_slot: Slot, name: str | None, needed: Amounts) -> Wait | Phase | None:
    """Starts a phase, or without a name admits one call. Returns a wait if there is no room."""
    task, slot = prove_uninterrupted(tx, lease), wait_slot.admitted_step
    phase_id = None if name is None else ids.named(Phase.KIND, task.id, slot)
    if phase_id and (granted := tx.get(Phase, phase_id)):
        resume(tx, lease, phase_id)
        return granted
    if (asked := tx.get(Wait, waits.wait_id(task.id, wait_slot))) and asked.state is not WaitState.WITHDRAWN:
        if asked.state is not WaitState.OPEN or asked.needed == needed:
            return asked
        waits.close(tx, asked, WaitState.WITHDRAWN)  # An amendment or new code has changed the reservation.
    meter(tx, task)
    if wait := wait_for_room(tx, task, slot, needed, name=name, subject_id=phase_id):
        return wait
    return _start(tx, task.id, phase_id, slot, needed) if phase_id else None


def wait_for_room(tx: Transaction, task: Task, slot: Slot, needed: Amounts, **fields: object) -> Wait | None:
    if not (short := _short(account_of(tx, task.id), needed)):
        return None
    tree = tx.tree(task.id)
    tree.least_needed = _least(tree.least_needed, needed)
    owner_can_help = ceilings.leaves_room(account_of(tx, task.id), needed)
    reviewers = None if owner_can_help else tx.one(Task, task.root_id).reviewers
    reviews.show(tx, task, reviewers)
    what = f"the phase “{fields['name']}”" if fields.get("name") else "more work"
    return waits.open_wait(
        tx,
        task,
        slot.budget_wait,
        WaitKind.BUDGET,
        f"The {' and '.join(short)} budget has no room for {what}.",
        "Another phase releases enough, or a person raises the limits.",
        needed=needed,
        addressee=reviewers,
        open_for=tree.id,
        **fields,
    )


def wait_at_request_ceiling(tx: Transaction, lease: Lease, slot: Slot, requests: int) -> Wait:
    """For an LLM agent whose tree has no limits. Any setting of the limits closes the wait, even to none."""
    task = prove_uninterrupted(tx, lease)
    wait = waits.open_wait(
        tx,
        task,
        slot,
        WaitKind.BUDGET,
        f"The task has made {requests:,} model requests, and it has no limits.",
        "A person sets the limits. With none, the task makes as many requests again.",
        name="model request",
        needed=NOTHING,
        open_for=_request_ceiling_in(task.id),
    )
    if account_of(tx, task.id).limits not in (None, Ceilings()) and wait.state is WaitState.OPEN:
        waits.close(tx, wait, WaitState.RESOLVED)  # The limits were set a moment ago.
    return wait


def _request_ceiling_in(id: str) -> str:
    """The `open_for` of the tree's waits at the ceiling on model requests."""
    return f"{ids.tree_of(id)}:requests"


def _start(tx: Transaction, task_id: str, id: str, slot: Slot, needed: Amounts) -> Phase:
    phase = tx.add(Phase(id=id, task_id=task_id, slot=slot, unspent=needed))
    _hold(tx, phase, needed)
    return phase


def resume(tx: Transaction, lease: Lease, phase_id: str) -> None:
    """Admits a phase that goes on in a new attempt. It reserves what it has not spent, or what is left if less."""
    task = prove(tx, lease)
    if not (phase := tx.one(Phase, phase_id)).held_in and not phase.ended:
        meter(tx, task)
        parts = zip(phase.unspent, remaining(account_of(tx, task.id)), strict=True)
        _hold(tx, phase, Amounts(*(own if left is None else min(own, left) for own, left in parts)))


def end_phase(tx: Transaction, lease: Lease, phase_id: str, for_good: bool = True) -> None:
    """Releases the reservation. With `for_good=False`, the phase can resume after the verdict on one of its calls."""
    task = prove(tx, lease)
    meter(tx, task)
    phase = tx.one(Phase, phase_id)
    phase.ended = for_good
    if phase.held_in:
        _hold(tx, phase, NOTHING)
        admit_waiting(tx, task.id)


def release(tx: Transaction, *tasks: Task) -> None:
    """Ends the reservations of tasks that no longer run."""
    if phases := _held(tx, *tasks):
        for phase in phases:
            _hold(tx, phase, NOTHING)
        admit_waiting(tx, tasks[0].id)


def _held(tx: Transaction, *tasks: Task) -> list[Phase]:
    if tasks and account_of(tx, tasks[0].id).reserved != NOTHING:
        return tx.find(Phase, "held_in", *(task.id for task in tasks))
    return []


def _hold(tx: Transaction, phase: Phase, amounts: Amounts) -> None:
    account = account_of(tx, phase.id)
    account.reserved = Amounts(*map(add, account.reserved, map(sub, amounts, phase.held)))
    phase.held = amounts
    phase.held_in = None if amounts == NOTHING else phase.task_id


def admit_waiting(tx: Transaction, id: str) -> None:
    """Admits each waiting phase that now fits, oldest first. Its room is reserved here, so it cannot lose it again."""
    account, tree, count = account_of(tx, id), tx.tree(id), _FIRST_PAGE
    # One phase makes room for few of a long line, so the line is read by the page, and only while some wait may fit.
    while tree.least_needed is not None and not _short(account, tree.least_needed):
        line = tx.first(Wait, "open_for", tree.id, "place", count)
        page = [wait for wait in line if not _short(account, wait.needed or NOTHING)]
        for wait, task in zip(page, tx.all(Task, [wait.task_id for wait in page]), strict=True):
            if not (task.pauses or task.stop or _short(account, needed := wait.needed or NOTHING)):
                if wait.subject_id:
                    _start(tx, task.id, wait.subject_id, wait.slot.admitted_step, needed)
                waits.close(tx, wait, WaitState.RESOLVED)
        if len(line) < count:
            tree.least_needed = _least(*(wait.needed for wait in line if wait.open_for))
            return
        count *= 4  # Each load runs the rule again, so the pages grow.


def _least(*needs: Amounts | None) -> Amounts | None:
    known = [need for need in needs if need is not None]
    return Amounts(*map(min, zip(*known, strict=True))) if known else None


def meter(tx: Transaction, task: Task) -> None:
    """Records the time that the task's attempt has run since it was last metered."""
    assert task.attempt_id
    attempt = tx.one(Attempt, task.attempt_id)
    if tx.now > attempt.metered_at:
        elapsed = tx.now - attempt.metered_at
        _spend(tx, task, Amounts(micros=elapsed))
        # Parallel phases split the time. Charging each in full would free room without waking the phases that wait.
        for phase in (timed := [phase for phase in _held(tx, task) if phase.held.micros]):
            _draw(tx, phase, Amounts(micros=elapsed // len(timed)))
        attempt.metered_at = tx.now


def record_usage(
    tx: Transaction,
    lease: Lease,
    usage: Amounts,
    phase_id: str | None,
    mark: str | None,
    model: str | None = None,
    estimated: bool = False,
) -> None:
    """`mark` is set for usage that agent code records, and that a replay must therefore skip."""
    task = prove(tx, lease, records=mark is not None)
    _spend(tx, task, usage)
    totals.count(tx, totals.Spender.of(task, tx.now), usage, model, estimated=estimated)
    if phase_id:
        _draw(tx, tx.one(Phase, phase_id), usage)
    tx.emit(task, EventKind.USAGE_RECORDED, usage=usage, mark=mark, series=mark and ids.twin("usage", task.id))


def _spend(tx: Transaction, task: Task, usage: Amounts) -> None:
    tree: Tree | None = tx.tree(task.id)
    accounts: list[Account] = [account] if (account := account_of(tx, task.id)) is not tree else []
    while tree:
        accounts.append(tree)
        tree = tx.get(Tree, tree.heir_id) if tree.heir_id else None
    for account in accounts:
        account.recorded = Amounts(*map(add, account.recorded, usage))


def _draw(tx: Transaction, phase: Phase, usage: Amounts) -> None:
    phase.unspent = _less(phase.unspent, usage)
    _hold(tx, phase, _less(phase.held, usage))


def _less(amounts: Amounts, usage: Amounts) -> Amounts:
    return Amounts(*(max(left, 0) for left in map(sub, amounts, usage)))


def check_set_limits(tx: Transaction, viewer: Viewer, task: Task) -> None:
    if task.parent_id:
        raise Refusal(ErrorCode.INVALID_STATE, "Limits cover a whole tree: set them on the root task.")
    if tx.tree(task.id).shares_budget and viewer.task_id:
        raise Refusal(ErrorCode.FORBIDDEN, "This budget is the Goal's, which a token confined to a task cannot change.")
    if task.state is not TaskState.FAILED:  # A failed task can be retried.
        states.must_be_unfinished(task)


def set_limits(tx: Transaction, viewer: Viewer, id: str, limits: Ceilings | None) -> Account:
    root = states.steerable(tx, viewer, id, Permission.SET_LIMITS)
    check_set_limits(tx, viewer, root)
    account = account_of(tx, id)
    ceilings.change(account, limits, may_lift=viewer.may(Permission.LIFT_LIMITS, root))
    announce_limits(tx, id, viewer.subject)
    return account


def announce_limits(tx: Transaction, root_id: str, by: str) -> None:
    # A run asks for admission only if it knows of limits, so those under way have to look again.
    for task in tx.all(Task, [attempt.task_id for attempt in tx.find(Attempt, "running_in", ids.tree_of(root_id))]):
        waits.wake(task)
    states.refresh(tx, tx.one(Task, root_id), by, announce=True, note="Set the limits")
    for wait in tx.find(Wait, "open_for", _request_ceiling_in(root_id)):
        waits.close(tx, wait, WaitState.RESOLVED)
    if (tree := tx.tree(root_id)).least_needed is not None:
        for wait in tx.find(Wait, "open_for", tree.id):
            wait.changed_at = tx.now  # An inbox shows the limits with each wait for room.
    admit_waiting(tx, root_id)
