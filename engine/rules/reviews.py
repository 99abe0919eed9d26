"""To whom an approval or a verification is put, and what that lets them read."""

from collections.abc import Iterable
from dataclasses import dataclass

from consigne.engine.auth.viewer import GROUP
from consigne.engine.rules import states
from consigne.engine.storage.transaction import Transaction
from consigne.models import File, Origin, Task, ids
from consigne.models.values import Approval, ApprovalKind


@dataclass(frozen=True)
class Approver:
    """Who is asked for an approval. With neither field set, it is the owner if that is a MEMBER, and else an admin."""

    addressee: str | None = None
    is_owner: bool = False
    """The owner's own contract asked for the approval, so even a REQUESTER gives it."""


OWNER = Approver(is_owner=True)


@dataclass(frozen=True)
class CallQuestion:
    """An EFFECTS approval, as a run asks for it."""

    approval: Approval
    approver: Approver
    arguments_schema: str | None
    """What other arguments must fit. None: they cannot be changed."""
    complaint: str | None
    """Why the tool's own types refused the arguments that the last approval gave."""


def default_approver(task: Task, kind: ApprovalKind) -> Approver:
    """A child's contract is written by agent code, so it is the owner's only in what it inherits from the root's."""
    if kind is ApprovalKind.EFFECTS:
        owners_own = not task.effects_reviewed
    else:
        of_the_root = kind in (ApprovalKind.PLAN, ApprovalKind.OUTCOME) and task.parent_id is None
        owners_own = of_the_root or kind is ApprovalKind.DELIVERY
    return OWNER if owners_own else Approver(task.reviewers)


def show(tx: Transaction, task: Task, addressee: str | None, call_ids: Iterable[str] = ()) -> None:
    """Lets the addressee read the task, the files that it was given, and the tasks that made those earlier calls.

    Whoever reads a task also reads its descendants, because its events and its working set include theirs.
    """
    if addressee is None:
        return
    hidden = [each for each in tx.all(Task, {task.id, *map(ids.task_of, call_ids)}) if not _reads(addressee, each)]
    rows: list[Task | File] = [below for each in hidden for below in states.subtree(tx, each, finished_too=True)]
    if task.parent_id:
        rows += tx.all(File, tx.one(Origin, ids.twin(Origin.KIND, task.id)).file_ids or ())
    for row in rows:
        if not _reads(addressee, row):
            row.shown_to = (*(row.shown_to or ()), addressee)


def show_child(parent: Task, child: Task) -> None:
    """Lets those who review the parent read its new child, even if the child's agent has other reviewers."""
    readers = (*(parent.shown_to or ()), parent.reviewers)
    child.shown_to = tuple(reader for reader in readers if reader and reader != child.reviewers) or None


def _reads(addressee: str, row: Task | File) -> bool:
    return addressee in (row.shown_to or ()) or (isinstance(row, Task) and row.reviewers == addressee)


def spoken(addressee: str | None, otherwise: str = "A person") -> str:
    """The addressee, as the subject of a sentence."""
    if addressee and addressee.startswith(GROUP):
        return f"A member of {addressee.removeprefix(GROUP)}"
    return addressee or otherwise
