"""People's replies to questions and approvals. The first valid one wins; a different later one is a late reply."""

from consigne.engine import encoding
from consigne.engine.auth.permissions import Permission, to_close
from consigne.engine.auth.viewer import Viewer
from consigne.engine.errors import ErrorCode, Refusal, invalid, not_found
from consigne.engine.input import schemas, secrets
from consigne.engine.json_equality import same_json
from consigne.engine.rules import amendments, deliveries, endings, repeats, waits
from consigne.engine.storage.transaction import Transaction
from consigne.models import Entry, Task, Wait
from consigne.models.values import Approval, ApprovalKind, CallState, Failure, WaitKind, WaitState


def answer(tx: Transaction, viewer: Viewer, id: str, given: str) -> Task | Refusal:
    task, wait = _wait_to_close(tx, viewer, id, WaitKind.QUESTION)
    assert wait.question
    choices = wait.question.choices
    choice = _choice(encoding.loads(given), choices) if choices else None
    secrets.refuse_masks(wait.answer_schema, given, "answer")
    given = secrets.conceal(wait.answer_schema, given) if choice is None else encoding.dumps(choice)
    if wait.state is not WaitState.OPEN:
        agrees = encoding.fingerprint(secrets.revealed(given)) == encoding.fingerprint(secrets.revealed(wait.answer))
        return _late_reply(tx, viewer, task, wait, agrees, given)
    if choices and choice is None:
        raise invalid("answer", f"The answer must be one of: {', '.join(choices)}.")
    if not choices:
        schemas.check(wait.answer_schema, given, "answer", "The answer does not fit the question")
    waits.close(tx, wait, WaitState.RESOLVED, viewer.subject, given)
    return task


def _choice(given: object, choices: tuple[str, ...]) -> str | None:
    """The choice that equals the answer, or else the only one that differs from it just in letter case or spacing."""
    if not isinstance(given, str):
        return None
    alike = [choice for choice in choices if choice.casefold().split() == given.casefold().split()]
    return given if given in choices else alike[0] if len(alike) == 1 else None


def decide(
    tx: Transaction,
    viewer: Viewer,
    id: str,
    approve: bool,
    note: str | None,
    same_as_id: str | None = None,
    arguments: str | None = None,
) -> Task | Refusal:
    """With `same_as_id`, the proposed call does not run: it is that earlier call, and takes its result.

    With `arguments`, it runs with those in place of the proposed ones.
    """
    task, wait = _wait_to_close(tx, viewer, id, WaitKind.APPROVAL)
    assert wait.approval
    note = note and encoding.text(note)
    if arguments is not None:
        arguments = _changed_arguments(viewer, wait, approve, arguments)
    if wait.state is not WaitState.OPEN:
        decision = {"approve": approve, "note": note} | ({"sameAs": same_as_id} if same_as_id else {})
        decision |= {"arguments": encoding.loads(arguments)} if arguments else {}
        agrees = wait.answer == encoding.dumps(approve) and wait.same_as_id == same_as_id
        agrees = agrees and same_json(encoding.loads(wait.changed_arguments), encoding.loads(arguments))
        return _late_reply(tx, viewer, task, wait, agrees, encoding.dumps(decision))
    if same_as_id is not None:
        _check_same_action(tx, wait.approval, approve, same_as_id)
    wait.note, wait.same_as_id, wait.changed_arguments = note, same_as_id, arguments
    waits.close(tx, wait, WaitState.RESOLVED, viewer.subject, encoding.dumps(approve))
    if wait.approval.kind is ApprovalKind.REPEAT and approve and same_as_id is None:
        _declare_new_action(tx, viewer, task, wait.approval)
    elif wait.approval.kind is ApprovalKind.DELIVERY:
        deliveries.decided(tx, wait.subject_id or "", approve, note)
    elif wait.approval.kind is ApprovalKind.OUTCOME and not approve:
        try:
            amendments.check_amend(tx, viewer, task)
        except Refusal:
            endings.fail(tx, task, Failure(endings.OUTCOME_REFUSED, note or "The outcome was refused."), viewer.subject)
        else:
            amendments.accept(tx, task, note or "The outcome was refused.", (), viewer.subject)
    return task


