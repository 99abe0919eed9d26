"""Rows that serve operators: notifications to send, and what is known about restores."""

from typing import ClassVar

from consigne.models.columns import Sparse, document, flag, integer, json_text, key, prose
from consigne.models.db.row import Row, TreeRow


class Notification(TreeRow):
    """A message for the operator's webhook, kept until it is accepted. Its id is the message's."""

    KIND = "notification"

    wait_id: str | None = key(null=True)
    """The message is dropped if this wait closes before it is sent."""
    body: str = json_text(null=False)
    """The message's type, then its data."""
    created_at: int = integer()
    tries: int = integer()
    due_at: int | None = integer(null=True)
    """When to try next. A process postpones this when it starts a try, so that no other process sends it meanwhile."""

    class Meta:
        table = "consigne_notification"
        indexes = (Sparse(fields=("due_at",)),)


class RestoreState(Row):
    """The one row that says where the database was last written, and how far the latest restore's hold has got."""

    KIND = "restore"
    ID: ClassVar[str] = f"restore_{'0' * 28}"

    identity: str = key()
    timeline: str = key()
    commits: int = integer()
    """These three are the database's `Location` as last accepted. Only SQLite counts commits."""

    failover_timeline: str | None = key(null=True)
    """The new timeline, while processes check that their commits reached it."""
    failover_at: int = integer()
    awaited: tuple[str, ...] = document(tuple[str, ...], default=())
    """The processes that were running at the failover."""
    vouched: tuple[str, ...] = document(tuple[str, ...], default=())
    """The processes that have found their last commit on the new timeline."""

    restored_at: int = integer()
    """When the latest hold began, or 0."""
    evidence: str | None = prose(null=True)
    in_force: bool = flag()
    """True from the start of a hold until an operator says that nothing was lost."""
    held_up_to: str | None = key(null=True)
    """While the hold is being applied, the last Goal or task that it has reached."""
    trees: int = integer()
    goals: int = integer()
    """`trees` and `goals` count how many of each the hold has reached."""

    class Meta:
        table = "consigne_restore_state"


class Clearance(TreeRow):
    """A call or a send that has gone to verification since the last restore. Its id is made from its task."""

    KIND = "clearance"

    task_id: str = key()

    class Meta:
        table = "consigne_clearance"
