"""Rows that belong to no tree: what is deployed, who may call it, and what must outlive a task."""

from tortoise.indexes import Index

from consigne.models import values as v
from consigne.models.columns import choice, document, flag, integer, json_text, key, prose
from consigne.models.db.row import LockRow, Row


class Agent(LockRow):
    """An agent that some worker registered. Its id is made from its name."""

    KIND = "agent"

    name: str = prose()
    description: str | None = prose(null=True)
    input_schema: str | None = json_text()
    resumable: bool = flag()
    amendable: bool = flag()
    concurrency: int | None = integer(null=True)
    running: int = integer()
    """Its capped attempts."""

    class Meta:
        table = "consigne_agent"


class Transport(Row):
    """A transport that some worker registered. Its id is made from its name."""

    KIND = "transport"

    name: str = prose()
    recipients: tuple[str, ...] = document(tuple[str, ...])
    """Patterns for the `to` addresses that it accepts."""
    needs_recipient: bool = flag()

    class Meta:
        table = "consigne_transport"


class Process(Row):
    """A running engine."""

    KIND = "process"

    agents: tuple[str, ...] = document(tuple[str, ...], default=())
    transports: tuple[str, ...] | None = document(tuple[str, ...], null=True)
    online_until: int = integer()
    commits: int = integer()
    """Moves with each of its commits, so it can tell whether one whose acknowledgement was lost took effect."""

    class Meta:
        table = "consigne_process"


class Token(Row):
    KIND = "token"

    secret_hash: str = key()
    subject: str = prose()
    role: v.Role = choice(v.Role)
    task_id: str | None = key(null=True)
    task_path: str = key(default="")
    issuer_ids: tuple[str, ...] = document(tuple[str, ...], default=())
    """The token that minted it, and so on upwards."""
    created_at: int = integer()
    expires_at: int | None = integer(null=True)
    revoked_at: int | None = integer(null=True)
    revoked_by: str | None = prose(null=True)

    class Meta:
        table = "consigne_token"


class Secret(Row):
    """A value that all servers share, such as the key that signs download links."""

    KIND = "secret"

    value: str = key()

    class Meta:
        table = "consigne_secret"


class IdempotencyKey(Row):
    """Its id is made from the owner, the operation and the key."""

    KIND = "key"

    input_digest: str = key()
    result_id: str = key()

    class Meta:
        table = "consigne_idempotency_key"


class Tombstone(Row):
    """A deleted task, kept briefly so that lists on other servers drop it. It shares the task's key."""

    KIND = "tombstone"

    owner: str = prose()
    path: str = key(default="")
    changed_at: int = integer()

    class Meta:
        table = "consigne_tombstone"
        indexes = (Index(fields=("changed_at",)),)
