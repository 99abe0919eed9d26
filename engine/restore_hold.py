"""What a restored backup still holds back, for the log, `/healthz` and the API."""

from dataclasses import dataclass
from typing import Any

from tortoise.expressions import Q

from consigne.models import Goal, RestoreState, Task, Tree, ids
from consigne.models.db.database import Database
from consigne.models.values import UNFINISHED_STATES, GoalState


@dataclass(frozen=True)
class RestoreHold:
    detected_at: int
    evidence: str
    held_tasks: int
    paused_goals: int


async def current(db: Database, owner: str | None = None) -> RestoreHold | None:
    """None unless an unfinished root task or a Goal is held. With an `owner`, only that subject's are counted."""
    restore = await db.get(RestoreState, RestoreState.ID)
    if restore is None or not restore.restored_at:
        return None
    owned: dict[str, Any] = {"owner": owner} if owner else {}

    def roots_that_may_be_held() -> Any:
        # A task that replaces a held one is held too, although it was created after the restore.
        earlier_or_successor = Q(created_at__lte=restore.restored_at) | Q(replaces_id__isnull=False)
        roots = Task.filter(earlier_or_successor, state__in=UNFINISHED_STATES, parent_id__isnull=True, **owned)
        return roots.values_list("id", flat=True)

    tree_ids = list(map(ids.tree_of, await db.query(roots_that_may_be_held)))
    trees = await db.count_each(Tree, "restored_at", id__in=tree_ids, restored_at__ne=None)
    goals = await db.count_each(Goal, "state", state=GoalState.PAUSED, restored_at__ne=None, **owned)
    if not (trees or goals):
        return None
    return RestoreHold(restore.restored_at, restore.evidence or "", sum(trees.values()), sum(goals.values()))
