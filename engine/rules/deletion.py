"""Erasing a finished tree. Idempotency keys and a Goal's usage outlive it."""

from consigne.engine.auth.viewer import ADMIN, Viewer
from consigne.engine.errors import ErrorCode, Refusal
from consigne.engine.rules import conversations, states, unknown_calls
from consigne.engine.storage.transaction import Transaction
from consigne.models import TREE_TABLES, Blob, Delivery, File, Task, Tombstone, Tree, ids


def check_delete(tx: Transaction, viewer: Viewer, task: Task) -> None:
    if task.parent_id:
        raise Refusal(ErrorCode.INVALID_STATE, "Only a root task can be deleted, with its whole tree.")
    if not task.finished:
        raise Refusal(ErrorCode.INVALID_STATE, "Only a finished task can be deleted. Cancel it first.")
    unknown_calls.refuse_if_any(unknown_calls.unverified(tx, task.id))
    if pending := tx.find(Delivery, "unsettled_in", ids.tree_of(task.id)):
        raise Refusal(ErrorCode.INVALID_STATE, "A delivery is pending.", blockers=[delivery.id for delivery in pending])
    if task.conversation_id is not None:
        conversations.check_delete(tx, task)
    family = tx.all(Task, map(ids.root_of, tx.tree(task.id).family_ids or ()))
    if unfinished := sorted(other.id for other in family if not other.finished):
        message = "A task that is linked to this one by a fork is unfinished, and needs its files and its calls."
        raise Refusal(ErrorCode.INVALID_STATE, message, blockers=unfinished)
    # If A was replaced by B and B by C, then C may still wait for A to stop. A finds C through B, so B has to stay.
    link: Task | None = task if task.replaced_by_id else None
    while link:
        if unknown_calls.holds_successor(tx, link):
            raise Refusal(ErrorCode.INVALID_STATE, "A proof of stop is outstanding.", blockers=[link.id])
        link = tx.get(Task, link.replaces_id) if link.replaces_id else None


def retire(tx: Transaction, id: str, before: int) -> None:
    """Deletes a tree that is still finished, and has been since before that time."""
    if (root := tx.get(Task, id)) and (root.finished_at or before) < before:
        delete(tx, ADMIN, id)


def delete(tx: Transaction, viewer: Viewer, id: str) -> str:
    root = states.steerable(tx, viewer, id)
    check_delete(tx, viewer, root)
    tree_id = ids.tree_of(id)
    files = tx.find(File, "tree_id", tree_id)
    blobs = {blob.id: blob for blob in tx.all(Blob, {file.blob_id for file in files})}
    for task in states.subtree(tx, root, finished_too=True):
        tx.add(Tombstone(id=ids.twin(Tombstone.KIND, task.id), owner=task.owner, path=task.path, changed_at=tx.now))
    for file in files:
        blob = blobs[file.blob_id]
        blob.files -= 1
        if not blob.files:
            blob.expires_at = tx.now
    if root.conversation_id is not None:
        conversations.remove_turn(tx, root)
    for model in TREE_TABLES:
        tx.erase(model, ids.twin(model.KIND, tree_id))
    tx.erase(Tree, tree_id)
    return id
