"""Which stored rows a viewer sees: one at a time, and as conditions for a list."""

from typing import Any

from tortoise.expressions import Q

from consigne.engine.auth.permissions import Permission, to_close
from consigne.engine.auth.viewer import Viewer
from consigne.engine.reads import redaction
from consigne.engine.wait_traits import TRAITS
from consigne.models import Delivery, File, Goal, Prompt, Row, Task, Wait, ids
from consigne.models.db.database import AFTER_ANY_KEY
from consigne.models.values import Role, WaitKind

Guard = tuple[type[Row], str]
"""The model and the id of the row that decides whether another is visible. For example, a call's guard is its task."""


def check(viewer: Viewer, row: Row) -> bool | Guard:
    """Whether the viewer sees the row. If that depends on another row, returns that row's model and id."""
    if isinstance(row, Task):
        return viewer.sees(row)
    if isinstance(row, Goal):
        return viewer.sees_goal(row)
    if isinstance(row, Wait | File):
        # A MEMBER who has no right to the row itself still sees it as a reviewer or an approver of its task.
        return viewer.sees(row) or (viewer.role is Role.MEMBER and (Task, row.task_id))
    if isinstance(row, Prompt) and not viewer.may(Permission.READ_INTERNALS):
        return False
    return (File, row.file_id) if isinstance(row, Delivery) else (Task, ids.task_of(row.id))


def can_resolve_if_known(viewer: Viewer, wait: Wait) -> bool | None:
    """Whether this viewer can close the wait. None if that depends on other rows: then ask `actions.resolves`."""
    if wait.closed_at is not None or TRAITS[wait.kind].closes_by_itself or redaction.is_under_review(wait):
        return False
    if TRAITS[wait.kind].decided_on_a_task:
        return True if viewer.role is Role.ADMIN and viewer.task_id is None else None
    return viewer.may(to_close(wait), wait)


def owned_by(viewer: Viewer, model: type[Row]) -> list[Q]:
    """The condition that selects the viewer's tasks, waits or Goals, in a list. The list is empty if none match."""
    if not viewer.may(Permission.READ_CALLS if model is Goal else Permission.READ):
        return []
    if viewer.task_id:
        return [] if model is Goal else [in_tree(model, viewer.task_id) & _starts_with("path", viewer.task_path)]
    return [Q() if viewer.role is Role.ADMIN else Q(owner=viewer.subject)]


def inbox(viewer: Viewer) -> list[Q]:
    """The conditions that select the viewer's own waits, and those put to the viewer. No wait meets two of them."""
    conditions = owned_by(viewer, Wait)
    if viewer.task_id is None and viewer.role in (Role.MEMBER, Role.REQUESTER):
        kind: dict[str, Any] = {"kind": WaitKind.QUESTION.value} if viewer.role is Role.REQUESTER else {}
        conditions.append(Q(addressee__in=viewer.addresses, owner__not=viewer.subject, **kind))
    return conditions


def in_tree(model: type[Row], id: str) -> Q:
    return _starts_with("id", ids.twin(model.KIND, ids.tree_of(id)))


def _starts_with(column: str, prefix: str) -> Q:
    bounds: dict[str, Any] = {f"{column}__gte": prefix, f"{column}__lt": prefix + AFTER_ANY_KEY}
    return Q(**bounds)
