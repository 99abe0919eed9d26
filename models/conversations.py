"""Conversations. Their turns are the root tasks that have the same owner and conversation id."""

from tortoise.indexes import Index

from consigne.models.columns import document, escape, integer, key, prose
from consigne.models.db.row import LockRow
from consigne.models.tasks import Task

UNFINISHED = 2**62
"""The `turn_version` of an unfinished turn. It is above every real version, so the turn always counts as changed."""


class Conversation(LockRow):
    """A chat. Its lock orders its turns and their endings across all processes. It is erased with its last turn."""

    KIND = "conversation"

    owner: str = prose()
    name: str = prose()
    """The id that its owner chose."""
    turns: int = integer()
    created_at: int = integer()
    place: str = key()
    """The place of its latest turn."""
    last_message_at: int = integer()
    version: int = integer()
    """Grows when a turn is added, ends, is retried, changes after its end or is deleted."""
    deleted_version: int = integer()
    """The version at which a turn was last deleted."""
    readers: tuple[str, ...] = document(tuple[str, ...], default=())
    """The places of the unfinished turns that have read the history."""

    class Meta:
        table = "consigne_conversation"
        indexes = (Index(fields=("owner", "place")),)

    @staticmethod
    def id_of(owner: str, name: str) -> str:
        """The id spells out both parts, so that a migration's SQL can build it. Their lengths keep it unambiguous."""
        owner, name = escape(owner), escape(name)
        return f"{Conversation.KIND}_{len(owner)}:{owner}{len(name)}:{name}"

    def advance(self, now: int) -> int:
        """Returns the next version. Versions follow the clock, so they still grow if the id is used again."""
        self.version = max(self.version + 1, now)
        return self.version

    def note_change(self, turn: Task, now: int) -> None:
        version = self.advance(now)
        turn.turn_version = version if turn.finished else UNFINISHED
