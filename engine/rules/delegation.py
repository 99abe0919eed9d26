"""Delegation. A child inherits its parent's sources, constraints and approval of effects, and can only tighten them."""

from consigne.engine.claims import Lease
from consigne.engine.errors import TreeFilled, too_large
from consigne.engine.input.proposals import NewChild
from consigne.engine.rules import budgets, creation, endings, files, relations, reviews, states, waits
from consigne.engine.rules.leases import prove, prove_uninterrupted
from consigne.engine.storage.transaction import Transaction
from consigne.models import Entry, Task, Wait, ids
from consigne.models.slots import Slot
from consigne.models.values import ApprovalKind, Contract, EventKind, TaskState, WaitKind, WaitState


def delegate(
    tx: Transaction, lease: Lease, given: Entry, new: NewChild, admitted: bool, numbers_wanted: int
) -> tuple[str, range]:
    """Returns the child's id, and numbers for the attempt's next children, to use with `delegate_as_reserved`."""
    parent, tree, settings = prove_uninterrupted(tx, lease, records=True), tx.tree(lease.task_id), tx.settings
    if tree.tasks >= settings.max_tree_tasks:
        raise too_large("Another task in this tree would exceed", "max_tree_tasks", settings.max_tree_tasks)
    if len(parent.path) // ids.PATH_STEP >= settings.max_tree_depth:
        raise too_large("Another level of delegation would exceed", "max_tree_depth", settings.max_tree_depth)
    if not admitted:
        budgets.must_have_room(tx, parent)
    number = tree.next_task_number or tree.tasks
    if number + numbers_wanted > settings.max_tree_tasks // 2 or budgets.account_of(tx, parent.id).limits:
        numbers_wanted = 0  # Near a limit, each delegation has to be checked.
    reserved = range(number + 1, number + 1 + numbers_wanted)
    tree.next_task_number = reserved.stop
    return _add_child(tx, parent, ids.numbered(Task.KIND, tree.id, number), given, new).id, reserved


def delegate_as_reserved(tx: Transaction, lease: Lease, given: Entry, new: NewChild) -> None:
    """Adds a child whose id the agent already has. If its parent has been paused or stopped since, so is the child.

    It is too late to give the agent a refusal, so `TreeFilled` ends the attempt instead. No tool has started since the
    delegation, and the replay gets the refusal.
    """
    parent = prove(tx, lease, records=True)
    if tx.tree(lease.task_id).tasks >= tx.settings.max_tree_tasks:
        raise TreeFilled("other tasks filled the tree while this one was delegating")
    child = _add_child(tx, parent, given.subject_id or "", given, new)
    if parent.stop:
        endings.stop(tx, child, TaskState.CANCELLED, parent.stopped_by, parent.stop_reason)
        child.collateral, child.given_up_at = parent.collateral or parent.stop is TaskState.FAILED, None
    elif parent.pauses:
        child.pauses, child.paused_at = parent.pauses, tx.now
        states.refresh(tx, child)


def _add_child(tx: Transaction, parent: Task, id: str, given: Entry, new: NewChild) -> Task:
    tree, (draft, contribution, file_ids) = tx.tree(id), new
    tree.tasks += 1
    parent.live_children += 1
    asks_review = ApprovalKind.EFFECTS in draft.contract.approvals
    child = creation.add_task(
        tx,
        id,
        draft,
        parent.reviewers,
        contract=_inherit(parent.contract, draft.contract),
        priority=parent.priority,
        labels=parent.labels,
        effects_reviewed=1 if asks_review else parent.effects_reviewed,
        owner=parent.owner,
        parent_id=parent.id,
        path=parent.path + id[-ids.PATH_STEP :],
        contribution=contribution,
    )
    reviews.show_child(parent, child)
    creation.add_origin(tx, child, draft, [file.id for file in files.in_tree(tx, parent, file_ids)])
    tx.emit(parent, EventKind.DELEGATED, subject_id=id)
    states.refresh(tx, child)
    entry = given.copy()
    entry.subject_id = id
    tx.add(entry)
    return child


def _inherit(parent: Contract, own: Contract) -> Contract:
    if parent.sources is None and not (parent.constraints or parent.approvals or own.constraints or own.deliver_to):
        return own
    sources = own.sources if parent.sources is None else parent.sources
    if sources is not None and own.sources is not None:
        sources = tuple(source for source in sources if source in own.sources)
    approvals = [kind for kind in parent.approvals if kind is ApprovalKind.EFFECTS]
    return Contract(
        deliverable=own.deliverable,
        sources=sources,
        constraints=tuple(dict.fromkeys((*parent.constraints, *own.constraints))),
        approvals=tuple(dict.fromkeys((*approvals, *own.approvals))),
    )


def await_child(tx: Transaction, lease: Lease, slot: Slot, child_id: str, timeout: int | None) -> Wait:
    return _await_child(tx, prove_uninterrupted(tx, lease, records=True), slot, child_id, timeout)


def take_outcome(tx: Transaction, lease: Lease, slot: Slot, child_id: str, at: int) -> None:
    """Journals that the agent was given a completed child's outcome at that time."""
    _await_child(tx, prove(tx, lease, records=True), slot, child_id, None).closed_at = at


def _await_child(tx: Transaction, parent: Task, slot: Slot, child_id: str, timeout: int | None) -> Wait:
    child = tx.one(Task, child_id)
    wait = waits.open_wait(
        tx,
        parent,
        slot,
        WaitKind.COLLEAGUE,
        f"The agent is waiting for {child.agent}: {(child.contribution or '')[:500]}",
        f"The task “{child.title}” finishes.",
        subject_id=child_id,
        open_for=child_id,
        until=waits.deadline(tx, timeout),
    )
    # A parent that is only waiting for its last children before it finishes will not look at their outcomes.
    if wait.open_in and not child.stop and child.parent_id == parent.id and slot != Slot.last_child(child_id):
        child.given_up_at = None
    if child.finished and wait.open_in:
        waits.close(tx, wait, WaitState.RESOLVED, child.agent, endings.report(child))
    return wait


def give_up(tx: Transaction, lease: Lease, child_id: str) -> None:
    """Notes that the parent went on without this child's outcome, and so knows nothing of its effects."""
    prove(tx, lease)
    if ids.tree_of(child_id) == ids.tree_of(lease.task_id):
        relations.give_up_on(tx, tx.one(Task, child_id))


def cancel_children(tx: Transaction, parent: Task, child_ids: list[str], reason: str) -> None:
    for child in tx.all(Task, child_ids):
        if not child.finished and child.parent_id == parent.id:  # A fork's journal can name its original's children.
            endings.stop(tx, child, TaskState.CANCELLED, parent.agent, reason)


def unfinished_children(tx: Transaction, lease: Lease, unwanted: list[str]) -> list[str]:
    """Cancels the children that the run no longer reaches, and returns all that have not finished."""
    parent = prove_uninterrupted(tx, lease)
    cancel_children(tx, parent, unwanted, "Its parent no longer needs it.")
    return (
        [child.id for child in tx.find(Task, "parent_id", parent.id) if not child.finished]
        if parent.live_children
        else []
    )


def descendants(tx: Transaction, child_ids: list[str]) -> list[str]:
    return [task.id for child in tx.all(Task, child_ids) for task in states.subtree(tx, child, finished_too=True)]
