"""Applies the rules for a restored backup to a whole database, with no worker and no timer running."""

import asyncio
from collections.abc import Sequence

from consigne.engine.errors import not_found
from consigne.engine.lifecycle import bare_store
from consigne.engine.rules import backup
from consigne.engine.settings import EngineSettings
from consigne.models import Goal, Task, ids
from consigne.models.values import GoalState

_PAGE = 500


async def hold(settings: EngineSettings) -> tuple[int, int]:
    """Returns how many trees and Goals it put on hold. If it is interrupted, it can be run again."""
    async with bare_store(settings) as store:
        trees, after = 0, ""
        while tasks := await store.db.select(Task, id__gt=after, order="id", limit=_PAGE):
            after = tasks[-1].id
            roots = [task for task in tasks if not task.parent_id and backup.may_have_acted(task)]
            await asyncio.gather(*(store.write(root.id, backup.hold_tree, root.id) for root in roots))
            trees += len(roots)
        goals = await store.db.select(Goal, state__in=(GoalState.ACTIVE, GoalState.PAUSED))
        await asyncio.gather(*(store.write(None, backup.hold_goal, goal.id) for goal in goals))
        return trees, len(goals)


async def release(settings: EngineSettings, task_ids: Sequence[str]) -> None:
    """Releases these tasks' trees, or none if an id is wrong."""
    async with bare_store(settings) as store:
        for id in task_ids:
            if ids.kind_of(id) != Task.KIND or await store.db.get(Task, id) is None:
                raise not_found(f"task: {id!r}")
        await asyncio.gather(*(store.write(id, backup.release, id) for id in task_ids))
