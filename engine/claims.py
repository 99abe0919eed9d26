"""What a worker gets when it takes a task. This is plain data: `rules/leases.py` checks it."""

from typing import NamedTuple

from consigne.models import Origin, Task
from consigne.models.values import Ceilings


class Lease(NamedTuple):
    """An attempt's right to write, with the revision and the version of the task that it began with."""

    task_id: str
    attempt_id: str
    number: int
    revision: int
    resumable: bool
    version: str | None = None


class Claim(NamedTuple):
    """A task that a worker has taken, with what its attempt needs in order to start."""

    lease: Lease
    task: Task
    origin: Origin | None
    """Set only for the first attempt, which then has nothing to read before it starts."""
    limits: Ceilings | None
    relation_keys: dict[str, str]
    """The keys for finding effects of related trees whose results no agent has seen. See `relations.keys_of`."""
