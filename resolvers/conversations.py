"""The queries and the subscription of conversations."""

from collections.abc import AsyncGenerator, Awaitable
from contextlib import aclosing
from functools import partial
from operator import attrgetter
from typing import Annotated

import strawberry
from strawberry import Parent

from consigne import models
from consigne.engine.conversations import owner_for
from consigne.engine.errors import not_found
from consigne.engine.live.conversation_updates import Reset, TurnChanged, Update
from consigne.engine.live.subscriptions import Watch
from consigne.resolvers.context import Info
from consigne.resolvers.executor.pending_messages import PendingMessages
from consigne.schema.connections import PAGE, After, First, Page
from consigne.schema.conversations import Change, Conversation, ConversationConnection, ConversationUpdate
from consigne.schema.cursors import conversation_cursor, conversation_version, place_cursor
from consigne.schema.fields import resolved, without_null_defaults

ConversationId = Annotated[str, strawberry.argument(description="The id that the conversation's owner chose.")]
Owner = Annotated[str | None, strawberry.argument(description="For an admin: whose. Default: the viewer's own.")]
Cursor = Annotated[str | None, strawberry.argument(description="The last cursor that you have. Default: a reset.")]


@strawberry.type
class ConversationQueries:
    @resolved(Conversation | None, "One conversation. Null until its first message.")
    @staticmethod
    def conversation(info: Info, id: ConversationId, owner: Owner = None) -> Awaitable[models.Conversation | None]:
        return info.context.engine.conversations.get(info.context.viewer, id, owner)

    @resolved(ConversationConnection, "The viewer's conversations. The one with the newest message comes first.")
    @staticmethod
    async def conversations(info: Info, owner: Owner = None, first: First = PAGE, after: After = None) -> Page:
        conversations, viewer = info.context.engine.conversations, info.context.viewer
        after = None if after is None else place_cursor(after)
        rows = await conversations.latest(viewer, first=first + 1, after=after, owner=owner)
        count = partial(conversations.count, viewer, owner)
        return Page(rows[:first], len(rows) > first, after is not None, count, attrgetter("place"))


@strawberry.type
class ConversationSubscriptions:
    @without_null_defaults
    @strawberry.subscription(  # type: ignore[untyped-decorator]
        graphql_type=ConversationUpdate,
        description="The turns that changed after the cursor and every unfinished turn, then live changes."
        " It never completes, and can start before the first message.",
    )
    @staticmethod
    async def conversation_changed(
        watch: Parent[Watch], info: Info, id: ConversationId, owner: Owner = None, after: Cursor = None
    ) -> AsyncGenerator[PendingMessages, None]:
        if (owner := owner_for(info.context.viewer, owner)) is None:
            raise not_found("conversation")
        row_id = models.Conversation.id_of(owner, id)
        version = None if after is None else conversation_version(after, row_id)
        async with aclosing(watch.conversations.follow(owner, id, version)) as updates:
            async for update in updates:
                yield PendingMessages(partial(_changes, info, row_id, update), split=_single_events)


async def _changes(info: Info, row_id: str, update: Update) -> list[Change]:
    cursor = conversation_cursor(row_id, update.version)
    if isinstance(update, Reset):
        return [Change(cursor, reset=True, conversation=update.conversation)]
    if isinstance(update, TurnChanged):
        # The message shows the turn's text up to this row's last event, so the next chunks start after it.
        tree = await info.context.loaders(info).tree(update.task_id)
        update.events_seen = tree.events
        return [Change(cursor, turn_id=update.task_id, whole_turn=True)]
    return [Change(cursor, turn_id=update.task_id, chunks=update.chunks, progress=update.progress)]


def _single_events(change: Change) -> list[Change]:
    chunks = [Change(change.cursor, turn_id=change.turn_id, chunks=[chunk]) for chunk in change.chunks]
    progress = [Change(change.cursor, turn_id=change.turn_id, progress=[message]) for message in change.progress]
    return chunks + progress or [change]
