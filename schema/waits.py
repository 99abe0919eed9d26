"""Why a task stopped, and what lets it go on."""

from typing import Any

import strawberry
from strawberry import Parent

from consigne import models
from consigne.engine.reads import redaction
from consigne.schema.budgets import Amounts
from consigne.schema.connections import connection
from consigne.schema.context import Eventually, Info, loaders
from consigne.schema.contracts import Plan
from consigne.schema.enums import ApprovalKind, WaitKind, WaitState
from consigne.schema.fields import derived, plain, related, related_list, required, resolved, stored_json
from consigne.schema.files import Delivery
from consigne.schema.forward import ForwardTask
from consigne.schema.journal import Call, Delegation
from consigne.schema.node import Node
from consigne.schema.outcomes import Outcome, TaskOutcome
from consigne.schema.scalars import JSON, Moment, decoded

_ABOUT_A_CALL = (ApprovalKind.EFFECTS, ApprovalKind.DIVERGENCE, ApprovalKind.REPEAT)


def _subject(wait: models.Wait) -> str | None:
    return wait.subject_id


@strawberry.interface(description="Something that a task waits for. A waiting task holds no worker.")
class Wait(Node):
    kind: WaitKind = plain("What it waits for.")
    state: WaitState = plain("Whether it is open, and how it closed.")
    task: ForwardTask | None = related(
        "Null for an addressee who may not see the task.", models.Task, lambda wait: wait.task_id
    )
    task_title: str = plain("The task's title, which an addressee sees too.")
    reason: str = plain("Why the task stopped, as a sentence for a person.")
    resumes_when: str = plain("What lets it go on, as a sentence for a person.")
    addressee: str | None = plain("The subject or `group:NAME` that it is put to. Only they and admins can close it.")
    since: Moment = plain("When it opened.")
    until: Moment | None = plain("When it closes by itself, if ever.")
    closed_at: Moment | None = plain("When it closed.")
    closed_by: str | None = plain("Who closed it.")

    @resolved(bool, "Whether a mutation by this viewer can close it.")
    @staticmethod
    def viewer_can_resolve(wait: Parent[models.Wait], info: Info) -> Eventually[bool]:
        return loaders(info).can_resolve(wait)

    @staticmethod
    def resolve_type(wait: models.Wait, *_: Any) -> str:
        return type_of(wait).__name__


@strawberry.type(description="A question for a person. `questionAnswer` closes it; the first valid answer wins.")
class QuestionWait(Wait):
    question: str = derived("What is asked.", lambda wait: wait.question.text)
    choices: list[str] | None = derived("The only valid answers, if it lists them.", lambda wait: wait.question.choices)
    answer_schema: JSON | None = stored_json("The JSON Schema of a valid answer.", "answer_schema")
    answer: JSON | None = stored_json("The answer, once given.", "answer")
    note: str | None = plain("If it is being asked again: why the agent refused the last answer.", name="complaint")


@strawberry.type(description="A wait for a child task to finish.")
class ColleagueWait(Wait):
    delegation: Delegation = required("The delegation that made the child.", models.Task, _subject)


@strawberry.type(
    description="A wait of kind DEADLINE or RETRY. It ends at the time in `until`."
    " If that is null, the task waits for an earlier call to end, or for room under a tool's limit."
)
class TimerWait(Wait):
    pass


@strawberry.type(description="A wait for `taskSignal`.")
class SignalWait(Wait):
    name: str = plain("The signal's name.", name="signal")
    payload_schema: JSON | None = stored_json("The JSON Schema of a valid payload.", "answer_schema")
    payload: JSON | None = stored_json("The payload, once the signal has come.", "answer")


@strawberry.type(description="A call that has not run, and will run with exactly these arguments if approved.")
class ProposedCall:
    tool: str = plain("The tool's name.")
    arguments: JSON = derived(
        "The arguments, by name. Empty for a REQUESTER.", lambda approval: decoded(approval.arguments) or {}
    )


