"""Tasks."""

from collections.abc import Awaitable, Sequence
from typing import Annotated, Any, TypeAlias

import strawberry
from strawberry import Parent

from consigne import models
from consigne.engine.reads import redaction
from consigne.engine.rules import actions as rules
from consigne.models import ids, values
from consigne.models.values import CallState, EntryKind
from consigne.schema import history
from consigne.schema.agents import Agent
from consigne.schema.budgets import Budget, account_of
from consigne.schema.connections import PAGE, After, Descendants, First, Page, page_under
from consigne.schema.context import Eventually, Info, loaders, ready, then, those_under
from consigne.schema.contracts import Amendment, Contract, Origin, Plan, origin_of, plan_id
from consigne.schema.enums import FileRole, TaskState
from consigne.schema.events import ProgressMessage, TaskEventConnection
from consigne.schema.fields import derived, named_agent, plain, related, related_list, resolved
from consigne.schema.files import FileConnection, working_set
from consigne.schema.goals import Goal
from consigne.schema.journal import Attempt, AttemptConnection, Call, CallConnection, Delegation, DelegationConnection
from consigne.schema.node import Node
from consigne.schema.outcomes import Failure, LateReply, Outcome, StopProof, TaskOutcome
from consigne.schema.refusals import Action
from consigne.schema.scalars import Moment
from consigne.schema.waits import QuestionWait, Wait

TaskRow: TypeAlias = Parent[models.Task]
Last = Annotated[int, strawberry.argument(description="How many of the latest.")]


@strawberry.type(description="A pause, which covers the task's descendants. No answer, timer or amendment lifts it.")
class Pause:
    requested_by: str = derived("Who asked for it.", lambda task: task.pauses[0].by)
    requested_at: Moment = derived("When they asked.", lambda task: task.pauses[0].at)
    paused_at: Moment | None = plain(
        "When the pause took effect. Null while calls are still running.", name="effectiveAt"
    )


def _open_waits(task: models.Task, info: Info) -> Eventually[list[models.Wait]]:
    return loaders(info).under(models.Wait, "open_in", task.id, order="place")


def _last_attempt_id(task: models.Task) -> str | None:
    return ids.numbered(models.Attempt.KIND, task.id, task.attempts) if task.attempts else None


