"""The engine's enumerations, described for the API."""

from enum import Enum, StrEnum
from typing import Any

import strawberry

from consigne.engine.bulk import BulkAction
from consigne.engine.errors import ErrorCode
from consigne.engine.input.types import RepeatAnswer
from consigne.engine.reads.usage import UsageDimension
from consigne.engine.rules.actions import ActionKind
from consigne.models.values import (
    ApprovalKind,
    AttemptState,
    CallState,
    DeliveryState,
    Effect,
    FileRole,
    GoalState,
    OutcomeKind,
    PlanStepState,
    Role,
    StopProofKind,
    TaskState,
    Verdict,
    WaitKind,
    WaitState,
)

__all__ = [
    "ActionKind",
    "ApprovalKind",
    "AttemptState",
    "BudgetScope",
    "BulkAction",
    "CallState",
    "DeliveryState",
    "Effect",
    "ErrorCode",
    "FileRole",
    "GoalState",
    "OutcomeKind",
    "PlanStepState",
    "RepeatAnswer",
    "Role",
    "StopProofKind",
    "TaskState",
    "UsageDimension",
    "Verdict",
    "WaitKind",
    "WaitState",
]  # fmt: skip


class BudgetScope(StrEnum):
    TREE = "TREE"
    GOAL = "GOAL"


def _publish(enum: type[Enum], description: str, **meanings: str) -> None:
    published: Any = strawberry.enum(enum, description=description)
    for value in published.__strawberry_definition__.values:
        value.description = meanings.get(value.name)


