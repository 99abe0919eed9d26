"""Conversations, their turns, and the updates that keep a chat current."""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Annotated, TypeAlias

import strawberry
from strawberry import ID, Parent

from consigne import models
from consigne.models import ids
from consigne.models.db.database import AFTER_ANY_KEY
from consigne.models.values import WaitState
from consigne.schema.connections import PAGE, Page, connection
from consigne.schema.context import Info, loaders, ready
from consigne.schema.contracts import origin_of
from consigne.schema.cursors import conversation_cursor, place_cursor
from consigne.schema.events import OutputChunk, ProgressMessage
from consigne.schema.fields import derived, plain, related, required, resolved
from consigne.schema.files import WorkingSetFile
from consigne.schema.scalars import Moment
from consigne.schema.tasks import Task
from consigne.schema.waits import Wait

ConversationRow: TypeAlias = Parent[models.Conversation]
TurnRow: TypeAlias = Parent[models.Task]


@strawberry.type(description="A message, and the root task that it started.")
class Turn:
    id: ID = plain("The id of its task.")
    place: str = plain("Compare it as a string to sort a conversation's turns, oldest first.", name="position")
    created_at: Moment = plain("When the message was stored.", name="sentAt")
    task: Task = required("The task. Its `outputs` and `outcome` are the answer.", models.Task, lambda task: task.id)

    @resolved(str, "The message, verbatim.")
    @staticmethod
    async def text(task: TurnRow, info: Info) -> str:
        return (await origin_of(task, info)).request

    @resolved(list[WorkingSetFile], "The files that came with the message.")
    @staticmethod
    async def files(task: TurnRow, info: Info) -> list[models.File]:
        return await loaders(info).many(models.File, (await origin_of(task, info)).file_ids or ())

    @resolved(list[Wait], "The open waits of the task and of its descendants, oldest first.")
    @staticmethod
    async def waits(task: TurnRow, info: Info) -> list[models.Wait]:
        load = loaders(info)
        tree = await load.tree(task.id)
        if tree.tasks > 1:
            in_tree = ids.twin(models.Wait.KIND, tree.id)
            found = load.under(models.Wait, "state", WaitState.OPEN, order="place", id__startswith=in_tree)
        else:
            found = load.under(models.Wait, "open_in", task.id, order="place")
        return await load.many(models.Wait, [wait.id for wait in await ready(found)])


TurnConnection = connection("Turn", Turn, "turns")


@strawberry.type(description="The root tasks that one owner created under one conversation id.")
class Conversation:
    name: str = plain("The id that its owner chose. Another owner can use the same one.", name="id")
    owner: str = plain("The subject that it belongs to.")
    created_at: Moment = plain("When its first message was stored.")
    last_message_at: Moment = plain("When its latest message was stored.")
    cursor: str = derived(
        "Pass it to `conversationChanged` to miss nothing since this snapshot.",
        lambda conversation: conversation_cursor(conversation.id, conversation.version),
    )

    @resolved(str, "The title of its first task.")
    @staticmethod
    async def title(conversation: ConversationRow, info: Info) -> str:
        first = await _turns(conversation, info, order="place", limit=1, before=None)
        return first[0].title if first else ""

    @resolved(TurnConnection, "Its latest turns, oldest first.")
    @staticmethod
    async def turns(
        conversation: ConversationRow,
        info: Info,
        last: Annotated[int, strawberry.argument(description="How many of the latest.")] = PAGE,
        before: Annotated[str | None, strawberry.argument(description="The `startCursor` of the page after.")] = None,
    ) -> Page:
        async def count() -> int:
            return conversation.turns

        before = None if before is None else place_cursor(before)
        latest = await _turns(conversation, info, order="-place", limit=last + 1, before=before)
        return Page(latest[:last][::-1], before is not None, len(latest) > last, count, attrgetter("place"))


async def _turns(
    conversation: models.Conversation, info: Info, *, order: str, limit: int, before: str | None
) -> list[models.Task]:
    where = {"owner": conversation.owner, "place__lt": before or AFTER_ANY_KEY}
    return await ready(
        loaders(info).under(models.Task, "conversation_id", conversation.name, order=order, limit=limit, **where)
    )


ConversationConnection = connection("Conversation", Conversation, "conversations")


@dataclass(slots=True)
class Change:
    """The object behind a ConversationUpdate."""

    cursor: str
    reset: bool = False
    conversation: models.Conversation | None = None
    turn_id: str | None = None
    whole_turn: bool = False
    chunks: Sequence[models.Event] = ()
    progress: Sequence[models.Event] = ()


@strawberry.type(description="One of three things: a reset, a whole turn, or more text and progress for a turn.")
class ConversationUpdate:
    cursor: str = plain("Subscribe after it to go on from here.")
    reset: bool = plain("If true, replace your copy with `conversation`: turns were deleted, or you are far behind.")
    conversation: Conversation | None = plain("Set in a reset, unless the conversation has no turn.")
    turn_id: ID | None = plain("The turn that this is about. Null in a reset.")
    turn: Turn | None = related(
        "Replace your copy of the turn with this one, streamed text included, or add it by its `position`.",
        models.Task,
        lambda change: change.turn_id if change.whole_turn else None,
    )
    chunks: list[OutputChunk] = plain("Streamed text that continues the `outputs` of the turn's task.")
    progress: list[ProgressMessage] = plain("New progress messages of the turn's task and of its descendants.")
