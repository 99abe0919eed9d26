"""Which tasks are related, and so could repeat each other's effects.

They are the tasks of one tree, and of the trees that share its lineage or its conversation.
"""

from consigne.engine.storage.transaction import Transaction
from consigne.models import Task, ids
from consigne.models.values import TaskState


def lineage_of(root: Task) -> str:
    """A key shared by a Goal's cycles, and by a task with its replacements and follow-ups."""
    return root.lineage or root.goal_id or ids.tree_of(root.replaces_id or root.id)


def conversation_of(root: Task) -> str | None:
    """A key for the conversation. It includes the owner, because each owner chooses their own ids."""
    return None if root.conversation_id is None else f"{root.owner}\n{root.conversation_id}"


def keys_of(root: Task) -> dict[str, str]:
    """The columns and values by which to find the unseen effects of related trees. Empty for a tree that has none."""
    keys = {"lineage": lineage_of(root)} if root.lineage or root.goal_id or root.replaces_id else {}
    return keys if (conversation := conversation_of(root)) is None else keys | {"conversation": conversation}


def give_up_on(tx: Transaction, child: Task) -> None:
    """Notes that the parent has stopped waiting for this child, or will get no outcome from it."""
    child.given_up_at = tx.tree(child.id).gave_up_at = tx.now


def is_lost_to(tx: Transaction, task: Task, other: Task) -> bool:
    """Whether the ancestor that `task` shares with `other` will never learn what `task` did.

    That is so if `task`, or a task between it and that ancestor, failed, was cancelled or is no longer awaited.
    """
    same_tree = task.root_id == other.root_id
    while task.parent_id and not (same_tree and other.path.startswith(task.path)):
        if task.given_up_at is not None:
            return True
        task = tx.one(Task, task.parent_id)
    return False


def may_act_again(tx: Transaction, task: Task) -> bool:
    """Whether the task is unfinished, or can be retried."""
    root = tx.one(Task, task.root_id)
    return not task.finished or (root.state is TaskState.FAILED and not root.goal_id)
