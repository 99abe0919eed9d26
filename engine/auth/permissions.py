"""The one table of who may do what. The mutations, the reads, `Task.actions` and the inbox all go by it.

A role in the table stands for a viewer with that role who owns the task, or whose token is confined to it. An ADMIN
has its rights on everyone's tasks. A relation stands for someone whom the agent's code has named.
"""

from enum import Enum, StrEnum

from consigne.models import Task, Wait
from consigne.models.values import Role, WaitKind


class Relation(Enum):
    REVIEWER = "a MEMBER who is among the agent's `reviewers`"
    APPROVER = "a MEMBER to whom one of the task's approvals or verifications has been put"
    ADDRESSEE = "the subject, or a member of the group, to whom this very wait is put"


class Permission(StrEnum):
    """Each value completes the sentence "This token may not ..."."""

    READ = "see this"
    READ_CALLS = "see a call's arguments, result or error"
    READ_EXCEPTIONS = "see the text of a tool's exception"
    READ_INTERNALS = "see tracebacks or prompts"
    READ_USAGE = "see usage"
    START = "start a task"
    UPLOAD = "upload a file"
    STEER = "amend, pause, resume or cancel this task"
    MANAGE = "do this"
    """Actions for staff: replace, retry, fork, upgrade, delete, edit the plan, confirm a stop and send a file."""
    SIGNAL = "signal this task"
    ANSWER = "answer for the task's owner"
    REVIEW = "give a verdict or a tool's approval"
    REVIEW_RESERVED = "give a verdict that the agent reserves for its reviewers"
    CLOSE_ADDRESSED = "decide what was put to someone else"
    CHANGE_ARGUMENTS = "change a call's arguments"
    SET_LIMITS = "change the limits"
    LIFT_LIMITS = "lift a limit that the agent, an admin or a reviewer set"
    USE_GOALS = "create or change a Goal"
    MINT = "mint or revoke tokens"


ADMIN, MEMBER, REQUESTER, VIEWER, SIGNALLER = Role.ADMIN, Role.MEMBER, Role.REQUESTER, Role.VIEWER, Role.SIGNALLER
REVIEWER, APPROVER, ADDRESSEE = Relation.REVIEWER, Relation.APPROVER, Relation.ADDRESSEE

WHO_MAY: dict[Permission, set[Role | Relation]] = {
    Permission.READ: {ADMIN, MEMBER, REQUESTER, VIEWER, REVIEWER, APPROVER, ADDRESSEE},
    Permission.READ_CALLS: {ADMIN, MEMBER, VIEWER, REVIEWER, APPROVER, ADDRESSEE},
    Permission.READ_EXCEPTIONS: {ADMIN, REVIEWER, APPROVER},
    Permission.READ_INTERNALS: {ADMIN},
    Permission.READ_USAGE: {ADMIN, MEMBER, VIEWER},
    Permission.START: {ADMIN, MEMBER, REQUESTER},
    Permission.UPLOAD: {ADMIN, MEMBER, REQUESTER},
    Permission.STEER: {ADMIN, MEMBER, REQUESTER},
    Permission.MANAGE: {ADMIN, MEMBER},
    Permission.SIGNAL: {ADMIN, MEMBER, SIGNALLER},
    Permission.ANSWER: {ADMIN, MEMBER, REQUESTER},
    Permission.REVIEW: {ADMIN, MEMBER},
    Permission.REVIEW_RESERVED: {ADMIN, REVIEWER},
    Permission.CLOSE_ADDRESSED: {ADMIN, ADDRESSEE},
    Permission.CHANGE_ARGUMENTS: {ADMIN, MEMBER, ADDRESSEE},
    Permission.SET_LIMITS: {ADMIN, MEMBER, REVIEWER},
    Permission.LIFT_LIMITS: {ADMIN, REVIEWER},
    Permission.USE_GOALS: {ADMIN, MEMBER},
    Permission.MINT: {ADMIN, MEMBER},
}


def to_close(wait: Wait) -> Permission:
    """The permission needed to close a question, an approval, a verification or a wait for a signal."""
    if wait.kind is WaitKind.SIGNAL:
        return Permission.SIGNAL
    if wait.addressee is not None:
        return Permission.CLOSE_ADDRESSED
    return Permission.ANSWER if wait.kind is WaitKind.QUESTION or wait.asked_by_owner else Permission.REVIEW


def to_verify(task: Task) -> Permission:
    """The permission needed to give a verdict on one of the task's calls."""
    return Permission.REVIEW if task.reviewers is None else Permission.REVIEW_RESERVED
