"""Replacement. The successor starts only once every predecessor is proved stopped and all their calls are known."""

import dataclasses

from consigne.engine.auth.permissions import Permission
from consigne.engine.auth.viewer import Viewer
from consigne.engine.encoding import fingerprint
from consigne.engine.errors import ErrorCode, Refusal, invalid
from consigne.engine.input import labels
from consigne.engine.input.validation import Keyed, TaskDraft
from consigne.engine.rules import (
    amendments,
    ceilings,
    creation,
    endings,
    idempotency,
    relations,
    states,
    steering,
    unknown_calls,
    waits,
)
from consigne.engine.storage.transaction import Transaction
from consigne.models import Task, Wait
from consigne.models.slots import Slot
from consigne.models.values import Ceilings, StopProof, StopProofKind, TaskState, WaitKind


def check_replace(tx: Transaction, viewer: Viewer, task: Task) -> None:
    viewer.must_create()
    if task.replaced_by_id:
        raise Refusal(ErrorCode.ALREADY_REPLACED, "The task has already been replaced.", blockers=[task.replaced_by_id])
    states.must_not_be_ending(task)
    if task.parent_id or task.goal_id:
        raise Refusal(ErrorCode.INVALID_STATE, "Only a root task outside a Goal can be replaced.")
    steering.must_have_no_unfinished_child(tx, task)
    external = sorted(
        wait.id
        for wait in tx.find(Wait, "open_in", task.id)
        if wait.kind is WaitKind.SIGNAL
        or (wait.kind is not WaitKind.BUDGET and wait.addressee not in (None, task.owner))
    )
    if external:
        raise Refusal(ErrorCode.EXTERNAL_WAIT, "The task waits for a signal or for someone else.", blockers=external)
    unknown_calls.refuse_if_any(unknown_calls.unverified(tx, task.id))


def replace(tx: Transaction, viewer: Viewer, id: str, expected_revision: int, draft: TaskDraft) -> Task:
    old = states.steerable(tx, viewer, id)
    keyed = draft.keyed and Keyed(draft.keyed.key, fingerprint(id, expected_revision, draft.keyed.digest))
    if first := idempotency.earlier(tx, viewer, "replace", keyed):
        return idempotency.task_made(tx, viewer, first)
    check_replace(tx, viewer, old)
    amendments.check_revision(old, expected_revision)
    draft = dataclasses.replace(draft, labels=labels.checked(list({*(old.labels or ()), *draft.labels}), "task.labels"))
    if old.in_chat and draft.conversation_id is None:
        draft = dataclasses.replace(draft, conversation_id=old.conversation_id)
    try:
        unlimited = dataclasses.replace(draft, limits=None)
        new = creation.add_root(tx, viewer, old.owner, unlimited, replaces_id=id, lineage=relations.lineage_of(old))
        _pass_on_budget(tx, viewer, old, new, draft.limits)
    except Refusal as refusal:
        refusal.field = refusal.field and f"task.{refusal.field}"
        raise
    new.in_chat = old.in_chat
    # After a restore, the old task may have made effects that its journal lacks, and the new one would redo them.
    tx.tree(new.id).restored_at = tx.tree(id).restored_at
    earlier = [wait.subject_id or "" for wait in tx.find(Wait, "open_in", id) if wait.kind is WaitKind.PREDECESSOR]
    old.replaced_by_id = new.id
    if not (old.attempt_id or old.unproven):
        old.stop_proof = StopProof(StopProofKind.NOT_RUNNING, tx.now)
    endings.stop(tx, old, TaskState.REPLACED, viewer.subject)
    for predecessor in (*tx.all(Task, earlier), old):
        if unknown_calls.holds_successor(tx, predecessor):
            waits.open_wait(
                tx,
                new,
                Slot.predecessor(predecessor.id),
                WaitKind.PREDECESSOR,
                f"The task that this replaces, “{predecessor.title}”, may still be at work.",
                "Its worker, or else a person, confirms that it has stopped, and its unknown calls are verified.",
                subject_id=predecessor.id,
                holds=True,
            )
    states.refresh(tx, new, viewer.subject)
    idempotency.remember(tx, viewer, "replace", keyed, new.id)
    return new


def _pass_on_budget(tx: Transaction, viewer: Viewer, old: Task, new: Task, asked: Ceilings | None) -> None:
    """Gives the successor the old task's limits and usage, or a fresh budget if it asks for limits of its own.

    The usage carries over even then if the owner could otherwise spend past a ceiling that someone else set.
    """
    old_tree, new_tree, agent_limits = tx.tree(old.id), tx.tree(new.id), creation.agent_limits(tx, new.agent)
    starts_afresh = asked is not None and (viewer.may(Permission.LIFT_LIMITS) or not ceilings.binds(old_tree))
    if not starts_afresh:
        ceilings.inherit(new_tree, old_tree, agent_limits, same_agent=new.agent == old.agent)
        old_tree.heir_id, new_tree.recorded = new_tree.id, old_tree.recorded
    if asked is not None:
        ceilings.start(new_tree, viewer, asked, new_tree.ceiling)


def check_confirm_stop(tx: Transaction, viewer: Viewer, task: Task) -> None:
    if task.replaced_by_id is None or task.stop_proof:
        raise Refusal(ErrorCode.INVALID_STATE, "No proof of stop is outstanding for this task.")
    if task.attempt_id:
        raise Refusal(
            ErrorCode.INVALID_STATE, "Its worker still holds the lease. Wait until it stops or the lease expires."
        )


def confirm_stop(tx: Transaction, viewer: Viewer, id: str, note: str) -> Task:
    task = states.steerable(tx, viewer, id)
    check_confirm_stop(tx, viewer, task)
    if not note.strip():
        raise invalid("note", "Say how you know that the worker has stopped.")
    task.stop_proof = StopProof(StopProofKind.CONFIRMED_BY_PERSON, tx.now, viewer.subject, note)
    states.refresh(tx, task, viewer.subject, announce=True, note="Confirmed that its worker has stopped")
    unknown_calls.release_successor(tx, task, viewer.subject)
    return task
