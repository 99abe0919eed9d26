"""Budgets, the phases that draw on them, and Goals."""

from tortoise.indexes import Index

from consigne.models import values as v
from consigne.models.columns import Sparse, choice, document, flag, integer, json_text, key, link, prose, real
from consigne.models.db.row import LockRow
from consigne.models.journal import Step


class Account(LockRow):
    """A row that holds a budget: a tree or a Goal."""

    limits: v.Ceilings | None = document(v.Ceilings, null=True)
    ceiling: v.Ceilings | None = document(v.Ceilings, null=True)
    """The limits that the agent, an admin or a reviewer set. The owner's own limits stay within them."""
    recorded: v.Amounts = document(v.Amounts, default=v.Amounts())
    reserved: v.Amounts = document(v.Amounts, default=v.Amounts())

    class Meta:
        abstract = True


class Phase(Step):
    """A `ctx.phase` block that the budget had room for. Its id is made from its task and its slot."""

    KIND = "phase"

    unspent: v.Amounts = document(v.Amounts)
    held: v.Amounts = document(v.Amounts, default=v.Amounts())
    """The amount that this phase adds to its account's `reserved`."""
    held_in: str | None = link()
    """The task's id, while the phase holds a reservation."""
    ended: bool = flag()

    class Meta:
        table = "consigne_phase"
        indexes = (Index(fields=("task_id", "id")), Sparse(fields=("held_in",)))


class Goal(Account):
    """A standing objective that starts a root task, called a cycle, on a schedule."""

    KIND = "goal"

    owner: str = prose()
    agent: str = prose()
    objective: str = prose()
    input: str | None = json_text()
    contract: v.Contract = document(v.Contract)
    labels: tuple[str, ...] | None = document(tuple[str, ...], null=True)
    cron: str | None = prose(null=True)
    timezone: str = prose()
    every_seconds: float | None = real()
    max_cycles: int | None = integer(null=True)
    shares_budget: bool = flag()
    created_at: int = integer()

    updates: int | None = integer(null=True)
    """How often its definition has been changed. None: never."""

    state: v.GoalState = choice(v.GoalState)
    state_reason: str | None = prose(null=True)
    """Why it is not ACTIVE, as a sentence for a person."""
    next_cycle_at: int | None = integer(null=True)
    due_at: int | None = integer(null=True)
    """`next_cycle_at`, while a cycle could start."""
    cycles: int = integer()
    failures: int = integer()
    """Failed cycles in a row."""
    cycle_id: str | None = key(null=True)
    """The id of its unfinished cycle, if it has one."""
    ended_at: int | None = integer(null=True)
    """When the last cycle ended."""
    restored_at: int | None = integer(null=True)
    """Set if the hold after a restore paused it, until someone changes its state."""
    previous_outcome: v.StoredOutcome | None = document(v.StoredOutcome, null=True)

    @property
    def revision(self) -> int:
        return 1 + (self.updates or 0)

    class Meta:
        table = "consigne_goal"
        indexes = (Index(fields=("owner", "id")), Sparse(fields=("due_at",)))
