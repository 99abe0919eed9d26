"""Reads of conversations for a viewer. What the viewer may not see looks like what does not exist."""

from consigne.engine import encoding
from consigne.engine.auth.permissions import Permission
from consigne.engine.auth.viewer import Viewer
from consigne.engine.storage.store import Store
from consigne.models import Conversation, Task
from consigne.models.db.database import AFTER_ANY_KEY
from consigne.models.values import Role


def owner_for(viewer: Viewer, owner: str | None) -> str | None:
    """Whose conversations a request means: by default the viewer's own. None if the viewer may not see them."""
    owner = viewer.subject if owner is None else encoding.text(owner)
    reaches = owner == viewer.subject or viewer.role is Role.ADMIN
    return owner if reaches and viewer.task_id is None and viewer.may(Permission.READ) else None


class Conversations:
    def __init__(self, store: Store) -> None:
        self._db = store.db

    async def get(self, viewer: Viewer, id: str, owner: str | None = None) -> Conversation | None:
        """`id` is the conversation's id as its owner chose it, not the id of its row."""
        if (owner := owner_for(viewer, owner)) is None:
            return None
        return await self._db.get(Conversation, Conversation.id_of(owner, id))

    async def latest(
        self, viewer: Viewer, *, first: int, after: str | None = None, owner: str | None = None
    ) -> list[Conversation]:
        """A page of conversations, latest message first. `after` is the `place` of the previous page's last one."""
        if (owner := owner_for(viewer, owner)) is None:
            return []
        before = after or AFTER_ANY_KEY
        return await self._db.select(Conversation, owner=owner, place__lt=before, order="-place", limit=first)

    async def count(self, viewer: Viewer, owner: str | None = None) -> int:
        if (owner := owner_for(viewer, owner)) is None:
            return 0
        return sum((await self._db.count_each(Conversation, "owner", owner=owner)).values())

    async def turns(self, conversation: Conversation, *, last: int, before: str | None = None) -> list[Task]:
        """The latest turns, oldest first. `before` is a turn's `place`.

        The rows are as stored. To show one to a viewer, read it through `Reads`, which redacts its failure.
        """
        latest = await self._db.select(
            Task,
            conversation_id=conversation.name,
            owner=conversation.owner,
            place__lt=before or AFTER_ANY_KEY,
            order="-place",
            limit=last,
        )
        return latest[::-1]
