"""To whom an approval or a verification is put, and what that lets them read."""

from collections.abc import Iterable
from dataclasses import dataclass

from consigne.engine.auth.viewer import GROUP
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
    """Lets the addressee read the task, the files that it was given, and the tasks that made those earlier calls."""
    if addressee is None:
        return
    rows: list[Task | File] = [*tx.all(Task, {task.id, *map(ids.task_of, call_ids)})]
    if task.parent_id:
        rows += tx.all(File, tx.one(Origin, ids.twin(Origin.KIND, task.id)).file_ids or ())
    for row in rows:
        if addressee not in (row.shown_to or ()) and not (isinstance(row, Task) and row.reviewers == addressee):
            row.shown_to = (*(row.shown_to or ()), addressee)


def spoken(addressee: str | None, otherwise: str = "A person") -> str:
    """The addressee, as the subject of a sentence."""
    if addressee and addressee.startswith(GROUP):
        return f"A member of {addressee.removeprefix(GROUP)}"
    return addressee or otherwise
