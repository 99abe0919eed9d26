"""Who is asked for an approval. This is plain data, which a run and the rules both use."""

from dataclasses import dataclass

from consigne.models import Task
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
    """The JSON Schema for an approver's changes to the arguments. None if they cannot be changed."""
    complaint: str | None
    """Why the tool's own types refused the arguments that the last approval gave."""


def default_approver(task: Task, kind: ApprovalKind) -> Approver:
    """The owner gives the approvals that the owner's own contract asks for, and the task's reviewers give the others.

    A child's contract is written by agent code. So a child's PLAN approval goes to the reviewers, while an EFFECTS
    approval that it inherits from the root's contract goes to the owner.
    """
    if kind is ApprovalKind.EFFECTS:
        owners_own = not task.effects_reviewed
    else:
        of_the_root = kind in (ApprovalKind.PLAN, ApprovalKind.OUTCOME) and task.parent_id is None
        owners_own = of_the_root or kind is ApprovalKind.DELIVERY
    return OWNER if owners_own else Approver(task.reviewers)
