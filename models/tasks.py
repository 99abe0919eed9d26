"""Trees, tasks, and what is attached to a task outside its journal."""

from tortoise.indexes import Index
from tortoise.migrations.constraints import CheckConstraint

from consigne.models import columns
from consigne.models import values as v
from consigne.models.budgets import Account
from consigne.models.columns import Sparse, choice, document, flag, integer, json_text, key, link, prose
from consigne.models.db.row import TreeRow


class Tree(Account):
    """The lock, the event counter and the budget of a root task and its descendants."""

    KIND = "tree"

    version: int = integer()
    """Grows with every commit that changes anything in the tree."""
    events: int = integer()
    """The number of its latest event."""
    tasks: int = integer()
    next_task_number: int | None = integer(null=True)
    """Null until a task delegates. It runs ahead of `tasks` when numbers are reserved and not used."""
    files: int = integer()
    pending_deliveries: int = integer()
    goal_id: str | None = key(null=True)
    shares_budget: bool = flag()
    """The Goal's budget applies in place of the tree's."""
    least_needed: v.Amounts | None = document(v.Amounts, null=True)
    """A lower bound on what the open BUDGET waits of the tree need. Null if there is no such wait."""
    heir_id: str | None = key(null=True)
    """The successor's tree, if it took over this budget."""
    restored_at: int | None = integer(null=True)
    """Set if the tree comes from a backup. In that case, its effects are verified before they start."""
    gave_up_at: int | None = integer(null=True)
    """When a task in the tree last gave up on a child. While null, new calls skip the search for its effects."""
    family_ids: tuple[str, ...] | None = document(tuple[str, ...], null=True)
    """The other trees that are linked to this one by forks, directly or not."""
    finished_turn_of: str | None = key(null=True)
    """The conversation's id, while the root task is a finished turn of that conversation."""

    class Meta:
        table = "consigne_tree"


class Task(TreeRow):
    """A root task or a delegated one. `Origin` holds its request, and `Entry` and `Wait` its journal."""

    KIND = "task"

    root_id: str = key()
    parent_id: str | None = link()
    path: str = key(default="")
    """Empty for a root. A task's descendants are the tasks of its tree whose path starts with its own."""
    place: str = key()
    """Its sort key in lists of tasks: the time of its creation, then its id. See `ids.place`."""
    owner: str = prose()
    reviewers: str | None = prose(null=True)
    """The addressee of its verifications, and of its approvals that name nobody else."""
    shown_to: tuple[str, ...] | None = columns.small_document(tuple[str, ...])
    """The other addressees to whom an approval or a verification has been put. They may read the task."""
    effects_reviewed: int | None = integer(null=True)
    """1 if agent code, and not only the owner's contract, asked for its effects to be approved."""
    agent: str = prose()
    version: str | None = prose(null=True)
    """The version of its agent that runs it."""
    title: str = prose()
    contribution: str | None = prose(null=True)
    conversation_id: str | None = prose(null=True)
    contract: v.Contract = document(v.Contract)
    priority: int = integer()
    labels: tuple[str, ...] | None = document(tuple[str, ...], null=True)
    goal_id: str | None = key(null=True)
    cycle: int | None = integer(null=True)
    replaces_id: str | None = key(null=True)
    forked_from_id: str | None = key(null=True)
    lineage: str | None = key(null=True)
    """For a root in a chain of replacements or follow-ups: the first tree of the chain, or its Goal."""
    created_at: int = integer()

    state: v.TaskState = choice(v.TaskState)
    changed_at: int = integer()
    finished_at: int | None = integer(null=True)
    queue: str | None = key(null=True)
    """While QUEUED: the task's queue. There is one for each agent, version and owner."""
    rank: str | None = key(null=True)
    """While QUEUED: its position in that queue."""
    ready: bool = flag()
    """Whether a run would have something to do."""
    wakes: int = integer()
    """How many of its waits have closed with a result for the agent. A run that has seen fewer may not suspend."""
    open_waits: int = integer()
    holds: int = integer()
    """How many open waits keep the task from starting at all."""
    live_children: int = integer()
    revision: int = integer()
    applied_revision: int = integer()
    """`revision` grows with each amendment. `applied_revision` is the latest that a run has started with."""
    retries: int = integer()
    plan_version: int = integer()
    signals: int = integer()
    sends: int = integer()
    late_replies: int = integer()
    """These three count the task's rows of each kind, and so give the next one its number."""
    unreached: tuple[int, ...] | None = columns.small_document(tuple[int, ...])
    """The numbers of the recorded effects and delegations that its run had not come to when it last waited."""

    attempts: int = integer()
    attempt_id: str | None = key(null=True)
    """The attempt that holds the lease."""
    crashes: int = integer()
    """Abandoned attempts in a row that recorded nothing."""
    unproven: bool = flag()
    """True while calls of the last attempt may still be running, because its worker has not reported their end."""

    pauses: tuple[v.Pause, ...] | None = document(tuple[v.Pause, ...], null=True)
    paused_at: int | None = integer(null=True)
    stop: v.TaskState | None = choice(v.TaskState, null=True)
    """The state that the task takes once nothing in its subtree runs."""
    stopped_by: str | None = prose(null=True)
    stop_reason: str | None = prose(null=True)
    collateral: bool = flag()
    """True if it was cancelled only because an ancestor failed. Retrying that ancestor reopens it."""
    given_up_at: int | None = integer(null=True)
    """For a child: when it failed or was cancelled, or its parent stopped waiting for it."""
    stop_proof: v.StopProof | None = document(v.StopProof, null=True)
    replaced_by_id: str | None = key(null=True)
    outcome: v.StoredOutcome | None = document(v.StoredOutcome, null=True)
    failure: v.Failure | None = document(v.Failure, null=True)

    in_chat: bool | None = flag(null=True)
    """True if `messageSend` started it, or the task that it replaces or follows up. Models then get the history."""
    turn_version: int | None = integer(null=True)
    """For a turn of a conversation: the conversation's version when it last changed, or `UNFINISHED`."""
    turn_endings: tuple[v.TurnEnding, ...] | None = document(tuple[v.TurnEnding, ...], null=True)
    history_cut: v.HistoryCut | None = document(v.HistoryCut, null=True)
    """Set when the task first reads its history."""

    class Meta:
        table = "consigne_task"
        indexes = (
            Index(fields=("place",)),
            Index(fields=("owner", "place")),
            Index(fields=("state", "place")),
            Index(fields=("agent", "place")),
            Index(fields=("changed_at",)),
            Sparse(fields=("parent_id", "id")),
            Sparse(fields=("queue", "rank")),
            Sparse(fields=("conversation_id", "place")),
            Sparse(fields=("conversation_id", "owner", "place")),
            Sparse(fields=("conversation_id", "owner", "turn_version")),
            Sparse(fields=("goal_id", "place")),
        )
        constraints = (
            CheckConstraint(
                name="consigne_task_state",
                check="(state = 'COMPLETED') = (outcome IS NOT NULL) AND (state = 'QUEUED') = (queue IS NOT NULL)"
                " AND (finished_at IS NULL OR attempt_id IS NULL AND live_children = 0) AND open_waits >= 0",
            ),
        )

    @property
    def finished(self) -> bool:
        return self.finished_at is not None


