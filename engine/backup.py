"""The operations of `consigne restored`. They open the database without starting a worker or any timer."""

import asyncio
from collections.abc import Sequence

from consigne.engine.errors import not_found
from consigne.engine.lifecycle import bare_store
from consigne.engine.restore_check import PAGE, OperatorSays
from consigne.engine.rules import backup
from consigne.engine.settings import EngineSettings
from consigne.models import Goal, RestoreState, Task, Tree, ids


async def hold(settings: EngineSettings) -> tuple[int, int]:
    """Puts the database on hold, even with no sign of a restore. Returns the numbers of trees and Goals held."""
    async with bare_store(settings, OperatorSays.RESTORED) as store:
        (restore,) = await store.db.select(RestoreState)
        return restore.trees, restore.goals


async def lift(settings: EngineSettings) -> tuple[int, int]:
    """Undoes the latest hold, or accepts a moved database before any process has put it on hold.

    Returns how many trees and Goals it freed. If it is interrupted, it can be run again.
    """
    async with bare_store(settings, OperatorSays.NOTHING_LOST) as store:
        (restore,) = await store.db.select(RestoreState)
        if not restore.in_force:
            return 0, 0
        at, freed, after = restore.restored_at, 0, ""
        while trees := await store.db.select(Tree, id__gt=after, restored_at=at, order="id", limit=PAGE):
            await asyncio.gather(*(store.write(tree.id, backup.lift_tree, tree.id, at) for tree in trees))
            freed, after = freed + len(trees), trees[-1].id
        goals = await store.db.select(Goal, restored_at=at)
        await asyncio.gather(*(store.write(None, backup.lift_goal, goal.id, at) for goal in goals))
        await store.write(None, backup.end_hold, at)
        return freed, len(goals)


async def release(settings: EngineSettings, task_ids: Sequence[str]) -> None:
    """Ends the hold on these tasks' trees. If any id is wrong, it changes nothing."""
    async with bare_store(settings) as store:
        for id in task_ids:
            if ids.kind_of(id) != Task.KIND or await store.db.get(Task, id) is None:
                raise not_found(f"task: {id!r}")
        await asyncio.gather(*(store.write(id, backup.release, id) for id in task_ids))
