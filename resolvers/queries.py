"""The queries."""

from collections.abc import Awaitable
from typing import Annotated, Any

import strawberry
from strawberry import ID

from consigne import models
from consigne.engine import restore_hold
from consigne.engine.auth import viewer as access
from consigne.engine.auth.permissions import Permission
from consigne.models import ids
from consigne.models.values import EntryKind, Role
from consigne.resolvers import listing
from consigne.resolvers.context import Info
from consigne.resolvers.conversations import ConversationQueries
from consigne.schema.agents import Agent, Viewer
from consigne.schema.connections import PAGE, After, First, Page, TaskConnection
from consigne.schema.context import Eventually, Loaders, ready
from consigne.schema.cursors import checked_id
from consigne.schema.enums import UsageDimension, WaitKind
from consigne.schema.fields import resolved
from consigne.schema.files import Delivery, WorkingSetFile
from consigne.schema.goals import Goal, GoalConnection
from consigne.schema.inputs import TaskFilter
from consigne.schema.journal import Call, Delegation
from consigne.schema.node import Node
from consigne.schema.outcomes import FollowUp, Proposal, TaskOutcome
from consigne.schema.restore_hold import RestoreHold
from consigne.schema.tasks import Task
from consigne.schema.usage import UsageFilter, UsageReport
from consigne.schema.waits import WaitConnection, type_of

_NODES: dict[str, tuple[type[models.Row], type[Node]]] = {
    model.KIND: (model, node_type)
    for model, node_type in [
        (models.Task, Task),
        (models.Goal, Goal),
        (models.File, WorkingSetFile),
        (models.Delivery, Delivery),
    ]
}


@strawberry.type(description="Reads. What the viewer may not see looks like what does not exist.")
class Query(ConversationQueries):
    @resolved(Node | None, "Any object, by its id.")
    @staticmethod
    async def node(info: Info, id: ID) -> Any:
        node_type, found = await _node(info.context.loaders(info), id.strip())
        # A child's row stands for both a Task and a Delegation, so the type is set on a copy.
        return strawberry.cast(node_type, found.copy() if isinstance(found, models.Row) else found)

    @resolved(Task | None, "One task.")
    @staticmethod
    def task(info: Info, id: ID) -> Eventually[models.Task | None]:
        return info.context.loaders(info).one(models.Task, checked_id(id, models.Task.KIND))

    @resolved(TaskConnection, "The viewer's tasks, newest first.")
    @staticmethod
    def tasks(
        info: Info, filter: TaskFilter | None = None, first: First = PAGE, after: After = None
    ) -> Awaitable[Page]:
        return listing.tasks(info, filter, first, after)

    @resolved(
        WaitConnection,
        "The inbox: the open waits of the viewer's tasks, and those put to it or its groups, oldest first.",
    )
    @staticmethod
    def waits(
        info: Info,
        kinds: Annotated[list[WaitKind] | None, strawberry.argument(description="Only these kinds.")] = None,
        first: First = PAGE,
        after: After = None,
    ) -> Awaitable[Page]:
        return listing.waits(info, kinds, first, after)

    @resolved(UsageReport, "What the viewer's tasks have used. An ADMIN gets everyone's. It outlives deleted tasks.")
    @staticmethod
    def usage(
        info: Info,
        group_by: Annotated[list[UsageDimension] | None, strawberry.argument(description="None: a total only.")] = None,
        filter: UsageFilter | None = None,
        limit: Annotated[int, strawberry.argument(description="The most groups to give, up to 10,000.")] = 1000,
    ) -> Awaitable[object]:
        conditions = vars(filter) if filter else {}
        return info.context.engine.usage(*group_by or (), limit=limit, viewer=info.context.viewer, **conditions)

    @resolved(Goal | None, "One Goal.")
    @staticmethod
    def goal(info: Info, id: ID) -> Eventually[models.Goal | None]:
        return info.context.loaders(info).one(models.Goal, checked_id(id, models.Goal.KIND))

    @resolved(GoalConnection, "The viewer's Goals, newest first.")
    @staticmethod
    def goals(info: Info, first: First = PAGE, after: After = None) -> Awaitable[Page]:
        return listing.goals(info, first, after)

    @resolved(
        list[Agent],
        "Every registered agent. A REQUESTER gets those that it may start, and a SIGNALLER or a confined token none.",
    )
    @staticmethod
    async def agents(info: Info) -> list[models.Agent]:
        context = info.context
        if _sees_catalog(context.viewer) and context.viewer.may(Permission.READ_CALLS):
            return [agent for agent, _ in await context.engine.agents()]
        return await context.engine.reads(context.viewer).agents()

    @resolved(list[str], "The names of the transports that deliver files. Empty for a SIGNALLER or a confined token.")
    @staticmethod
    async def transports(info: Info) -> list[str]:
        return await info.context.engine.transports() if _sees_catalog(info.context.viewer) else []

    @resolved(RestoreHold | None, "Null unless a restored backup holds back some of the viewer's tasks or Goals.")
    @staticmethod
    async def restore_hold(info: Info) -> restore_hold.RestoreHold | None:
        viewer = info.context.viewer
        if not (_sees_catalog(viewer) and viewer.may(Permission.READ_CALLS)):
            return None
        return await restore_hold.current(info.context.engine.db, None if viewer.role is Role.ADMIN else viewer.subject)

    @resolved(Viewer, "Who is making the request.")
    @staticmethod
    def viewer(info: Info) -> access.Viewer:
        return info.context.viewer


def _sees_catalog(viewer: access.Viewer) -> bool:
    return viewer.task_id is None and viewer.may(Permission.READ)


async def _node(load: Loaders, id: str) -> tuple[type[Node], models.Row | Proposal | None]:
    match kind := ids.kind_of(id := checked_id(id)):
        case models.Wait.KIND if wait := await ready(load.one(models.Wait, id)):
            return type_of(wait), wait
        case models.Entry.KIND if entry := await ready(load.one(models.Entry, id)):
            return Call, entry if entry.kind in (EntryKind.CALL, EntryKind.SEND) else None
        case "delegation" if child := await ready(load.one(models.Task, ids.twin(models.Task.KIND, id))):
            return Delegation, child if child.parent_id else None
        case models.Acceptance.KIND if (task := await ready(load.one(models.Task, ids.task_of(id)))) and task.outcome:
            proposals = TaskOutcome(task.id, task.outcome).proposals()
            return FollowUp, next((proposal for proposal in proposals if proposal.id == id), None)
        case _ if kind in _NODES:
            model, node_type = _NODES[kind]
            return node_type, await ready(load.one(model, id))
    return Node, None
