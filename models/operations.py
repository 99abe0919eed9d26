"""Rows that serve operators: notifications to send, and what has been put to a person since a restore."""

from consigne.models.columns import Sparse, integer, json_text, key
from consigne.models.db.row import TreeRow


class Notification(TreeRow):
    """A message for the operator's webhook, kept until it is accepted. Its id is the message's."""

    KIND = "notification"

    wait_id: str | None = key(null=True)
    """The message is dropped if this closes first."""
    body: str = json_text(null=False)
    """The message's type, then its data."""
    created_at: int = integer()
    tries: int = integer()
    due_at: int | None = integer(null=True)
    """The next try. Starting a try moves it on, which keeps other processes off."""

    class Meta:
        table = "consigne_notification"
        indexes = (Sparse(fields=("due_at",)),)


class Clearance(TreeRow):
    """A call or a send that has gone to verification since the last restore. It is named within its task."""

    KIND = "clearance"

    task_id: str = key()

    class Meta:
        table = "consigne_clearance"
