"""The client, with a method for each mutation. The methods have the names of the embedded engine's."""

import os
import uuid
from collections.abc import Callable, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, Self, TypeVar, Unpack

from pydantic.alias_generators import to_camel

from consigne.client import files as transfers
from consigne.client.connection import SMALL_REQUEST, Connection
from consigne.client.errors import RequestFailed, Unreachable
from consigne.client.files import FileSource, Upload
from consigne.client.handles import TaskHandle
from consigne.client.inputs import (
    Fields,
    GoalChanges,
    Json,
    NewGoalOptions,
    TaskFilter,
    TaskOptions,
    api_input,
    encode,
    plan_steps,
)
from consigne.client.read_methods import ReadMethods
from consigne.client.reports import BulkResult
from consigne.client.results import Budget, Delivery, Goal, Reference, Task, Token
from consigne.client.selections import Result, selection
from consigne.client.tokens import TokenSource
from consigne.engine.errors import ErrorCode, Refusal

if TYPE_CHECKING:
    from consigne.engine.input.types import HeldCallAnswer, Limits, NewStep
    from consigne.models.values import Destination

R = TypeVar("R", bound=Result)

_USER_ERRORS = "userErrors { code message field blockers }"

_BULK_TASKS = 500
"""How many tasks one request of a bulk action takes."""


