"""People's replies to questions and approvals. The first valid one wins; a different later one is kept aside."""

from consigne.engine import encoding
from consigne.engine.auth.viewer import Viewer
from consigne.engine.errors import ErrorCode, Refusal, invalid, not_found
from consigne.engine.rules import amendments, deliveries, endings, waits
from consigne.engine.storage.transaction import Transaction
from consigne.models import Task, Wait
from consigne.models.values import ApprovalKind, Failure, WaitKind, WaitState


def answer(tx: Transaction, viewer: Viewer, id: str, given: str) -> Task | Refusal:
    task, wait = _reach(tx, viewer, id, WaitKind.QUESTION)
    assert wait.question
    choices = wait.question.choices
    choice = _choice(encoding.loads(given), choices) if choices else None
    given = given if choice is None else encoding.dumps(choice)
    if wait.state is not WaitState.OPEN:
        return _late(tx, viewer, task, wait, given, given)
    if choices and choice is None:
        raise invalid("answer", f"The answer must be one of: {', '.join(choices)}.")
    if not choices and (problem := encoding.mismatch(wait.answer_schema, given)):
        raise invalid("answer", f"The answer does not fit the question: {problem}.")
    waits.close(tx, wait, WaitState.RESOLVED, viewer.subject, given)
    return task


def _choice(given: object, choices: tuple[str, ...]) -> str | None:
    if not isinstance(given, str):
        return None
    alike = [choice for choice in choices if choice.casefold().split() == given.casefold().split()]
    return given if given in choices else alike[0] if len(alike) == 1 else None


def decide(tx: Transaction, viewer: Viewer, id: str, approve: bool, note: str | None) -> Task | Refusal:
    task, wait = _reach(tx, viewer, id, WaitKind.APPROVAL)
    assert wait.approval
    note = note and encoding.text(note)
    if wait.state is not WaitState.OPEN:
        return _late(
            tx, viewer, task, wait, encoding.dumps(approve), encoding.dumps({"approve": approve, "note": note})
        )
    wait.note = note
    waits.close(tx, wait, WaitState.RESOLVED, viewer.subject, encoding.dumps(approve))
    if wait.approval.kind is ApprovalKind.DELIVERY:
        deliveries.decided(tx, wait.subject_id or "", approve, note)
    elif wait.approval.kind is ApprovalKind.OUTCOME and not approve:
        try:
            amendments.check_amend(tx, viewer, task)
        except Refusal:
            endings.fail(tx, task, Failure(endings.OUTCOME_REFUSED, note or "The outcome was refused."), viewer.subject)
        else:
            amendments.accept(tx, task, note or "The outcome was refused.", (), viewer.subject)
    return task


def _reach(tx: Transaction, viewer: Viewer, id: str, kind: WaitKind) -> tuple[Task, Wait]:
    wait = tx.get(Wait, id)
    if wait is None or not viewer.sees_wait(wait):
        raise not_found("wait")
    viewer.must_write()
    if wait.kind is not kind:
        raise invalid(
            "waitId", f"That wait is of the kind {wait.kind}, not {kind}. It closes when: {wait.resumes_when}"
        )
    waits.lapse(tx, id)
    return tx.one(Task, wait.task_id), wait


def _late(tx: Transaction, viewer: Viewer, task: Task, wait: Wait, reply: str, content: str) -> Task | Refusal:
    if wait.state is WaitState.RESOLVED and encoding.fingerprint(encoding.loads(reply)) == encoding.fingerprint(
        encoding.loads(wait.answer)
    ):
        return task
    waits.keep_late(tx, task, viewer.subject, content)
    return Refusal(ErrorCode.WAIT_CLOSED, f"The wait is already {wait.state}. This reply is kept, and changes nothing.")
