"""The engine's operations: one for each mutation.

Each returns once its change is durable. A refusal raises `Refusal`; a database that cannot be reached, `Unavailable`.
"""

import asyncio
from collections.abc import AsyncIterable, AsyncIterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from consigne.engine import encoding
from consigne.engine.auth import issued_tokens
from consigne.engine.auth.issued_tokens import Minted
from consigne.engine.auth.permissions import Permission
from consigne.engine.auth.viewer import ADMIN, Viewer
from consigne.engine.background.running_time import RunningTime
from consigne.engine.bulk import Bulk, BulkAction, BulkResult
from consigne.engine.catalog import online_agents
from consigne.engine.clock import Duration, seconds_of
from consigne.engine.conversations import Conversations
from consigne.engine.errors import Refusal, invalid, not_found
from consigne.engine.input import secrets, validation
from consigne.engine.input.filters import TaskFilter
from consigne.engine.input.id_checks import expect_id
from consigne.engine.input.types import (
    GoalChanges,
    HeldCallAnswer,
    Limits,
    NewAmendment,
    NewGoal,
    NewMessage,
    NewStep,
    NewTask,
)
from consigne.engine.live.completion import Completions
from consigne.engine.reads import usage
from consigne.engine.reads.decoding import returns_values, with_values
from consigne.engine.reads.reader import Reads
from consigne.engine.reads.usage import UsageDimension, UsageReport
from consigne.engine.recovery.fork import fork
from consigne.engine.recovery.retry import retry
from consigne.engine.rules import (
    actions,
    amendments,
    answers,
    budgets,
    creation,
    deletion,
    deliveries,
    goals,
    keyed_answers,
    plans,
    replacement,
    signals,
    starting,
    steering,
    verification,
    versions,
)
from consigne.engine.rules.actions import Action
from consigne.engine.rules.tokens import Grant
from consigne.engine.sdk.current_call import PromptMessage
from consigne.engine.sdk.definitions import Registry
from consigne.engine.storage import blobs
from consigne.engine.storage.batch import Operation
from consigne.engine.storage.store import Store
from consigne.models import Account, Agent, Blob, Delivery, Entry, File, Goal, Prompt, Task, Tree, Wait, ids
from consigne.models.values import Contract, Destination, Role, Verdict

_LARGE_INPUT = 128 << 10
"""In characters of JSON. The fingerprint of a larger input is made off the event loop."""