class Client(ReadMethods):
    """A connection to a Consigne server. Use it with `async with`, from one event loop.

    Every call is tried again for `retry_for` seconds while the server is away, and no mutation acts twice because of
    that. A mutation that is refused raises `Refusal`.

    `token` may be a function, plain or async, which is called again whenever the server refuses its last token.
    `on_outage` is told of each outage, in place of the `consigne.client` logger. With `trust_env=False`, the proxies
    that the environment names are not used. `unix_socket` is the path of a server that listens on one.
    """

    def __init__(
        self,
        url: str,
        token: TokenSource,
        *,
        retry_for: float = 60,
        on_outage: Callable[[str], None] | None = None,
        trust_env: bool = True,
        unix_socket: str | None = None,
    ) -> None:
        self._connection = Connection(url, token, retry_for, trust_env, unix_socket)
        if on_outage:
            self._connection.on_outage = on_outage

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Closes the connections. Tasks go on."""
        await self._connection.close()

    @property
    def retry_for(self) -> float:
        """For how many seconds a call is tried again while the server is away."""
        return self._connection.retry_for

    @retry_for.setter
    def retry_for(self, seconds: float) -> None:
        self._connection.retry_for = seconds

    def handle(self, id: str) -> TaskHandle:
        """The handle of a task that exists. Nothing is sent."""
        return TaskHandle(self, id)

    async def submit(self, agent: str, request: str, **options: Unpack[TaskOptions]) -> TaskHandle:
        """Creates a task, and returns once it is stored."""
        return await self._start(
            "taskCreate(input: TaskCreateInput!)", input=await self._task_input(agent, request, options)
        )

    async def run(self, agent: str, request: str, **options: Unpack[TaskOptions]) -> Task:
        """Creates a task, and returns it once it is finished, whether or not it completed."""
        new = await self._task_input(agent, request, options)
        if len(encode(new)) > SMALL_REQUEST:
            return await (await self._start("taskCreate(input: TaskCreateInput!)", input=new)).result()
        document = f"""subscription ($input: TaskCreateInput!) {{
            taskRun(input: $input) {{ task {{ id }} finishedTask {selection(Task)} {_USER_ERRORS} }}
        }}"""
        try:
            # After the first result, an outage must not send the input again: a database that was restored from a
            # backup may have lost the key, and would create a second task. The task is followed by its id instead.
            async for data in self._connection.subscribe(document, {"input": new}, resume=False):
                latest = data
            if finished := (payload := _payload_or_refusal(latest))["finishedTask"]:
                return Task.model_validate(finished)
            return await self.finished(_required(payload, "task")["id"])
        except Unreachable as error:
            error.idempotency_key = new["idempotencyKey"]
            raise

    async def send_message(
        self,
        conversation_id: str,
        agent: str,
        text: str,
        *,
        files: Sequence[FileSource] = (),
        input: Any = None,
        idempotency_key: str | None = None,
    ) -> TaskHandle:
        """Adds a message to a conversation, and returns the task that it starts."""
        message = {
            "conversation_id": conversation_id,
            "agent": agent,
            "text": text,
            "files": await transfers.file_inputs(self._connection, files),
            "input": input,
            "idempotency_key": _key(idempotency_key),
        }
        return await self._start("messageSend(input: MessageSendInput!)", input=api_input(message))

    async def upload(
        self, source: str | os.PathLike[str] | bytes, name: str | None = None, media_type: str | None = None
    ) -> Upload:
        """Uploads the file at a path, or bytes. A path in `files` is uploaded by itself, so this is seldom needed."""
        return await transfers.upload(self._connection, source, name, media_type)

    async def amend_task(
        self,
        id: str,
        expected_revision: int,
        text: str,
        *,
        deliverable: str | None = None,
        files: Sequence[FileSource] = (),
        idempotency_key: str | None = None,
    ) -> Task:
        amendment = {
            "expected_revision": expected_revision,
            "text": text,
            "deliverable": deliverable,
            "files": await transfers.file_inputs(self._connection, files),
            "idempotency_key": _key(idempotency_key),
        }
        return await self._change("taskAmend(id: ID!, input: TaskAmendInput!)", Task, id=id, input=api_input(amendment))

    async def replace_task(
        self, id: str, expected_revision: int, agent: str, request: str, **options: Unpack[TaskOptions]
    ) -> TaskHandle:
        """Returns the successor."""
        replacement = {"expectedRevision": expected_revision, "task": await self._task_input(agent, request, options)}
        return await self._start("taskReplace(id: ID!, input: TaskReplaceInput!)", id=id, input=replacement)

    async def confirm_stop(self, id: str, note: str, *, idempotency_key: str | None = None) -> Task:
        return await self._change("taskConfirmStop(id: ID!, note: String!)", Task, idempotency_key, id=id, note=note)

    async def pause_task(self, id: str, *, idempotency_key: str | None = None) -> Task:
        return await self._change("taskPause(id: ID!)", Task, idempotency_key, id=id)

    async def resume_task(self, id: str, *, idempotency_key: str | None = None) -> Task:
        return await self._change("taskResume(id: ID!)", Task, idempotency_key, id=id)

    async def cancel_task(self, id: str, reason: str | None = None, *, idempotency_key: str | None = None) -> Task:
        return await self._change("taskCancel(id: ID!, reason: String)", Task, idempotency_key, id=id, reason=reason)

    async def retry_task(
        self,
        id: str,
        *,
        from_call: str | None = None,
        reread_tool: str | None = None,
        idempotency_key: str | None = None,
    ) -> Task:
        """With `from_call`, the READ calls and failed calls from there on run again. So do those of `reread_tool`."""
        mutation = "taskRetry(id: ID!, fromCall: ID, rereadTool: String)"
        return await self._change(mutation, Task, idempotency_key, id=id, from_call=from_call, reread_tool=reread_tool)

    async def fork_task(self, id: str, from_call: str, *, idempotency_key: str | None = None) -> TaskHandle:
        """Returns a new task that has this one's journal up to that call."""
        return await self._start("taskFork(id: ID!, fromCall: ID!)", idempotency_key, id=id, from_call=from_call)

    async def upgrade_task(self, id: str, *, idempotency_key: str | None = None) -> Task:
        """Moves the task to the version of its agent that new tasks get."""
        return await self._change("taskUpgrade(id: ID!)", Task, idempotency_key, id=id)

    async def signal_task(
        self, id: str, name: str, payload: Any = None, *, idempotency_key: str | None = None
    ) -> Task | None:
        """The result is None for a SIGNALLER, who may not see the task."""
        mutation = "taskSignal(id: ID!, name: String!, payload: JSON)"
        return await self._change_maybe_hidden(mutation, idempotency_key, id=id, name=name, payload=payload)

    async def delete_task(self, id: str, *, idempotency_key: str | None = None) -> None:
        await self._mutate("taskDelete(id: ID!)", "", idempotency_key, id=id)

    async def apply_to_tasks(
        self,
        action: str,
        *,
        dry_run: bool = False,
        reason: str | None = None,
        reread_tool: str | None = None,
        on_progress: Callable[[BulkResult], None] | None = None,
        **filter: Unpack[TaskFilter],
    ) -> BulkResult:
        """Does "retry", "cancel", "pause", "resume", "upgrade" or "delete" to each task that matches.

        It takes as many short requests as it needs. `on_progress` gets the counts so far after each.
        """
        mutation = (
            "tasksApply(filter: TaskFilter!, action: BulkAction!, dryRun: Boolean!, reason: String,"
            " rereadTool: String, limit: Int, after: String)"
        )
        options = {"action": action.upper(), "dry_run": dry_run, "reason": reason, "reread_tool": reread_tool}
        result, fields = BulkResult(), selection(BulkResult)[1:-1]
        while True:
            part = {"filter": api_input(filter), "limit": _BULK_TASKS, "after": result.next_cursor}
            result = result.followed_by(
                BulkResult.model_validate(await self._mutate(mutation, fields, **options, **part))
            )
            if on_progress:
                on_progress(result)
            if result.next_cursor is None:
                return result

    async def edit_plan(
        self,
        id: str,
        expected_version: int,
        steps: "Sequence[NewStep | Fields | str]",
        reason: str | None = None,
        *,
        idempotency_key: str | None = None,
    ) -> Task:
        """A task without a plan is at version 0."""
        mutation = "planEdit(taskId: ID!, expectedVersion: Int!, steps: [PlanStepInput!]!, reason: String)"
        edit = {"expected_version": expected_version, "steps": api_input(plan_steps(steps)), "reason": reason}
        return await self._change(mutation, Task, idempotency_key, task_id=id, **edit)

    async def answer_question(self, wait_id: str, answer: Any, *, idempotency_key: str | None = None) -> Task | None:
        """The result is None for an addressee who may not see the task."""
        mutation = "questionAnswer(waitId: ID!, answer: JSON!)"
        return await self._change_maybe_hidden(mutation, idempotency_key, wait_id=wait_id, answer=answer)

    async def decide_approval(
        self,
        wait_id: str,
        approve: bool,
        note: str | None = None,
        *,
        same_as: str | None = None,
        arguments: Fields | None = None,
        idempotency_key: str | None = None,
    ) -> Task | None:
        """With `same_as`, the proposed call is that earlier one: it takes its result, and does not run.

        With `arguments`, the call is approved with those in place of the proposed ones.
        """
        mutation = "approvalDecide(waitId: ID!, approve: Boolean!, note: String, sameAs: ID, arguments: JSON)"
        decision = {"approve": approve, "note": note, "same_as": same_as, "arguments": arguments}
        return await self._change_maybe_hidden(mutation, idempotency_key, wait_id=wait_id, **decision)

    async def verify_call(
        self,
        call_id: str,
        verdict: str,
        result: Any = None,
        note: str | None = None,
        *,
        held_call: "HeldCallAnswer | Fields | None" = None,
        idempotency_key: str | None = None,
    ) -> Task | None:
        """Says whether an UNKNOWN call took effect. The verdict is "HAPPENED" or "DID_NOT_HAPPEN"."""
        mutation = "callVerify(callId: ID!, verdict: Verdict!, result: JSON, note: String, heldCall: HeldCallInput)"
        finding = {"verdict": verdict, "result": result, "note": note, "held_call": api_input(held_call)}
        return await self._change_maybe_hidden(mutation, idempotency_key, call_id=call_id, **finding)

    async def accept_follow_up(self, id: str, *, idempotency_key: str | None = None) -> TaskHandle:
        """Returns the new task."""
        return await self._start("followUpAccept(id: ID!)", idempotency_key, id=id)

    async def deliver_file(
        self, id: str, destination: "Destination | Fields | None" = None, *, idempotency_key: str | None = None
    ) -> Delivery:
        mutation = "fileDeliver(fileId: ID!, destination: DestinationInput)"
        return await self._change(mutation, Delivery, idempotency_key, file_id=id, destination=api_input(destination))

    async def set_budget(self, id: str, limits: "Limits | Fields", *, idempotency_key: str | None = None) -> Budget:
        """`id` is a root task's, a Goal's or a budget's. A limit that is left out is removed."""
        mutation = "budgetSet(id: ID!, limits: LimitsInput!)"
        return await self._change(mutation, Budget, idempotency_key, id=id, limits=api_input(limits))

    async def create_goal(self, agent: str, objective: str, **options: Unpack[NewGoalOptions]) -> Goal:
        key = _key(options.get("idempotency_key"))
        goal = api_input({**options, "agent": agent, "objective": objective, "idempotency_key": key})
        return await self._change("goalCreate(input: GoalCreateInput!)", Goal, input=goal)

    async def update_goal(self, id: str, *, idempotency_key: str | None = None, **changes: Unpack[GoalChanges]) -> Goal:
        mutation = "goalUpdate(id: ID!, input: GoalUpdateInput!)"
        return await self._change(mutation, Goal, idempotency_key, id=id, input=api_input(changes))

    async def run_goal(self, id: str, *, idempotency_key: str | None = None) -> Goal:
        return await self._change("goalRun(id: ID!)", Goal, idempotency_key, id=id)

    async def pause_goal(self, id: str, *, idempotency_key: str | None = None) -> Goal:
        return await self._change("goalPause(id: ID!)", Goal, idempotency_key, id=id)

    async def resume_goal(self, id: str, *, idempotency_key: str | None = None) -> Goal:
        return await self._change("goalResume(id: ID!)", Goal, idempotency_key, id=id)

    async def close_goal(self, id: str, *, idempotency_key: str | None = None) -> Goal:
        return await self._change("goalClose(id: ID!)", Goal, idempotency_key, id=id)

    async def create_token(
        self,
        subject: str,
        role: str = "REQUESTER",
        *,
        groups: Sequence[str] | None = None,
        task_id: str | None = None,
        expires_in_seconds: int = 3600,
    ) -> Token:
        """If a reply is lost, another token is minted. Nobody can use the first, whose secret was stored nowhere."""
        grant: Json = {"subject": subject, "role": role, "taskId": task_id, "expiresInSeconds": expires_in_seconds}
        grant["groups"] = groups
        document = _document("tokenCreate(input: TokenCreateInput!)", selection(Token).strip("{}"), takes_key=False)
        return Token.model_validate(_payload_or_refusal(await self._connection.request(document, {"input": grant})))

    async def revoke_token(self, id: str, *, idempotency_key: str | None = None) -> None:
        await self._mutate("tokenRevoke(id: ID!)", "", idempotency_key, id=id)

    async def _task_input(self, agent: str, request: str, options: TaskOptions) -> Json:
        """The `TaskCreateInput`, once its files are uploaded."""
        task: Json = {**options, "agent": agent, "request": request}
        task["idempotency_key"] = _key(options.get("idempotency_key"))
        if "files" in task:
            task["files"] = await transfers.file_inputs(self._connection, task["files"])
        if "plan" in task:
            task["plan"] = plan_steps(task["plan"])
        id, channel, messages = task.pop("conversation_id", None), task.pop("channel", None), task.pop("messages", ())
        if id is not None or channel or messages:
            task["conversation"] = {"id": id, "channel": channel, "messages": messages}
        return dict(api_input(task))

    async def _start(self, mutation: str, key: str | None = None, /, **arguments: Any) -> TaskHandle:
        """Sends a mutation that creates a task, and returns that task's handle."""
        payload = await self._mutate(mutation, f"task {selection(Reference)}", key, **arguments)
        return self.handle(_required(payload, "task")["id"])

    async def _change(self, mutation: str, result: type[R], key: str | None = None, /, **arguments: Any) -> R:
        """Sends a mutation, and returns the payload's field named after `result`, such as `goal` for `Goal`."""
        field = result.__name__.lower()
        payload = await self._mutate(mutation, f"{field} {selection(result)}", key, **arguments)
        return result.model_validate(_required(payload, field))

    async def _change_maybe_hidden(self, mutation: str, key: str | None, /, **arguments: Any) -> Task | None:
        """Sends a mutation, and returns its task, or None if the token may act on the task but not see it."""
        task = (await self._mutate(mutation, f"task {selection(Task)}", key, **arguments))["task"]
        return None if task is None else Task.model_validate(task)

    async def _mutate(self, mutation: str, fields: str, key: str | None = None, /, **arguments: Any) -> Json:
        """Sends a mutation until the server replies, always with the same idempotency key, and returns its payload.

        `mutation` is its signature as in schema.graphql, without `idempotencyKey`, which is added here unless the
        mutation's `input` holds one. `fields` are those to select from the payload.
        """
        variables = {to_camel(name): value for name, value in arguments.items()}
        input = arguments.get("input", {})
        key_in_input = input.get("task", input).get("idempotencyKey")
        if key_in_input is None:
            variables["idempotencyKey"] = key = _key(key)
        try:
            data = await self._connection.mutate(_document(mutation, fields, key_in_input is None), variables)
        except Unreachable as error:
            error.idempotency_key = key_in_input or key
            raise
        return _payload_or_refusal(data)