@strawberry.type(description="One piece of work for one agent. A root task and its descendants make a tree.")
class Task(Node):
    title: str = plain("A short name, by default the start of the request.")
    agent: Agent = named_agent("The agent that does it.")
    version: str | None = plain("The version of its agent that runs it, if the agent had one. See `taskUpgrade`.")
    owner: str = plain("The subject that created its root.")
    state: TaskState = plain("Whether it is queued, running, waiting or finished.")
    labels: list[str] = derived("Its labels, in alphabetical order.", lambda task: task.labels or ())
    priority: int = plain("Higher runs first.")
    created_at: Moment = plain("When it was stored.")
    finished_at: Moment | None = plain("When it finished.")

    contract: Contract = plain("Its terms, such as what it must produce and what needs approval.")
    revision: int = plain("Starts at 1, and goes up only when an amendment is accepted.")
    plan: Plan | None = related("The latest plan.", models.Plan, lambda task: plan_id(task.id, task.plan_version))
    earlier_plans: list[Plan] = related_list(
        "The 20 versions before `plan`, oldest first. `Plan.previous` leads further back.",
        models.Plan,
        lambda task: [
            ids.numbered(models.Plan.KIND, task.id, version)
            for version in range(max(1, task.plan_version - 20), task.plan_version)
        ],
    )

    pause: Pause | None = derived("The pause on it or on an ancestor.", lambda task: task if task.pauses else None)
    last_attempt: Attempt | None = related("The latest attempt.", models.Attempt, _last_attempt_id)

    outcome: Outcome | None = derived(
        "The result, once COMPLETED.", lambda task: task.outcome and TaskOutcome(task.id, task.outcome)
    )
    stop_reason: str | None = plain("The reason given for cancelling it.")

    root: "Task | None" = related(
        "Its tree's root. Null if the viewer may not see the root, and then `budget` is null too.",
        models.Task,
        lambda task: task.root_id,
    )
    parent: "Task | None" = related("The task that delegated it.", models.Task, lambda task: task.parent_id)
    delegated_by: Delegation | None = derived(
        "The delegation that made this task.", lambda task: task if task.parent_id else None
    )
    replaces: "Task | None" = related("The task that it replaces.", models.Task, lambda task: task.replaces_id)
    replaced_by: "Task | None" = related("The task that replaced it.", models.Task, lambda task: task.replaced_by_id)
    forked_from: "Task | None" = related(
        "The task that it is a fork of.", models.Task, lambda task: task.forked_from_id
    )
    stop_proof: StopProof | None = plain("How it is known to have stopped, once replaced.")
    goal: Goal | None = related("The Goal of which it is a cycle.", models.Goal, lambda task: task.goal_id)
    cycle: int | None = plain("Its number among the Goal's cycles, from 1.")

    @resolved(Origin, "What it was asked, verbatim.")
    @staticmethod
    async def origin(task: TaskRow, info: Info) -> models.Origin:
        # The conversation's id is stored on the task, so that lists can filter by it.
        shown: Any = (await origin_of(task, info)).copy()
        vars(shown)["conversation_id"] = task.conversation_id
        return shown  # type: ignore[no-any-return]

    @resolved(Failure | None, "The cause, once FAILED. A REQUESTER gets its code and a general message.")
    @staticmethod
    def failure(task: TaskRow, info: Info) -> values.Failure | None:
        return task.failure and redaction.failure_of(loaders(info).viewer, task)

    @resolved(
        bool, "Whether a live worker has its agent, at its version. Without one, it stays QUEUED when it resumes."
    )
    @staticmethod
    def worker_online(task: TaskRow, info: Info) -> Eventually[bool]:
        return loaders(info).version_online(task.agent, task.version)

    @resolved(list[Amendment], "The accepted amendments, oldest first.")
    @staticmethod
    def amendments(task: TaskRow, info: Info) -> Eventually[Sequence[models.Amendment]]:
        return loaders(info).under(models.Amendment, "task_id", task.id) if task.revision > 1 else ()

    @resolved(list[Wait], "The open waits, oldest first.")
    @staticmethod
    def waits(task: TaskRow, info: Info) -> Eventually[list[models.Wait]]:
        return _open_waits(task, info)

    @resolved(Moment | None, "When the task next resumes by itself.")
    @staticmethod
    def next_resume_at(task: TaskRow, info: Info) -> Eventually[int | None]:
        def earliest(waits: Sequence[models.Wait]) -> int | None:
            return min((wait.until for wait in waits if wait.until is not None), default=None)

        return None if task.pauses or not task.open_waits else then(_open_waits(task, info), earliest)

    @resolved(AttemptConnection, "Its attempts, oldest first.")
    @staticmethod
    def attempts(task: TaskRow, info: Info, first: First = PAGE, after: After = None) -> Awaitable[Page]:
        return page_under(info, task, models.Attempt, "task_id", first, after)

    @resolved(CallConnection, "Its calls to tools, oldest first.")
    @staticmethod
    def calls(task: TaskRow, info: Info, first: First = PAGE, after: After = None) -> Awaitable[Page]:
        return page_under(info, task, models.Entry, "task_id", first, after, kind=EntryKind.CALL)

    @resolved(
        list[Call], "The UNKNOWN calls and sends of this task and its descendants. A finished task can have some."
    )
    @staticmethod
    async def unverified_calls(task: TaskRow, info: Info) -> list[models.Entry]:
        in_tree = await ready(
            loaders(info).under(models.Entry, "doubted_in", ids.tree_of(task.id), state=CallState.UNKNOWN)
        )
        below = await those_under(info, task, {call.task_id for call in in_tree})
        return [call for call in in_tree if call.task_id in below]

    @resolved(DelegationConnection, "The delegations that it made, oldest first.")
    @staticmethod
    def delegations(task: TaskRow, info: Info, first: First = PAGE, after: After = None) -> Awaitable[Page]:
        return page_under(info, task, models.Task, "parent_id", first, after)

    @resolved(list[ProgressMessage], "The latest progress messages up to `cursor`, oldest first.")
    @staticmethod
    def progress(
        task: TaskRow, info: Info, last: Last = PAGE, descendants: Descendants = False
    ) -> Awaitable[list[models.Event]]:
        return history.progress(info, task, last, descendants)

    @resolved(list[history.Output], "The text that its calls have streamed up to `cursor`, oldest first.")
    @staticmethod
    def outputs(
        task: TaskRow, info: Info, last: Last = 5, descendants: Descendants = False
    ) -> Awaitable[list[history.StreamedText]]:
        return history.outputs(info, task, last, descendants)

    @resolved(TaskEventConnection, f"Its events, oldest first. Without `first` or `last`, a page holds {PAGE}.")
    @staticmethod
    def events(
        task: TaskRow,
        info: Info,
        first: Annotated[int | None, strawberry.argument(description="How many of the earliest.")] = None,
        after: After = None,
        last: Annotated[int | None, strawberry.argument(description="How many of the latest.")] = None,
        before: Annotated[str | None, strawberry.argument(description="The `startCursor` of the page after.")] = None,
        descendants: Descendants = True,
    ) -> Awaitable[Page]:
        return history.events(info, task, first=first, after=after, last=last, before=before, descendants=descendants)

    @resolved(str, "Subscribe after this cursor to miss nothing since this snapshot.")
    @staticmethod
    def cursor(task: TaskRow, info: Info) -> Awaitable[str]:
        return history.cursor(info, task)

    @resolved(list[QuestionWait], "Answered questions that the agent's code has since stopped asking, oldest first.")
    @staticmethod
    def unused_answers(task: TaskRow, info: Info) -> Eventually[Sequence[models.Wait]]:
        if task.attempts < 2 and not task.forked_from_id:
            return ()
        found = loaders(info).under(models.Wait, "task_id", task.id, order="since", unused_since__ne=None)
        return then(found, lambda waits: [wait for wait in waits if not redaction.is_under_review(wait)])

    @resolved(list[LateReply], "Answers and results that came too late to count.")
    @staticmethod
    def late_replies(task: TaskRow, info: Info) -> Eventually[Sequence[models.LateReply]]:
        return loaders(info).under(models.LateReply, "task_id", task.id) if task.late_replies else ()

    @resolved(FileConnection, "The files of this task and its descendants, oldest first.")
    @staticmethod
    def working_set(
        task: TaskRow,
        info: Info,
        role: Annotated[FileRole | None, strawberry.argument(description="Only files with this role.")] = None,
        first: First = PAGE,
        after: After = None,
    ) -> Awaitable[Page]:
        return working_set(info, task, role, first, after)

    @resolved(Budget | None, "The budget that it draws on: its tree's, or its Goal's.")
    @staticmethod
    def budget(task: TaskRow, info: Info) -> Awaitable[models.Account | None]:
        return account_of(info, task)

    @resolved(list[Action], "What the viewer may do to it now, and why not.")
    @staticmethod
    def actions(task: TaskRow, info: Info) -> Awaitable[list[rules.Action]]:
        return loaders(info).actions(task)


@strawberry.type(description="A task that changed, for keeping a list current.")
class TaskChange:
    task_id: str = strawberry.field(description="The task's id.", graphql_type=strawberry.ID)
    task: Task | None = related("Null once deleted.", models.Task, lambda change: change.task_id)
    matches: bool = plain("Whether it matches the filter now. If not, drop it from the list.")