class Engine:
    def __init__(self, store: Store, registry: Registry, running_time: RunningTime | None = None) -> None:
        self.store = store
        self.db = store.db
        self.settings = store.settings
        self.clock = store.clock
        self.registry = registry
        self.conversations = Conversations(store)
        self._completions = Completions(store)
        self.running_time = running_time or RunningTime(store)

    async def run(self, agent: str, request: str, **fields: Any) -> Task:
        """Creates a task from the fields of `NewTask`, and returns it once it is finished."""
        task = await self.create_task(NewTask(agent, request, **fields))
        return with_values(await self._completions.wait(task.id, read_first=task.attempt_id is None))

    async def task(self, id: str) -> Task | None:
        task = await self.db.get(Task, id) if ids.kind_of(id) == Task.KIND else None
        return task and with_values(task)

    async def tasks(
        self, *, limit: int = 100, after: Task | None = None, viewer: Viewer = ADMIN, **conditions: Any
    ) -> list[Task]:
        """The tasks that meet the conditions of a `TaskFilter`, newest first. For more, pass the last as `after`."""
        found = await Reads(self.store, viewer).tasks(TaskFilter(**conditions), limit, after.place if after else None)
        return [with_values(task) for task in found]

    async def waits(self, task_id: str, *, descendants: bool = False, viewer: Viewer = ADMIN) -> list[Wait]:
        """The task's open waits, oldest first. There are none if the viewer does not see the task."""
        with suppress(Refusal):
            return [with_values(wait) for wait in await self.reads(viewer).waits(task_id, descendants=descendants)]
        return []

    async def inbox(self, *, limit: int = 100, viewer: Viewer = ADMIN) -> list[Wait]:
        """The oldest open waits of the viewer's tasks, and of those that are put to the viewer."""
        return [with_values(wait) for wait in await self.reads(viewer).inbox(limit)]

    async def calls(self, task_id: str, *, viewer: Viewer = ADMIN) -> list[Entry]:
        """The task's calls, oldest first. There are none if the viewer does not see the task."""
        with suppress(Refusal):
            return [with_values(call) for call in await self.reads(viewer).calls(task_id)]
        return []

    async def goal(self, id: str, *, viewer: Viewer = ADMIN) -> Goal | None:
        goal = await self.reads(viewer).get(Goal, id)
        return goal and with_values(goal)

    async def prompts(self, task_id: str) -> dict[str, list[PromptMessage]]:
        """What each of the task's model calls added to the prompt, by the call's id and in the order of the calls."""
        stored = await self.db.select(
            Prompt, id__startswith=ids.twin(Prompt.KIND, expect_id(task_id, "task")), order="id"
        )
        return {ids.twin(Entry.KIND, prompt.id): encoding.loads(prompt.messages) for prompt in stored}

    async def usage(
        self, *group_by: UsageDimension | str, limit: int = 1000, viewer: Viewer = ADMIN, **conditions: Any
    ) -> UsageReport:
        """What was used under the conditions of a `UsageFilter`, by "day", "agent", "model", "owner" or "label"."""
        await self.running_time.save()
        return await usage.report(self.db, viewer, group_by, usage.UsageFilter(**conditions), limit)

    async def finished(self, id: str) -> Task:
        """Waits for the task to finish."""
        return with_values(await self._completions.wait(expect_id(id, "task"), read_first=True))

    def reads(self, viewer: Viewer) -> Reads:
        """Reads that show only what the viewer may see, with JSON left as text, for code that sends it on.

        `task`, `finished` and the operations return rows unredacted, whoever the viewer is.
        """
        return Reads(self.store, viewer)

    async def agents(self) -> list[tuple[Agent, bool]]:
        """Every registered agent, by name, and whether it has a live worker."""
        await self.store.catalog.refresh(self.db)
        online = await online_agents(self.db, self.clock.now())
        return [(agent, name in online) for name, agent in sorted(self.store.catalog.agents.items())]

    async def transports(self) -> list[str]:
        await self.store.catalog.refresh(self.db)
        return sorted(self.store.catalog.transports)

    async def actions(self, tasks: Sequence[Task], *, viewer: Viewer = ADMIN) -> list[list[Action]]:
        """For each task, what the viewer may do to it now, and why not."""
        return await self.store.inspect(actions.of_tasks, viewer, [task.id for task in tasks])

    @returns_values
    async def create_task(self, new: NewTask, *, viewer: Viewer = ADMIN) -> Task:
        viewer.must_create()
        draft = await self._draft(new, viewer)
        return await self.store.submit(Operation(creation.create, (viewer, draft), weight=draft.weight))  # type: ignore[no-any-return]

    @returns_values
    async def send_message(self, message: NewMessage, *, viewer: Viewer = ADMIN) -> Task:
        """Starts a task for the message. It never stops, amends or answers an earlier one."""
        viewer.must_create()
        validation.short_text(message.conversation_id, "conversationId")
        if not message.text.strip() and not message.files and message.input is None:
            raise invalid("text", "The message is empty.")
        new = NewTask(
            message.agent,
            message.text,
            conversation_id=message.conversation_id,
            files=message.files,
            input=message.input,
            idempotency_key=message.idempotency_key,
        )
        draft = await self._draft(new, viewer)
        return await self.store.submit(Operation(creation.create, (viewer, draft, True), weight=draft.weight))  # type: ignore[no-any-return]

    @returns_values
    async def amend_task(self, id: str, new: NewAmendment, *, viewer: Viewer = ADMIN) -> Task:
        draft = validation.amendment(new, id, self.settings, await self._upload_checksums(new))
        return await self.store.write(expect_id(id, "task"), amendments.amend, viewer, id, draft)

    @returns_values
    async def replace_task(self, id: str, expected_revision: int, new: NewTask, *, viewer: Viewer = ADMIN) -> Task:
        """Returns the successor."""
        expect_id(id, "task")
        viewer.must_create()
        try:
            draft = await self._draft(new, viewer)
        except Refusal as refusal:
            refusal.field = refusal.field and f"task.{refusal.field}"
            raise
        return await self.store.write(id, replacement.replace, viewer, id, expected_revision, draft)

    async def confirm_stop(self, id: str, note: str, *, viewer: Viewer = ADMIN) -> Task:
        return await self.store.write(expect_id(id, "task"), replacement.confirm_stop, viewer, id, encoding.text(note))

    async def pause_task(self, id: str, *, viewer: Viewer = ADMIN) -> Task:
        return await self.store.write(expect_id(id, "task"), steering.pause, viewer, id)

    async def resume_task(self, id: str, *, viewer: Viewer = ADMIN) -> Task:
        return await self.store.write(expect_id(id, "task"), steering.resume, viewer, id)

    async def cancel_task(self, id: str, reason: str | None = None, *, viewer: Viewer = ADMIN) -> Task:
        return await self.store.write(expect_id(id, "task"), steering.cancel, viewer, id, reason)

    async def retry_task(
        self, id: str, *, from_call: str | None = None, reread_tool: str | None = None, viewer: Viewer = ADMIN
    ) -> Task:
        """Runs a failed task again. An effect that may have happened never runs a second time.

        With `from_call`, the READ calls and the failed calls from that call on are made again. With `reread_tool`, all
        the calls of that tool are. Either option also works on a task that is unfinished.
        """
        return await retry(self.store, viewer, expect_id(id, "task"), from_call, reread_tool)

    @returns_values
    async def fork_task(
        self, id: str, from_call: str, *, idempotency_key: str | None = None, viewer: Viewer = ADMIN
    ) -> Task:
        """Returns a new root that has the task's journal up to that call, and repeats none of its later effects."""
        return await fork(self.store, viewer, expect_id(id, "task"), from_call.strip(), idempotency_key)

    async def upgrade_task(self, id: str, *, viewer: Viewer = ADMIN) -> Task:
        """Moves the task to the version of its agent that new tasks get."""
        await self.store.catalog.refresh(self.db)
        return await self.store.write(expect_id(id, "task"), versions.upgrade, viewer, id)

    @returns_values
    async def signal_task(
        self, id: str, name: str, payload: Any = None, *, idempotency_key: str | None = None, viewer: Viewer = ADMIN
    ) -> Task:
        """A SIGNALLER may signal a task that it may not see: do not show it the result."""
        payload = list(payload) if encoding.is_iterator(payload) else payload
        value = validation.value(payload, "payload", self.settings, typed=True)
        name = validation.short_text(name, "name")
        keyed = None
        if idempotency_key is not None:  # The payload counts as its JSON, unless that masks a secret.
            as_sent = payload if secrets.was_sent_with_secrets(value) else encoding.loads(value)
            keyed = validation.keyed(idempotency_key, id, name, as_sent)
        return await self.store.write(expect_id(id, "task"), signals.send, viewer, id, name, value, keyed)

    async def delete_task(self, id: str, *, viewer: Viewer = ADMIN) -> str:
        return await self.store.write(expect_id(id, "task"), deletion.delete, viewer, id)

    async def apply_to_tasks(
        self,
        action: BulkAction | str,
        *,
        dry_run: bool = False,
        reason: str | None = None,
        reread_tool: str | None = None,
        limit: int | None = None,
        after: str | None = None,
        viewer: Viewer = ADMIN,
        **conditions: Any,
    ) -> BulkResult:
        """Acts on each task that meets the conditions of a `TaskFilter`. A task that refuses is counted, not raised."""
        filter, action = TaskFilter(**conditions), BulkAction(action.upper())
        return await Bulk(self.store, viewer, filter, action, dry_run, reason, reread_tool).apply(limit, after)

    async def edit_plan(
        self,
        id: str,
        expected_version: int,
        steps: Sequence[NewStep],
        reason: str | None = None,
        *,
        viewer: Viewer = ADMIN,
    ) -> Task:
        """A task without a plan is at version 0."""
        checked = validation.steps(steps, "steps")
        return await self.store.write(expect_id(id, "task"), plans.edit, viewer, id, expected_version, checked, reason)

    @returns_values
    async def answer_question(self, wait_id: str, answer: Any, *, viewer: Viewer = ADMIN) -> Task:
        """An addressee may answer for a task that it may not see: do not show it the result."""
        value = validation.value(answer, "answer", self.settings, typed=True)
        return _unless_late(await self.store.write(expect_id(wait_id, "wait"), answers.answer, viewer, wait_id, value))

    async def answer_once(
        self, task_id: str, wait_id: str | None, answer: Any, *, key: str, as_sent: Any, viewer: Viewer = ADMIN
    ) -> None:
        """For a protocol whose answers name only the task. `wait_id` is the question that is open now, if any.

        A repeat, which has the same idempotency `key` and the same `as_sent`, changes nothing.
        """
        value, keyed = validation.value(answer, "answer", self.settings), validation.keyed(key, task_id, as_sent)
        assert keyed
        if late := await self.store.write(task_id, keyed_answers.answer, viewer, wait_id, value, keyed):
            raise late

    @returns_values
    async def decide_approval(
        self,
        wait_id: str,
        approve: bool,
        note: str | None = None,
        *,
        same_as: str | None = None,
        arguments: Mapping[str, Any] | None = None,
        viewer: Viewer = ADMIN,
    ) -> Task:
        """With `same_as`, the proposed call is that earlier one: it takes its result, and does not run.

        With `arguments`, the call runs with those in place of the proposed ones.
        """
        expect_id(wait_id, "wait")
        if not isinstance(approve, bool):
            raise invalid("approve", f"The decision must be True or False; got {type(approve).__name__}.")
        if arguments is not None and not isinstance(arguments, Mapping):
            raise invalid("arguments", "The arguments are an object, with a value for each name.")
        changed = None if arguments is None else validation.value(arguments, "arguments", self.settings)
        decided = self.store.write(wait_id, answers.decide, viewer, wait_id, approve, note, same_as, changed)
        return _unless_late(await decided)

    @returns_values
    async def verify_call(
        self,
        call_id: str,
        verdict: Verdict,
        result: Any = None,
        note: str | None = None,
        *,
        held_call: HeldCallAnswer | None = None,
        viewer: Viewer = ADMIN,
    ) -> Task:
        value = validation.value(result, "result", self.settings, typed=True)
        expect_id(call_id, "call")
        return _unless_late(
            await self.store.write(
                call_id, verification.verify, viewer, call_id, Verdict(verdict), value, note, held_call
            )
        )

    @returns_values
    async def accept_follow_up(self, id: str, *, viewer: Viewer = ADMIN) -> Task:
        """Returns the new task. A follow-up's id is `ids.numbered("followup", task.id, position)`."""
        await self.store.catalog.refresh(self.db)
        return await self.store.write(expect_id(id, "followup"), creation.accept_follow_up, viewer, id)

    async def deliver_file(
        self, id: str, destination: Destination | None = None, *, viewer: Viewer = ADMIN
    ) -> Delivery:
        return await self.store.write(expect_id(id, "file"), deliveries.deliver, viewer, id, destination)

    @returns_values
    async def set_budget(self, id: str, limits: Limits, *, viewer: Viewer = ADMIN) -> Account:
        """`id` is a root task's, a Goal's, or a budget's own: `ids.twin("budget", account.id)`."""
        ceilings = validation.ceilings(limits, "limits")
        if ids.kind_of(id) == "budget":
            id = ids.root_of(id) if await self.db.get(Tree, ids.tree_of(id)) else ids.twin("goal", id)
        if ids.kind_of(id) == Goal.KIND:
            return await self.store.write(None, goals.set_limits, viewer, id, ceilings)
        return await self.store.write(expect_id(id, "task"), budgets.set_limits, viewer, id, ceilings)

    @returns_values
    async def create_goal(self, new: NewGoal, *, viewer: Viewer = ADMIN) -> Goal:
        viewer.must_create(Permission.USE_GOALS)
        await self._refresh_catalog_for(new.agent, new.contract)
        starting.check(self.store.catalog, viewer, new.agent)
        return await self.store.write(
            None, goals.create, viewer, validation.rereadable(new, "input"), ids.new(Goal.KIND)
        )

    @returns_values
    async def update_goal(self, id: str, changes: GoalChanges, *, viewer: Viewer = ADMIN) -> Goal:
        await self.store.catalog.refresh(self.db)
        changes = validation.rereadable(changes, "input")
        return await self.store.write(None, goals.update, viewer, expect_id(id, "goal"), changes)

    @returns_values
    async def run_goal(self, id: str, *, viewer: Viewer = ADMIN) -> Goal:
        return await self.store.write(None, goals.run, viewer, expect_id(id, "goal"))

    @returns_values
    async def pause_goal(self, id: str, *, viewer: Viewer = ADMIN) -> Goal:
        return await self.store.write(None, goals.pause, viewer, expect_id(id, "goal"))

    @returns_values
    async def resume_goal(self, id: str, *, viewer: Viewer = ADMIN) -> Goal:
        return await self.store.write(None, goals.resume, viewer, expect_id(id, "goal"))

    @returns_values
    async def close_goal(self, id: str, *, viewer: Viewer = ADMIN) -> Goal:
        return await self.store.write(None, goals.close, viewer, expect_id(id, "goal"))

    async def create_token(
        self,
        subject: str,
        role: Role = Role.REQUESTER,
        *,
        groups: Sequence[str] = (),
        task_id: str | None = None,
        expires_in: Duration = 3600,
    ) -> Minted:
        """A token for any server on this database. It has no issuer, so revoking another token never ends it."""
        issuer = Grant(ADMIN, (), None)
        return await issued_tokens.mint(self.store, issuer, subject, role, groups, task_id, seconds_of(expires_in))

    async def revoke_token(self, id: str) -> str:
        """Also revokes the tokens that it minted, and ends their subscriptions and download links."""
        return await issued_tokens.revoke(self.store, Grant(ADMIN, (), None), id)

    async def upload(
        self, chunks: AsyncIterable[bytes], media_type: str | None = None, *, viewer: Viewer = ADMIN
    ) -> str:
        """Stores a stream, and returns the id to give as a `NewFile`'s `upload_id`."""
        viewer.must(Permission.UPLOAD)
        return (await blobs.store(self.store, chunks, owner=viewer.subject, media_type=media_type)).id

    def stream_file(self, file: File) -> AsyncIterator[bytes]:
        return blobs.stream(self.db, file)

    async def read_file(self, id: str) -> bytes:
        if (file := await self.db.get(File, expect_id(id, "file"))) is None:
            raise not_found("file")
        return b"".join([chunk async for chunk in self.stream_file(file)])

    async def _draft(self, new: NewTask, viewer: Viewer) -> validation.TaskDraft:
        await self._refresh_catalog_for(new.agent, new.contract)
        starting.check(self.store.catalog, viewer, new.agent, priority=new.priority)
        if encoding.is_iterator(new.input):
            new = replace(new, input=list(new.input))  # An idempotency key's fingerprint reads it a second time.
        draft = validation.task(new, self.store.catalog, self.settings, with_its_key=False)
        declared = self.registry.agents.get(new.agent)
        if declared and (agent := declared.at_version(self.store.catalog.agent(new.agent).version)):
            agent.check_input(draft.input)
        checksums = await self._upload_checksums(new)
        if new.idempotency_key is not None and len(draft.input or "") > _LARGE_INPUT:
            return await asyncio.to_thread(validation.with_key, draft, new, checksums)
        return validation.with_key(draft, new, checksums)

    async def _upload_checksums(self, new: NewTask | NewAmendment) -> dict[str, str | None]:
        """By upload id. Only an idempotency key needs them."""
        uploads = {file.upload_id for file in new.files if file.upload_id and ids.kind_of(file.upload_id) == Blob.KIND}
        if new.idempotency_key is None or not uploads:
            return {}
        return {blob.id: blob.sha256 for blob in await self.db.select(Blob, id__in=uploads)}

    async def _refresh_catalog_for(self, agent: str, contract: Contract | None) -> None:
        """Another process may have registered the agent or a transport since this one last read the catalog."""
        catalog = self.store.catalog
        if agent not in catalog.agents or (contract and contract.deliver_to):
            await catalog.refresh(self.db)


def _unless_late(result: Task | Refusal) -> Task:
    """A late reply is refused but still stored. Raising would undo that write, so its rule returns the refusal."""
    if isinstance(result, Refusal):
        raise result
    return result
