"""Forks: a new root that starts from a copy of another task's journal.

The copy includes the effects that the original made after the chosen call. If the fork's agent makes an identical call,
it gets the recorded result. Any other effect needs a DIVERGENCE approval while a copied effect has not been reached.

A task and all its forks are a family, and each of their trees lists the others in `family_ids`. `repeats.py` uses that
list to find the effects that any of them makes after the fork.
"""

from dataclasses import dataclass, replace

from consigne.engine.auth.permissions import Permission
from consigne.engine.auth.viewer import Viewer
from consigne.engine.catalog import traits_of
from consigne.engine.errors import ErrorCode, Refusal
from consigne.engine.input.validation import Keyed, TaskDraft
from consigne.engine.rules import (
    budgets,
    ceilings,
    conversations,
    creation,
    idempotency,
    relations,
    starting,
    states,
    steering,
    unknown_calls,
    versions,
    waits,
)
from consigne.engine.storage.transaction import Transaction
from consigne.models import Amendment, Entry, Origin, Plan, Signal, Task, Tree, Wait, ids
from consigne.models.values import ApprovalKind, CallState, Effect, WaitKind, WaitState

_LARGEST_FAMILY = 100


@dataclass(frozen=True)
class CopiedJournal:
    """What a fork copies, as it was read at that version of the original's tree."""

    tree_version: int
    from_tool: str
    entries: list[Entry]
    waits: list[Wait]

    @property
    def weight(self) -> int:
        return sum(len(entry.arguments or "") + len(entry.result or "") for entry in self.entries)


def check_fork(tx: Transaction, viewer: Viewer, task: Task) -> None:
    starting.check(tx.catalog, viewer, task.agent, "id")
    agent = tx.catalog.agent(task.agent, "id")
    if not (agent.resumable and traits_of(agent, task.version).resumable):
        raise Refusal(ErrorCode.INVALID_STATE, "An agent with resumable=False has no journal to go on from.")
    steering.must_have_no_unfinished_child(tx, task)
    unknown = [entry for entry in unknown_calls.unverified(tx, task.id) if entry.subject_id is None]  # Not sends.
    unknown_calls.refuse_if_any([entry for entry in unknown if tx.one(Task, entry.task_id).path.startswith(task.path)])


def earlier_fork(tx: Transaction, viewer: Viewer, keyed: Keyed | None) -> Task | None:
    first = idempotency.earlier(tx, viewer, "fork", keyed)
    return idempotency.task_made(tx, viewer, first) if first else None


def fork(tx: Transaction, viewer: Viewer, id: str, journal: CopiedJournal, keyed: Keyed | None) -> Task | None:
    """Returns None if the original has changed since its journal was read, or is in the middle of an effect."""
    if first := earlier_fork(tx, viewer, keyed):
        return first
    original = states.steerable(tx, viewer, id)
    check_fork(tx, viewer, original)
    running = [entry for entry in tx.find(Entry, "running_in", id) if entry.state is CallState.STARTED]
    if tx.tree(id).version != journal.tree_version or any(_is_effect_call(entry) for entry in running):
        return None
    task = _add_root(tx, viewer, original)
    _join_family(tx, tx.tree(id), tx.tree(task.id))
    _copy_instructions(tx, original, task)
    for entry in journal.entries:
        tx.add(_copy_of_entry(entry, task))
    for wait in journal.waits:
        _copy_wait(tx, wait, task)
    note = f"Forked from “{original.title}” at a call of {journal.from_tool}"
    states.refresh(tx, task, viewer.subject, note=note)
    idempotency.remember(tx, viewer, "fork", keyed, task.id)
    return task


def _is_effect_call(entry: Entry) -> bool:
    return entry.effect is not Effect.READ and entry.subject_id is None


