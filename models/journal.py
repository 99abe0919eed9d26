"""What a task did and waited for, and the events that tell of it."""

from tortoise.indexes import Index
from tortoise.migrations.constraints import CheckConstraint

from consigne.models import values as v
from consigne.models.columns import Sparse, choice, document, flag, integer, json_text, key, link, prose, real
from consigne.models.db.row import TreeRow

RERUN = "+"
"""Ends the slot of a call that runs again because the one before it did not happen."""
REDO = "!"
"""Ends the slot of a step that takes the place of a superseded one."""


def first_slot(slot: str) -> str:
    """The slot that a step had before any rerun or redo."""
    return slot.rstrip(RERUN + REDO)


class Step(TreeRow):
    """Something that an agent awaits and a replay hands back."""

    task_id: str = key()
    slot: str = key()
    """How a replay recognises it: a fingerprint of its kind and arguments, then its occurrence."""
    turn: int | None = integer(null=True)
    """Its position in the order in which the agent saw results; null until it saw this one."""
    superseded: bool = flag()
    """A replay passes over it and does the step again."""

    class Meta:
        abstract = True


class Entry(Step):
    """A call, a send, a delegation, or a note of something else that the agent read or did."""

    KIND = "call"

    kind: v.EntryKind = choice(v.EntryKind)
    name: str = prose()
    effect: v.Effect = choice(v.Effect, default=v.Effect.READ)
    state: v.CallState = choice(v.CallState)
    arguments: str | None = json_text()
    result: str | None = json_text()
    result_schema: str | None = json_text()
    error: str | None = prose(null=True)
    raised: str | None = key(null=True)
    """The class of the error that the agent gets. A verdict changes `state`, never an error that the agent saw."""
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
    """The tool returned, though its result could not be stored."""
    escaped: bool = flag()
    """The agent did not catch its EffectUnknown, so a replay verifies it in place."""
    set_aside: bool = flag()
    verification: v.StoredVerification | None = document(v.StoredVerification, null=True)
    running_in: str | None = link()
    """The task, while a call is STARTED."""
    doubted_in: str | None = link()
    """The tree, from when a call becomes UNKNOWN until an agent has been told that it succeeded, or it did not."""

    class Meta:
        table = "consigne_entry"
        indexes = (Index(fields=("task_id", "id")), Sparse(fields=("running_in",)), Sparse(fields=("doubted_in",)))


class Wait(Step):
    """Named within its task by its slot, so a replay finds the same wait."""

    KIND = "wait"

    kind: v.WaitKind = choice(v.WaitKind)
    state: v.WaitState = choice(v.WaitState)
    owner: str = prose()
    path: str = key(default="")
    task_title: str = prose()
    reason: str = prose()
    resumes_when: str = prose()
    since: int = integer()
    until: int | None = integer(null=True)
    changed_at: int = integer()
    closed_at: int | None = integer(null=True)
    closed_by: str | None = prose(null=True)
    wake: int | None = integer(null=True)
    """The task's `wakes` once this closed."""
    holds: bool = flag()
    """The task cannot start while this is open."""

    subject_id: str | None = key(null=True)
    """The child, call, predecessor, plan or delivery that it is about; the signal that closed it."""
    name: str | None = prose(null=True)
    """A signal's or a phase's."""
    question: v.Question | None = document(v.Question, null=True)
    addressee: str | None = prose(null=True)
    answer_schema: str | None = json_text()
    approval: v.Approval | None = document(v.Approval, null=True)
    needed: v.Amounts | None = document(v.Amounts, null=True)
    answer: str | None = json_text()
    """An answer, a signal's payload, an approval's true or false, or how a child ended."""
    note: str | None = prose(null=True)
    """An approver's note, or a probe's finding."""

    open_in: str | None = link()
    """The task, while OPEN."""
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
        """It is about a delivery, and neither stops nor resumes the task."""
        return self.slot.startswith("delivery_")


class Signal(TreeRow):
    """Numbered within its task in order of arrival."""

    KIND = "signal"

    payload: str | None = json_text()
    by: str = prose()
    queued_for: str | None = link()
    """The task and the signal's name, until a wait consumes it."""

    class Meta:
        table = "consigne_signal"
        indexes = (Sparse(fields=("queued_for", "id")),)


class Event(TreeRow):
    """Numbered within its tree, from 1 and without gaps. The id is the cursor."""

    KIND = "event"

    task_id: str = key()
    path: str = key(default="")
    kind: v.EventKind = choice(v.EventKind)
    at: int = integer()
    subject_id: str | None = key(null=True)
    """The wait, call, child, amendment, plan, file or delivery that it tells of."""
    series: str | None = key(null=True)
    """The task of a progress message or of an agent's usage (as `usage_KEY`); the output of a chunk."""
    mark: str | None = key(null=True)
    """The fingerprint of a message or of usage from agent code, by which a replay skips it."""
    text: str | None = prose(null=True)
    fraction: float | None = real()
    number: int | None = integer(null=True)
    """A progress message's attempt; a chunk's run."""
    done: bool = flag()
    state: v.TaskState | None = choice(v.TaskState, null=True)
    by: str | None = prose(null=True)
    usage: v.Amounts | None = document(v.Amounts, null=True)

    class Meta:
        table = "consigne_event"
        indexes = (Sparse(fields=("series", "id")),)


class Output(TreeRow):
    """The text that one call streams. Its chunks are the events of its series; only the highest run counts."""

    KIND = "output"

    task_id: str = key()
    first_event_id: str = key()
    run: int = integer()
    writer: str = key()
    """The try that makes the current run."""

    class Meta:
        table = "consigne_output"
        indexes = (Index(fields=("task_id", "first_event_id")),)