class Origin(TreeRow):
    """What a task was asked, verbatim. It shares the task's key and never changes."""

    KIND = "origin"

    task_id: str = key()
    request: str = prose()
    context: str | None = prose(null=True)
    input: str | None = json_text()
    channel: str | None = prose(null=True)
    messages: tuple[v.StoredMessage, ...] | None = document(tuple[v.StoredMessage, ...], null=True)
    file_ids: tuple[str, ...] | None = document(tuple[str, ...], null=True)
    previous_outcome: v.StoredOutcome | None = document(v.StoredOutcome, null=True)
    search: str = prose()
    """The words of the title and the request, as `words.searchable` gives them."""
    place: str = key(null=True)
    """The task's place, so that a search can sort its matches without reading their tasks. It is always set."""

    class Meta:
        table = "consigne_origin"


class Attempt(TreeRow):
    """One worker's lease on a task, and what came of it. Attempts are numbered within their task, from 1."""

    KIND = "attempt"

    task_id: str = key()
    number: int = integer()
    state: v.AttemptState = choice(v.AttemptState)
    worker: str = prose()
    started_at: int = integer()
    heartbeat_at: int = integer()
    lease_expires_at: int | None = integer(null=True)
    ended_at: int | None = integer(null=True)
    abandoned_at: int | None = integer(null=True)
    error: str | None = prose(null=True)
    redacted: dict[str, str] | None = columns.small_document(dict[str, str])
    """For each column that quotes a tool's unexpected exception: the column's text without the exception's message."""
    metered_at: int = integer()
    """The running time up to this moment has been charged to the budget."""
    recorded: bool = flag()
    """Whether it added to the journal. If so, its crash does not count towards CRASH_LOOP."""
    capped: bool = flag()
    """Whether it counts towards its agent's limit on concurrency."""
    running_in: str | None = link()
    """The tree's id, while the attempt is RUNNING."""

    class Meta:
        table = "consigne_attempt"
        indexes = (
            Index(fields=("task_id", "id")),
            Sparse(fields=("lease_expires_at",)),
            Sparse(fields=("running_in",)),
            Sparse(fields=("abandoned_at",)),
        )
        constraints = (
            CheckConstraint(
                name="consigne_attempt_lease", check="(state = 'RUNNING') = (lease_expires_at IS NOT NULL)"
            ),
        )


class Amendment(TreeRow):
    """A change to a running task's request. It is numbered within its task by the revision that it made."""

    KIND = "amendment"

    task_id: str = key()
    revision: int = integer()
    text: str = prose()
    file_ids: tuple[str, ...] = document(tuple[str, ...])
    author: str = prose()
    created_at: int = integer()
    applied_at: int | None = integer(null=True)
    wakes: int = integer()
    """`Task.wakes` when it was made. A wait whose `wake` is no higher was answered before the amendment."""

    class Meta:
        table = "consigne_amendment"
        indexes = (Index(fields=("task_id", "id")),)


class Plan(TreeRow):
    """One version of a task's plan. It is numbered within its task by that version."""

    KIND = "plan"

    task_id: str = key()
    version: int = integer()
    steps: tuple[v.PlanStep, ...] = document(tuple[v.PlanStep, ...])
    author: str = prose()
    reason: str | None = prose(null=True)

    class Meta:
        table = "consigne_plan"


class Acceptance(TreeRow):
    """An accepted follow-up. Its id is the follow-up's: numbered within the task by its position in the outcome."""

    KIND = "followup"

    new_task_id: str = key()

    class Meta:
        table = "consigne_acceptance"


class LateReply(TreeRow):
    """A reply or a result that came too late to be used. It is kept for people to read."""

    KIND = "late"

    task_id: str = key()
    author: str = prose()
    content: str | None = json_text()
    redacted: dict[str, str] | None = columns.small_document(dict[str, str])
    """For each column that quotes a tool's unexpected exception: the column's text without the exception's message."""
    at: int = integer()

    class Meta:
        table = "consigne_late_reply"
        indexes = (Index(fields=("task_id", "id")),)
