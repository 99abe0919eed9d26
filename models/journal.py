"""What a task did and waited for, and the events that report it."""

from tortoise.indexes import Index
from tortoise.migrations.constraints import CheckConstraint

from consigne.models import columns
from consigne.models import values as v
from consigne.models.columns import Sparse, choice, document, flag, integer, json_text, key, link, prose, real
from consigne.models.db.row import TreeRow
from consigne.models.slots import Slot


class Step(TreeRow):
    """Something that an agent awaits and a replay hands back."""

    task_id: str = key()
    slot: Slot = columns.slot()
    """How a replay recognises it."""
    turn: int | None = integer(null=True)
    """Its position in the order in which the agent received results. Null until the agent has received this one."""
    superseded: bool = flag()
    """A replay passes over it and does the step again."""

    class Meta:
        abstract = True


class Entry(Step):
    """A call, a send, a delegation, or a note of something else that the agent read or did."""

    KIND = "call"
    FIRST_SEND = 0xC00000
    """Sends are numbered from here within their task, clear of the numbers that a run gives its entries."""

    kind: v.EntryKind = choice(v.EntryKind)
    name: str = prose()
    effect: v.Effect = choice(v.Effect, default=v.Effect.READ)
    state: v.CallState = choice(v.CallState)
    arguments: str | None = json_text()
    proposed_arguments: str | None = json_text()
    """What the agent asked for, if a person approved the call with other arguments."""
    result: str | None = json_text()
    result_schema: str | None = json_text()
    error: str | None = prose(null=True)
    redacted: dict[str, str] | None = columns.small_document(dict[str, str])
    """For each column that quotes a tool's unexpected exception: the column's text without the exception's message."""
    raised: str | None = key(null=True)
    """The class of the error that the agent gets. A verdict changes `state`, never an error that the agent saw."""
    error_type: v.ErrorType | None = document(v.ErrorType, null=True)
    """Set if the tool raised a subclass of the class in `raised`."""
    retry_after: float | None = real()
    key: str | None = key(null=True)
    subject_id: str | None = link()
    """The child of a delegation; the delivery of a send."""
    tries: int = integer()
    attempt: int = integer()
    started_at: int = integer()
    ended_at: int | None = integer(null=True)
    """Set only once the tool is known to have stopped running."""
    returned: bool = flag()
    """True if the tool returned, but its result could not be stored."""
    escaped: bool = flag()
    """The agent did not catch its EffectUnknown, so a replay verifies it in place."""
    set_aside: bool = flag()
    """A replay need not reach it any more, for example because a person approved a divergence that left it behind."""
    verification: v.StoredVerification | None = document(v.StoredVerification, null=True)
    running_in: str | None = link()
    """The task's id, while the call is STARTED. An effect keeps it until the agent gets its result."""
    doubted_in: str | None = link()
    """The tree's id, while the effect is unseen: it may have happened, and no agent has been given its result."""
    lineage: str | None = columns.key(null=True)
    conversation: str | None = prose(null=True)
    """Set while the effect is unseen, like `lineage`. Tasks of the same lineage or conversation find it by these."""
    unseen: v.Unseen | None = document(v.Unseen, null=True)
    same_as_id: str | None = columns.key(null=True)
    """The earlier call whose result this entry gives to the agent, or whose key it shares."""
    action: str | None = link()
    """The key by which other tasks find an effect that they might repeat. See `repeats.action_of`."""
    probe_agent: str | None = prose(null=True)
    """The task's agent, if the tool has a probe: a worker for that agent can ask it."""
    probe_due_at: int | None = integer(null=True)
    copied_from_id: str | None = columns.key(null=True)
    """In a fork: the entry of another task that this is a copy of. Nothing ran for the copy."""

    class Meta:
        table = "consigne_entry"
        indexes = (
            Index(fields=("task_id", "id")),
            Sparse(fields=("running_in",)),
            Sparse(fields=("doubted_in",)),
            Sparse(fields=("lineage",)),
            Sparse(fields=("conversation",)),
            Sparse(fields=("action",)),
            Sparse(fields=("probe_due_at",)),
        )

    @property
    def number(self) -> int:
        """Its position in its task's journal."""
        return int(self.id[-6:], 16)