def _key(given: str | None) -> str:
    return str(uuid.uuid4()) if given is None else given


@cache
def _document(mutation: str, fields: str, takes_key: bool) -> str:
    name, _, signature = mutation.removesuffix(")").partition("(")
    parameters = signature.split(", ") + (["idempotencyKey: String"] if takes_key else [])
    declared = ", ".join(f"${parameter}" for parameter in parameters)
    passed = ", ".join("{0}: ${0}".format(parameter.partition(":")[0]) for parameter in parameters)
    return f"mutation ({declared}) {{ {name}({passed}) {{ {fields} {_USER_ERRORS} }} }}"


def _payload_or_refusal(data: Json) -> Json:
    """The payload of a mutation. Raises its refusal, in the form that the embedded engine gives it."""
    (payload,) = data.values()
    if not payload["userErrors"]:
        return dict(payload)
    error = payload["userErrors"][0]
    field = error["field"] and ".".join(error["field"]).removeprefix("input.")
    raise Refusal(ErrorCode(error["code"]), error["message"], field=field, blockers=error["blockers"])


def _required(payload: Json, field: str) -> Json:
    if payload[field] is None:
        raise RequestFailed(f"The change was made, but its {field} is deleted or hidden from this token.", "NOT_FOUND")
    return dict(payload[field])