@strawberry.type(description="A request for a person's approval. `approvalDecide` closes it; the first decision wins.")
class ApprovalWait(Wait):
    approval: ApprovalKind = derived("What sort of thing is to be approved.", lambda wait: wait.approval.kind)
    approved: bool | None = stored_json("The decision, once made.", "answer")
    note: str | None = derived("The note given with the decision.", lambda wait: wait.note if wait.answer else None)
    proposed_call: ProposedCall | None = derived(
        "For EFFECTS, DIVERGENCE and REPEAT: the call. Null for a DIVERGENCE about the task's completion.",
        lambda wait: wait.approval if wait.approval.kind in _ABOUT_A_CALL and wait.approval.tool else None,
    )
    arguments_schema: JSON | None = stored_json(
        "The JSON Schema of the `arguments` that `approvalDecide` takes. Null if it takes none.", "answer_schema"
    )
    changed_arguments: JSON | None = stored_json(
        "The arguments that were approved in place of the proposed ones.", "changed_arguments"
    )
    plan: Plan | None = related("For PLAN: the plan.", models.Plan, _subject)
    outcome: Outcome | None = derived(
        "For OUTCOME: the result.",
        lambda wait: wait.approval.outcome and TaskOutcome(wait.task_id, wait.approval.outcome),
    )
    delivery: Delivery | None = related("For DELIVERY: the delivery.", models.Delivery, _subject)
    unreached_calls: list[Call] = related_list(
        "For DIVERGENCE: the earlier effects that the replay has not reached. An approval sets them aside."
        " For REPEAT: the earlier effects that the proposed call may repeat.",
        models.Entry,
        lambda wait: wait.approval.unreached_ids,
    )
    accepts_same_as: bool = derived(
        "Whether `approvalDecide` may name one of `unreachedCalls` in `sameAs`.",
        lambda wait: bool(wait.approval.unreached_ids and wait.approval.tool and not wait.approval.is_delegation),
    )
    same_as: Call | None = related(
        "The earlier call whose result the proposed one took.", models.Entry, lambda wait: wait.same_as_id
    )


@strawberry.type(description="A call may or may not have taken effect. `callVerify` says which.")
class VerificationWait(Wait):
    call: Call = required("The UNKNOWN call.", models.Entry, _subject)
    note: str | None = plain(
        "What the tool's probe found, or why the result that a person gave could not be used.", name="finding"
    )
    held_call: ProposedCall | None = derived(
        "A later call that will need a REPEAT approval if this one HAPPENED. `callVerify` can answer both at once.",
        lambda wait: wait.approval,
    )


@strawberry.type(description="A phase does not fit in the budget. It starts by itself once there is room.")
class BudgetWait(Wait):
    name: str | None = plain("The phase's name. Null for a call outside any phase.", name="phase")
    needed: Amounts = plain("What the phase would reserve.")


@strawberry.type(description="A successor's wait for proof that the task it replaces has stopped.")
class PredecessorWait(Wait):
    predecessor: ForwardTask = required("The task that has to stop.", models.Task, _subject)


@strawberry.type(
    description="What a REQUESTER sees of a question, an approval or a verification that is someone else's to close."
)
class ReviewWait(Wait):
    pass


def type_of(wait: models.Wait) -> type[Wait]:
    return ReviewWait if redaction.is_under_review(wait) else WAIT_TYPES[wait.kind]


WAIT_TYPES: dict[WaitKind, type[Wait]] = {
    WaitKind.QUESTION: QuestionWait,
    WaitKind.COLLEAGUE: ColleagueWait,
    WaitKind.DEADLINE: TimerWait,
    WaitKind.SIGNAL: SignalWait,
    WaitKind.APPROVAL: ApprovalWait,
    WaitKind.VERIFICATION: VerificationWait,
    WaitKind.BUDGET: BudgetWait,
    WaitKind.RETRY: TimerWait,
    WaitKind.PREDECESSOR: PredecessorWait,
}

WaitConnection = connection("Wait", Wait, "waits")