def _changed_arguments(viewer: Viewer, wait: Wait, approve: bool, arguments: str) -> str | None:
    """Checks the arguments that a person gave. Returns None if they equal the proposed ones."""
    assert wait.approval
    viewer.must(Permission.CHANGE_ARGUMENTS, wait)
    if not approve:
        raise invalid("arguments", "Other arguments go with an approval, so approve must be true.")
    if wait.answer_schema is None:
        raise invalid("arguments", "This approval takes no other arguments. Approve it as it is, or refuse it.")
    if same_json(encoding.loads(arguments), encoding.loads(wait.approval.arguments)):
        return None
    schemas.check(wait.answer_schema, arguments, "arguments", f"The arguments do not fit {wait.approval.tool}")
    return arguments


def _check_same_action(tx: Transaction, approval: Approval, approve: bool, earlier_id: str) -> None:
    if not approve:
        raise invalid("sameAs", "With sameAs the call takes an earlier result, so approve must be true.")
    if approval.is_delegation or approval.tool is None:
        raise invalid("sameAs", "Only a call of a tool can take an earlier call's result.")
    if earlier_id not in approval.unreached_ids:
        raise invalid("sameAs", "sameAs must be one of the earlier calls that this approval shows.")
    if (earlier := tx.get(Entry, earlier_id)) is None:
        raise invalid("sameAs", "That call has been deleted, with its result. If this is the same action, refuse it.")
    if earlier.state is CallState.SUCCEEDED and earlier.name != approval.tool:
        problem = f"That call's result does not fit what {approval.tool} returns"
        schemas.check(approval.result_schema, earlier.result, "sameAs", problem)


def _declare_new_action(tx: Transaction, viewer: Viewer, task: Task, approval: Approval) -> None:
    """Records that the call is a new action, and approves the tree's other REPEAT questions that this answer covers.

    So if a thousand children each pay another invoice after one lost reply, a person answers only once.
    """
    for earlier in tx.all(Entry, approval.unreached_ids):
        repeats.declare_new(tx, earlier, approval.arguments)
    asked = tx.find(Wait, "open_for", waits.repeat_questions_in(task))
    others = [wait for wait in asked if viewer.may(to_close(wait), wait)]
    tx.all(Task, [other.task_id for other in others])
    for other in others:
        assert other.approval
        shown = tx.all(Entry, other.approval.unreached_ids)
        none_deleted = len(shown) == len(other.approval.unreached_ids)
        if none_deleted and all(repeats.is_declared_new(earlier, other.approval.arguments) for earlier in shown):
            waits.close(tx, other, WaitState.RESOLVED, viewer.subject, encoding.dumps(True))


def _wait_to_close(tx: Transaction, viewer: Viewer, id: str, kind: WaitKind) -> tuple[Task, Wait]:
    wait = tx.get(Wait, id)
    if wait is None or not (viewer.sees(wait) or viewer.sees(tx.one(Task, wait.task_id))):
        raise not_found("wait")
    if not viewer.may(permission := to_close(wait), wait):
        raise viewer.forbidden(permission)
    if wait.kind is not kind:
        raise invalid(
            "waitId", f"That wait is of the kind {wait.kind}, not {kind}. It closes when: {wait.resumes_when}"
        )
    waits.close_if_due(tx, id)
    return tx.one(Task, wait.task_id), wait


def _late_reply(tx: Transaction, viewer: Viewer, task: Task, wait: Wait, agrees: bool, content: str) -> Task | Refusal:
    """Accepts a reply that agrees with the first. Any other is stored as a late reply, and refused."""
    if wait.state is WaitState.RESOLVED and agrees:
        return task
    waits.keep_late_reply(tx, task, viewer.subject, content)
    reply = "decision" if wait.approval else "answer"
    return Refusal(ErrorCode.WAIT_CLOSED, f"{_how_it_closed(wait)}, so your {reply} was not used.")


def _how_it_closed(wait: Wait) -> str:
    if wait.state is WaitState.EXPIRED:
        return "The time to answer had run out"
    if wait.state is WaitState.WITHDRAWN:
        return "The task no longer waits for this"
    if wait.same_as_id:
        return f"{wait.closed_by} already said that it is the same action as an earlier call"
    given = encoding.loads(wait.answer)
    if wait.changed_arguments:
        return f"{wait.closed_by} already approved it with other arguments"
    if wait.approval:
        return f"{wait.closed_by} already {'approved' if given else 'refused'} it"
    return f"{wait.closed_by} already answered “{(given if isinstance(given, str) else encoding.dumps(given))[:200]}”"