class Wait(Step):
    """Something that a task waits for. Its id is made from the task and its slot, so a replay finds the same wait."""

    KIND = "wait"

    kind: v.WaitKind = choice(v.WaitKind)
    state: v.WaitState = choice(v.WaitState)
    owner: str = prose()
    path: str = key(default="")
    task_title: str = prose()
    reason: str = prose()
    redacted: dict[str, str] | None = columns.small_document(dict[str, str])
    """For each column that quotes a tool's unexpected exception: the column's text without the exception's message."""
    resumes_when: str = prose()
    since: int = integer()
    until: int | None = integer(null=True)
    changed_at: int = integer()
    closed_at: int | None = integer(null=True)
    closed_by: str | None = prose(null=True)
    wake: int | None = integer(null=True)
    """The value of `Task.wakes` just after this wait closed."""
    holds: bool = flag()
    """The task cannot start while this is open."""

    subject_id: str | None = key(null=True)
    """The id of the child, call, predecessor, plan or delivery that it is about, or of the signal that closed it."""
    name: str | None = prose(null=True)
    """The name of the signal, of the phase, or of the tool whose call the owner is to approve."""
    question: v.Question | None = document(v.Question, null=True)
    addressee: str | None = prose(null=True)
    """A subject, or `group:NAME`. Only they and admins can close the wait."""
    asked_by_owner: v.ApprovalKind | None = choice(v.ApprovalKind, null=True)
    """The approval's kind, if the owner's own contract asked for it. Any other approval is a review."""
    changed_arguments: str | None = json_text()
    """The arguments with which a person approved the call, if they are not the proposed ones."""
    answer_schema: str | None = json_text()
    approval: v.Approval | None = document(v.Approval, null=True)
    """What is to be approved. In a verification: what will be, if the verdict is HAPPENED."""
    needed: v.Amounts | None = document(v.Amounts, null=True)
    answer: str | None = json_text()
    """An answer, a signal's payload, an approval's true or false, or how a child ended."""
    note: str | None = prose(null=True)
    """An approver's note, a probe's finding, or why the last answer to a question was refused."""
    same_as_id: str | None = key(null=True)
    """The earlier call that an approver said the proposed one is."""
    unused_since: int | None = integer(null=True)
    """For a question with an answer: when the agent was found to go on without asking it."""

    open_in: str | None = link()
    """The task's id, while the wait is OPEN."""
    open_for: str | None = link()
    """While OPEN: what closes it, if that is a child, a call, a signal or a budget."""
    place: str | None = key(null=True)
    """While OPEN: its position in the inbox."""
    due_at: int | None = integer(null=True)
    """`until`, while OPEN."""

    class Meta:
        table = "consigne_wait"
        indexes = (
            Index(fields=("task_id", "wake")),
            Index(fields=("changed_at",)),
            Index(fields=("owner", "place")),
            Index(fields=("kind", "place")),
            Sparse(fields=("addressee", "place")),
            Sparse(fields=("place",)),
            Sparse(fields=("open_in",)),
            Sparse(fields=("open_for", "place")),
            Sparse(fields=("due_at",)),
        )
        constraints = (
            CheckConstraint(
                name="consigne_wait_state",
                check="(state = 'OPEN') = (open_in IS NOT NULL) AND (state = 'OPEN') = (closed_at IS NULL)",
            ),
        )

    @property
    def detached(self) -> bool:
        """Whether the wait is about a delivery. Such a wait neither stops nor resumes the task."""
        return self.slot.is_about_delivery


class Signal(TreeRow):
    """A signal that was sent to a task. Signals are numbered within their task in order of arrival."""

    KIND = "signal"

    payload: str | None = json_text()
    by: str = prose()
    queued_for: str | None = link()
    """The task and the signal's name, until a wait consumes it."""

    class Meta:
        table = "consigne_signal"
        indexes = (Sparse(fields=("queued_for", "id")),)


class Event(TreeRow):
    """What subscribers are sent. Events are numbered within their tree, from 1 and without gaps. The id is a cursor."""

    KIND = "event"

    task_id: str = key()
    path: str = key(default="")
    kind: v.EventKind = choice(v.EventKind)
    at: int = integer()
    subject_id: str | None = key(null=True)
    """The wait, call, child, amendment, plan, file or delivery that the event is about."""
    series: str | None = key(null=True)
    """Groups events for reading: the task's id for progress, `usage_KEY` for usage, the output's id for a chunk."""
    mark: str | None = key(null=True)
    """The fingerprint of a message or of usage from agent code, by which a replay skips it."""
    text: str | None = prose(null=True)
    fraction: float | None = real()
    number: int | None = integer(null=True)
    """For a progress message, the number of its attempt. For a chunk, its `Output.run`."""
    done: bool = flag()
    state: v.TaskState | None = choice(v.TaskState, null=True)
    by: str | None = prose(null=True)
    usage: v.Amounts | None = document(v.Amounts, null=True)

    class Meta:
        table = "consigne_event"
        indexes = (Sparse(fields=("series", "id")),)


class Output(TreeRow):
    """The text that one call streams. Its chunks are the events whose `series` is its id."""

    KIND = "output"

    task_id: str = key()
    first_event_id: str = key()
    run: int = integer()
    """Grows when the call is tried again and starts its text over. Only the chunks of the latest run are shown."""
    writer: str = key()
    """Identifies the try that is writing the latest run."""

    class Meta:
        table = "consigne_output"
        indexes = (Index(fields=("task_id", "first_event_id")),)
