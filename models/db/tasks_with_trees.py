"""Reads tasks together with their trees' rows, which count the events and files that a reply may show."""

from collections.abc import Collection

from consigne.models import ids
from consigne.models.db.database import Reader
from consigne.models.db.row import table_of
from consigne.models.db.trimming import Trim
from consigne.models.tasks import Task, Tree

_TREE_ID_OF_TASK = f"'{Tree.KIND}_' || substr(task.id, {len(Task.KIND) + 2}, {ids.TREE_KEY})"
"""`ids.tree_of` in SQL."""


async def select_tasks_with_trees(db: Reader, task_ids: Collection[str], trim: Trim) -> list[tuple[Task, Tree]]:
    """Each of the tasks that exists, with its tree as it was at the same moment.

    This takes one statement, because a commit can come between two. A task that is older than its tree would hide a
    change that the tree's cursor skips. A newer one could be shown as finished without its last events and files.
    """
    tasks, trees = table_of(Task), table_of(Tree)
    sql = (
        f"SELECT {db._columns(tasks, trim, 'task.')}, {db._columns(trees, trim, 'tree.')}"
        f" FROM {tasks.name} task JOIN {trees.name} tree ON tree.id = {_TREE_ID_OF_TASK}"
        f" WHERE task.id {db._among(db._parameter(1))}"
    )
    records, width = await db._count_and_fetch(sql, [db._list(task_ids)]), len(tasks.columns)
    task_rows = db._rows(tasks, trim, [record[:width] for record in records])
    tree_rows = db._rows(trees, trim, [record[width:] for record in records])
    return list(zip(task_rows, tree_rows, strict=True))