_publish(
    TaskState,
    "The state of a task. The last four mean that it is finished.",
    QUEUED="Ready, and waiting for a worker.",
    RUNNING="An attempt holds the lease.",
    WAITING="It has open waits and nothing else to do. It holds no worker.",
    PAUSED="A pause has taken effect. Only `taskResume` lifts it.",
    STOPPING="It is being cancelled or replaced, and something still runs.",
    COMPLETED="Finished with an outcome.",
    FAILED="Finished with a failure. If it is a root task, `taskRetry` can continue it.",
    CANCELLED="Finished by a cancellation.",
    REPLACED="Finished because the task in `replacedBy` took its place.",
)
_publish(
    ApprovalKind,
    "A step that needs a person's approval. DIVERGENCE and REPEAT are always on; a contract need not name them.",
    PLAN="Each version of the plan that the agent writes.",
    EFFECTS="Each IDEMPOTENT or EXTERNAL call, with its exact arguments.",
    DELIVERY="Each send of a file.",
    OUTCOME="The result, before the task completes.",
    DIVERGENCE="A new effect, when a replay no longer reaches effects that already happened.",
    REPEAT="A new effect that may repeat an earlier one, whose result the agent never got.",
)
_publish(
    RepeatAnswer,
    "What becomes of a call that may repeat an earlier one.",
    NEW_ACTION="It is another action, so it runs.",
    SAME_ACTION="It is the earlier action, so it takes that result and does not run.",
    REFUSE="It does not run, and the agent gets `Declined`.",
)
_publish(
    PlanStepState,
    "The state of a step of the plan.",
    PENDING="Not started.",
    ACTIVE="Under way.",
    DONE="Finished. It stays in later versions.",
    SKIPPED="Left out.",
)
_publish(
    AttemptState,
    "Whether an attempt is running, or how it ended.",
    RUNNING="It holds the lease.",
    SUSPENDED="It released the task, which goes on in a later attempt.",
    COMPLETED="The agent returned.",
    FAILED="The agent raised an error.",
    STOPPED="The task was cancelled or replaced.",
    ABANDONED="Its lease expired: the worker died or froze.",
)
_publish(
    Effect,
    "What a tool does to the outside world.",
    READ="It changes nothing, so it may run again.",
    IDEMPOTENT="It changes something, and is safe to repeat under the same key.",
    EXTERNAL="It may change anything. It runs again only if it is known not to have happened.",
)
_publish(
    CallState,
    "What is known of a call.",
    STARTED="It is running.",
    SUCCEEDED="It happened.",
    REJECTED="Nothing happened.",
    UNKNOWN="It may or may not have happened. A person says which with `callVerify`.",
)
_publish(
    Verdict,
    "What really became of an UNKNOWN call.",
    HAPPENED="It took effect, and does not run again.",
    DID_NOT_HAPPEN="It took no effect, and may run once more.",
)
_publish(
    OutcomeKind,
    "The kind of result that a completed task has.",
    DELIVERABLE="Files or data.",
    SYNTHESIS="An answer in words.",
    PREPARED_DECISION="What a person needs in order to decide.",
    IMPOSSIBILITY="The reason why it cannot be done.",
)
_publish(
    StopProofKind,
    "How a task is known to have stopped.",
    NOT_RUNNING="No attempt was running, and the last one ended by itself.",
    WORKER_ACKNOWLEDGED="Its worker confirmed the stop, after the task's calls had returned.",
    CONFIRMED_BY_PERSON="A person confirmed the stop with `taskConfirmStop`.",
)
_publish(
    ActionKind,
    "A mutation that steers a task.",
    AMEND="`taskAmend`",
    REPLACE="`taskReplace`",
    PAUSE="`taskPause`",
    RESUME="`taskResume`",
    CANCEL="`taskCancel`",
    RETRY="`taskRetry`",
    EDIT_PLAN="`planEdit`",
    SET_BUDGET="`budgetSet`",
    CONFIRM_STOP="`taskConfirmStop`",
    DELETE="`taskDelete`",
    UPGRADE="`taskUpgrade`",
    FORK="`taskFork`",
)
_publish(
    WaitKind,
    "What a task waits for.",
    QUESTION="An answer: `questionAnswer`.",
    COLLEAGUE="A child task's end.",
    DEADLINE="A time.",
    SIGNAL="A signal: `taskSignal`.",
    APPROVAL="A decision: `approvalDecide`.",
    VERIFICATION="A verdict on an UNKNOWN call: `callVerify`.",
    BUDGET="Room in the budget: `budgetSet`, or another phase's end.",
    RETRY="The time to try a call again.",
    PREDECESSOR="Proof that the task it replaces has stopped.",
)
_publish(
    WaitState,
    "Whether a wait is open, and how it closed.",
    OPEN="Still waiting.",
    RESOLVED="What it waited for came.",
    EXPIRED="Its timeout passed.",
    WITHDRAWN="The task no longer needs it.",
)
_publish(
    FileRole,
    "A file's part in the work.",
    INPUT="Given with a request or an amendment.",
    PRODUCED="Written by an agent.",
    DELIVERABLE="Named in an outcome.",
)
_publish(
    DeliveryState,
    "What is known of a delivery.",
    PENDING="Not sent yet.",
    SENT="Sent, with a receipt.",
    FAILED="Known not to have been sent. `fileDeliver` tries again.",
    UNKNOWN="It may or may not have been sent. A person says which with `callVerify`.",
)
_publish(
    BudgetScope,
    "What a budget covers.",
    TREE="A root task and its descendants.",
    GOAL="The cycles of a Goal.",
)
_publish(
    GoalState,
    "Whether a Goal starts more cycles.",
    ACTIVE="It starts cycles on its schedule.",
    PAUSED="It starts none until `goalResume`. Three failed cycles in a row also pause it.",
    ACHIEVED="It starts no more, because an outcome said that the objective is met.",
    CLOSED="It starts no more, because it was closed or reached `maxCycles`.",
)
_publish(
    Role,
    "What a token may do.",
    ADMIN="Everything.",
    MEMBER="Create tasks, see and steer its subject's, and decide what is put to it or to its groups.",
    REQUESTER="For end users: start the agents whose `callers` list it, and follow its tasks without calls' values.",
    VIEWER="Read its subject's tasks.",
    SIGNALLER="Signal its subject's tasks, without seeing them.",
)
_publish(
    ErrorCode,
    "Why a mutation was refused.",
    NOT_FOUND="It does not exist, or the viewer may not see it.",
    FORBIDDEN="The token's role or confinement does not allow it.",
    INVALID_INPUT="`field` holds a bad value.",
    TOO_LARGE="It is past a limit, which the message names.",
    UNKNOWN_AGENT="No worker ever registered that agent.",
    IDEMPOTENCY_CONFLICT="The key was already used with other input.",
    INVALID_STATE="It does not apply in the present state.",
    TASK_FINISHED="The task is finished.",
    WAIT_CLOSED="The wait is closed. The reply is kept in `lateReplies`.",
    DEFINITION_CONFLICT="The expected revision or version is not the current one, because someone changed it.",
    DELIVERABLE_CHANGED="The amendment names another deliverable: replace the task, or create one.",
    AGENT_CANNOT_AMEND="The agent does not take amendments.",
    ALREADY_REPLACED="The task already has a successor.",
    ACTIVE_CHILD="A child is unfinished.",
    EXTERNAL_WAIT="The task waits for a signal, or for someone other than its owner.",
    UNVERIFIED_EFFECT="A call is UNKNOWN, and needs `callVerify` first.",
    TRANSPORT_NOT_AUTHORIZED="The contract or the operator does not allow that destination.",
)
_publish(
    UsageDimension,
    "What a report on usage can be grouped by.",
    DAY="The day, in UTC.",
    AGENT="The agent's name.",
    MODEL="The model's name.",
    OWNER="The subject that owned the task.",
    LABEL="Each of the task's labels.",
)
_publish(
    BulkAction,
    "What `tasksApply` does to each task.",
    RETRY="As `taskRetry`.",
    CANCEL="As `taskCancel`.",
    PAUSE="As `taskPause`.",
    RESUME="As `taskResume`.",
    UPGRADE="As `taskUpgrade`.",
    DELETE="As `taskDelete`.",
)