def _add_root(tx: Transaction, viewer: Viewer, original: Task) -> Task:
    origin, root = tx.one(Origin, ids.twin(Origin.KIND, original.id)), tx.one(Task, original.root_id)
    versions.check_input_fits(tx.catalog.agent(original.agent), origin)
    contract = original.contract
    if contract.deliver_to and ApprovalKind.DELIVERY not in contract.approvals:
        # The recipients may have had the original's files already.
        contract = replace(contract, approvals=(*contract.approvals, ApprovalKind.DELIVERY))
    draft = TaskDraft(
        agent=original.agent,
        request=origin.request,
        title=original.title,
        contract=contract,
        context=origin.context,
        input=origin.input,
        conversation_id=original.conversation_id,
        channel=origin.channel,
        messages=origin.messages or (),
        priority=original.priority,
        labels=original.labels or (),
    )
    root.lineage = relations.lineage_of(root)
    task = creation.add_root(
        tx, viewer, original.owner, draft, origin.previous_outcome, lineage=root.lineage, forked_from_id=original.id
    )
    task.reviewers, task.effects_reviewed = task.reviewers or original.reviewers, original.effects_reviewed
    tree, account = tx.tree(task.id), budgets.account_of(tx, original.id)
    # Otherwise an owner could multiply a limit that was lifted for one task, by forking it many times.
    stays_lifted = task.agent == root.agent and viewer.may(Permission.LIFT_LIMITS)
    ceilings.inherit(tree, account, creation.agent_limits(tx, task.agent), same_agent=stays_lifted)
    if ceilings.binds(account) and not viewer.may(Permission.LIFT_LIMITS):
        tree.recorded = account.recorded  # Otherwise each fork could spend the whole limit again.
    # The very same files, since a recorded call is recognised by arguments that include their ids.
    tx.one(Origin, ids.twin(Origin.KIND, task.id)).file_ids = origin.file_ids
    task.wakes = original.wakes
    conversations.inherit(tx, task, original)
    return task


def _join_family(tx: Transaction, original: Tree, new: Tree) -> None:
    family = [original, *tx.all(Tree, original.family_ids or ())]
    if len(family) >= _LARGEST_FAMILY:
        message = f"A task and its forks can be {_LARGEST_FAMILY} at most. Delete a fork first."
        raise Refusal(ErrorCode.TOO_LARGE, message)
    family.append(new)
    for tree in family:
        tree.family_ids = tuple(other.id for other in family if other is not tree)
    # After a restore, the original or an earlier fork may have made effects that its journal lacks.
    new.restored_at = min((tree.restored_at for tree in family if tree.restored_at is not None), default=None)


def _copy_instructions(tx: Transaction, original: Task, task: Task) -> None:
    amendments = tx.all(Amendment, [ids.numbered(Amendment.KIND, original.id, n + 1) for n in range(original.revision)])
    plans = tx.all(Plan, [ids.numbered(Plan.KIND, original.id, n + 1) for n in range(original.plan_version)])
    for row in (*amendments, *plans):
        copy = row.copy()
        copy.id, copy.task_id = _id_in_fork(row.id, task), task.id
        tx.add(copy)
    task.revision, task.applied_revision = original.revision, original.applied_revision
    task.plan_version = original.plan_version


def _id_in_fork(id: str, task: Task) -> str:
    """The id that a row of the original has in the fork."""
    return ids.twin(id.partition("_")[0], task.id) + ids.key_of(id)[ids.TASK_KEY :]


def _copy_of_entry(entry: Entry, task: Task) -> Entry:
    copy = entry.copy()
    copy.id, copy.task_id, copy.copied_from_id = _id_in_fork(entry.id, task), task.id, entry.copied_from_id or entry.id
    if entry.same_as_id and ids.task_of(entry.same_as_id) == entry.task_id:
        copy.same_as_id = _id_in_fork(entry.same_as_id, task)
    copy.action = copy.probe_due_at = copy.unseen = None
    unknown_calls.mark_seen(copy)
    if entry.doubted_in and entry.state is CallState.SUCCEEDED:
        # No agent has had this result. The copy stays unseen in the fork even if the original's agent gets it later.
        copy.doubted_in = ids.tree_of(task.id)
        copy.unseen = replace(unknown_calls.history_of(entry), held_task_ids=())
    return copy


def _copy_wait(tx: Transaction, wait: Wait, task: Task) -> None:
    copy = wait.copy()
    copy.id, copy.task_id, copy.path = waits.wait_id(task.id, wait.slot), task.id, task.path
    if wait.kind is WaitKind.SIGNAL and wait.state is WaitState.RESOLVED:
        task.signals += 1
        id = ids.numbered(Signal.KIND, task.id, task.signals)
        copy.subject_id = tx.add(Signal(id=id, payload=wait.answer, by=wait.closed_by or "")).id
    tx.add(copy)
