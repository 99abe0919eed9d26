"""Rows that belong to no tree: what is deployed, who may call it, and what must outlive a task."""

from typing import NamedTuple

from tortoise.indexes import Index

from consigne.models import values as v
from consigne.models.columns import Sparse, choice, document, flag, integer, json_text, key, prose
from consigne.models.db.row import LockRow, Row


class AgentVersion(NamedTuple):
    name: str | None
    """None for the agent as it was declared with no version."""
    resumable: bool
    amendable: bool


class Agent(LockRow):
    """An agent that some worker registered. Its id is made from its name."""

    KIND = "agent"

    name: str = prose()
    description: str | None = prose(null=True)
    input_schema: str | None = json_text()
    resumable: bool = flag()
    amendable: bool = flag()
    reviewers: str | None = prose(null=True)
    callers: v.Callers | None = document(v.Callers, null=True)
    """Who may start it. Null means members."""
    limits: v.Ceilings | None = document(v.Ceilings, null=True)
    concurrency: int | None = integer(null=True)
    running: int = integer()
    """How many of its running attempts count towards `concurrency`."""
    version: str | None = prose(null=True)
    """The version that new tasks get. The columns above describe that one."""
    versions: tuple[AgentVersion, ...] | None = document(tuple[AgentVersion, ...], null=True)
    """The versions that workers have registered, in the order in which they first did."""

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
    versions: dict[str, tuple[str | None, ...]] | None = document(dict[str, tuple[str | None, ...]], null=True)
    """For each of its agents that has versions: those that it runs, in the order in which they were declared."""
    online_until: int = integer()
    commits: int = integer()
    """Grows with each of its commits. If the reply to a commit is lost, this tells whether it took effect."""

    class Meta:
        table = "consigne_process"

    def versions_of(self, agent: str) -> tuple[str | None, ...]:
        """The versions of the agent that this process runs. The last is the one that it would give to new tasks."""
        return (self.versions or {}).get(agent, (None,)) if agent in self.agents else ()


class Permit(NamedTuple):
    """One call's share of a throttle."""

    since: int
    attempt_id: str | None = None
    """None while it is kept for a task that has been woken and has yet to run."""
    started: bool = False
    """Until the call is known to have started, it counts against the rate at every moment."""


class Throttle(LockRow):
    """The rate and concurrency limit of a tool or a model, and what all workers are using of it."""

    KIND = "throttle"

    concurrency: int | None = integer(null=True)
    calls: int | None = integer(null=True)
    period: int = integer()
    permits: dict[str, Permit] = document(dict[str, Permit])
    starts: tuple[tuple[int, int], ...] = document(tuple[tuple[int, int], ...], default=())
    """The calls that started within the last period, in groups: when each group's last one started, and how many."""
    waiting: int = integer()
    """Grows by one with each wait that opens for a permit. It is reset to 0 once no such wait is open."""

    class Meta:
        table = "consigne_throttle"


class Token(Row):
    """An access token. Only the hash of its secret is stored."""

    KIND = "token"

    secret_hash: str = key()
    subject: str = prose()
    role: v.Role = choice(v.Role)
    group_names: tuple[str, ...] | None = document(tuple[str, ...], null=True)
    task_id: str | None = key(null=True)
    task_path: str = key(default="")
    issuer_ids: tuple[str, ...] = document(tuple[str, ...], default=())
    """The ids of the token that created this one, of the token that created that one, and so on."""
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
    """The record of a request that came with a key. Its id is made from the owner, the operation and the key."""

    KIND = "key"

    input_digest: str = key()
    result_id: str = key()
    """The id of what the request made or changed. A bulk action keeps its extent or its next cursor here."""
    received_at: int | None = integer(null=True)
    """Set for a request that changes something, so that retention erases the row. A creation's key is kept."""

    class Meta:
        table = "consigne_idempotency_key"
        indexes = (Sparse(fields=("received_at",)),)


class Tombstone(Row):
    """A deleted task, kept briefly so that lists on other servers drop it. It shares the task's key."""

    KIND = "tombstone"

    owner: str = prose()
    path: str = key(default="")
    changed_at: int = integer()

    class Meta:
        table = "consigne_tombstone"
        indexes = (Index(fields=("changed_at",)),)
