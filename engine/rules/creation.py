"""New tasks."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from consigne.engine.auth.permissions import Permission
from consigne.engine.auth.viewer import Viewer
from consigne.engine.errors import not_found
from consigne.engine.input import validation
from consigne.engine.input.validation import FileDraft, TaskDraft
from consigne.engine.rules import ceilings, conversations, files, idempotency, plans, relations, starting, states
from consigne.engine.storage.transaction import Transaction
from consigne.models import Acceptance, File, Goal, Label, Origin, Task, Tree, ids
from consigne.models.values import Ceilings, StoredOutcome
from consigne.models.words import searchable


def create(tx: Transaction, viewer: Viewer, draft: TaskDraft, in_chat: bool | None = None) -> Task:
    if first := idempotency.earlier(tx, viewer, "create", draft.keyed):
        return idempotency.task_made(tx, viewer, first)
    task = add_root(tx, viewer, viewer.subject, draft, in_chat=in_chat)
    idempotency.remember(tx, viewer, "create", draft.keyed, task.id)
    states.refresh(tx, task, viewer.subject)
    return task


def add_root(
    tx: Transaction, viewer: Viewer, owner: str, draft: TaskDraft, previous: StoredOutcome | None = None, **columns: Any
) -> Task:
    """The caller refreshes the task's state, once it has opened any wait that holds it."""
    tree = tx.add(Tree(id=ids.new(Tree.KIND), tasks=1))
    ceilings.start(tree, viewer, draft.limits, agent_limits(tx, draft.agent))
    task = add_task(
        tx,
        ids.root_of(tree.id),
        draft,
        owner=owner,
        contract=draft.contract,
        priority=draft.priority,
        labels=draft.labels or None,
        **columns,
    )
    add_origin(tx, task, draft, files.add_inputs(tx, viewer, task, draft.files), previous)
    if draft.plan:
        plans.write(tx, task, draft.plan, viewer.subject, None)
    return task


def agent_limits(tx: Transaction, name: str) -> Ceilings | None:
    return agent.limits if (agent := tx.catalog.agents.get(name)) else None


def add_task(tx: Transaction, id: str, draft: TaskDraft, reviewers: str | None = None, **columns: Any) -> Task:
    """`columns` must give what a child inherits: the owner, the contract, the priority and the labels.

    `reviewers` are the parent's, which a child keeps unless its agent has its own.
    """
    agent = tx.catalog.agents.get(draft.agent)
    task = Task(
        id=id,
        root_id=ids.root_of(id),
        place=ids.place(tx.now, id),
        agent=draft.agent,
        version=tx.catalog.agent(draft.agent).version,
        reviewers=(agent and agent.reviewers) or reviewers,
        title=draft.title,
        conversation_id=draft.conversation_id,
        created_at=tx.now,
        ready=True,
        revision=1,
        applied_revision=1,
        **columns,
    )
    if draft.conversation_id is not None:
        conversations.add_turn(tx, task)
    for number, label in enumerate(task.labels or ()):
        tx.add(Label(id=ids.numbered(Label.KIND, id, number), label=label, place=task.place))
    return tx.add(task)


def add_origin(
    tx: Transaction, task: Task, draft: TaskDraft, file_ids: Sequence[str], previous: StoredOutcome | None = None
) -> None:
    searched = draft.request if draft.request.startswith(draft.title) else f"{draft.title}\n{draft.request}"
    origin = Origin(
        id=ids.twin(Origin.KIND, task.id),
        task_id=task.id,
        request=draft.request,
        context=draft.context,
        input=draft.input,
        channel=draft.channel,
        messages=draft.messages or None,
        file_ids=tuple(file_ids) or None,
        previous_outcome=previous,
        search=searchable(searched),
        place=task.place,
    )
    tx.add(origin)


def accept_follow_up(tx: Transaction, viewer: Viewer, id: str) -> Task:
    """Starts a proposed task, with the outcome's files and with the contract and limits of the one that proposed it."""
    proposer = states.steerable(tx, viewer, ids.task_of(id), Permission.START)
    viewer.must_create()
    outcome = proposer.outcome
    proposals = {
        ids.numbered(Acceptance.KIND, proposer.id, n): f for n, f in enumerate(outcome.follow_ups if outcome else ())
    }
    if outcome is None or (follow_up := proposals.get(id)) is None:
        raise not_found("follow-up")
    if accepted := tx.get(Acceptance, id):
        return idempotency.task_made(tx, viewer, accepted.new_task_id)
    starting.check(tx.catalog, viewer, agent := follow_up.agent or proposer.agent, "id")
    draft = TaskDraft(
        agent=agent,
        request=follow_up.request,
        title=validation.title_of(follow_up.request),
        contract=replace(proposer.contract, deliverable=None, deliver_to=()),
        context=f"This follows the task “{proposer.title}”, which ended: {outcome.summary}",
        conversation_id=proposer.conversation_id,
        files=tuple(FileDraft(f.name, f.media_type, "id", file_id=f.id) for f in tx.all(File, outcome.file_ids)),
        labels=proposer.labels or (),
    )
    first = tx.one(Task, proposer.root_id)
    first.lineage = relations.lineage_of(first)
    task = add_root(tx, viewer, proposer.owner, draft, in_chat=proposer.in_chat, lineage=first.lineage)
    tree = tx.tree(id)
    bound_by = tx.one(Goal, tree.goal_id) if tree.shares_budget and tree.goal_id else tree
    # A follow-up starts with nothing spent, so a limit that was lifted for one task must not pass to a chain of them.
    stays_lifted = agent == first.agent and (tree.goal_id is not None or viewer.may(Permission.LIFT_LIMITS))
    ceilings.inherit(tx.tree(task.id), bound_by, agent_limits(tx, agent), same_agent=stays_lifted)
    tx.add(Acceptance(id=id, new_task_id=task.id))
    states.refresh(tx, task, viewer.subject)
    return task
