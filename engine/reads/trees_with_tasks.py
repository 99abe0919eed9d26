"""Reads tasks together with their trees' rows, which count the events and files that a reply may show."""

from collections.abc import Collection

from consigne.models import Task, Tree, ids
from consigne.models.db.database import Database
from consigne.models.db.trimming import Trim


async def trees_with_tasks(db: Database, task_ids: Collection[str], trim: Trim) -> tuple[dict[str, Tree], list[Task]]:
    """The trees by id, and the tasks. Rows that do not exist are left out.

    Each task is at least as recent as its tree, so a subscriber who starts from the tree's cursor misses nothing.
    The tree of a finished task counts all that the task did, because a client may stop reading once it is finished.
    """

    async def read_trees(of_task_ids: Collection[str]) -> dict[str, Tree]:
        return {tree.id: tree for tree in await db.select(Tree, id__in=set(map(ids.tree_of, of_task_ids)), trim=trim)}

    trees = await read_trees(task_ids)
    finished_before_trees: set[str] = set()
    while True:
        tasks = await db.select(Task, id__in=task_ids, trim=trim)
        maybe_finished_since = {task.id for task in tasks if task.finished} - finished_before_trees
        later = await read_trees(maybe_finished_since) if maybe_finished_since else {}
        if all(id in trees and trees[id].version == tree.version for id, tree in later.items()):
            return trees, tasks
        trees |= later
        finished_before_trees |= maybe_finished_since
