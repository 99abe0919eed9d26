"""Inputs. A nullable field that the client leaves out is None."""

from datetime import datetime
from decimal import Decimal

import strawberry
from strawberry import ID, Maybe

from consigne.schema.enums import ApprovalKind, RepeatAnswer, Role, TaskState, WaitKind
from consigne.schema.fields import plain
from consigne.schema.scalars import JSON, BigInt

_IDEMPOTENCY_KEY = (
    "Makes a retry safe. The same key and input give the first result again."
    " The same key with other input is refused with IDEMPOTENCY_CONFLICT."
)
_EXPECTED_REVISION = "The `revision` that you last saw. If it has changed since, the refusal is DEFINITION_CONFLICT."


@strawberry.input(description="Narrows a list of tasks. A task has to meet every condition given.")
class TaskFilter:
    states: list[TaskState] | None = plain("In one of these states.")
    wait_kinds: list[WaitKind] | None = plain("With an open wait of one of these kinds.")
    agent: str | None = plain("Done by the agent of this name.")
    conversation_id: str | None = plain("Created from this conversation.")
    root_id: ID | None = plain("In this root's tree, the root included.")
    goal_id: ID | None = plain("A cycle of this Goal.")
    roots_only: bool | None = plain("True leaves out delegated tasks.")
    text: str | None = plain(
        "With all these words in the title or the request, in any order, whatever their case and accents."
        " A word also matches the longer words that start with it."
    )
    labels: list[str] | None = plain("With all these labels, exactly.")
    owner: str | None = plain("Owned by this subject.")
    created_after: datetime | None = plain("Created at this time or later.")
    created_before: datetime | None = plain("Created before this time.")
    version: str | None = plain("On this version of its agent.")
    failure_code: str | None = plain("FAILED with this `Failure.code`.")


@strawberry.input(description="A message of the conversation that led to the task.")
class OriginMessageInput:
    external_id: str | None = plain("Its id in the system that it came from.")
    author: str = plain("Who wrote it.")
    text: str = plain("What it said.")
    sent_at: datetime | None = plain("When it was sent.")


@strawberry.input(description="The conversation that a task comes from. Its other tasks are not affected.")
class ConversationInput:
    id: str = plain("Your own id for it, which `tasks` can filter by.")
    channel: str | None = plain("Where it took place.")
    messages: list[OriginMessageInput] = plain("The messages that led to the task.")


@strawberry.input(
    description="Exactly one of text, base64, uploadId (from POST /files) and fileId (a file that the viewer may read)."
)
class FileInput:
    name: str = plain("The file's name.")
    media_type: str | None = plain("Such as `text/csv`. By default it follows from the name.")
    text: str | None = plain("The content, stored as UTF-8.")
    base64: str | None = plain("The content, in base64.")
    upload_id: ID | None = plain("What `POST /files` replied. Use it for large files.")
    file_id: ID | None = plain("A stored file whose content to use.")


@strawberry.input(description="A place that files can be sent to.")
class DestinationInput:
    transport: str = plain("One of `transports`.")
    to: str | None = plain("The recipient, if the transport takes one. The operator limits which it accepts.")


@strawberry.input(description="A task's terms: its deliverable, sources, constraints, approvals and destinations.")
class ContractInput:
    deliverable: str | None = plain("What is to be produced.")
    sources: list[str] | None = plain("The sources that its tools may use. Null: every source. Empty: none.")
    constraints: list[str] | None = plain("Rules for the agent, in words.")
    approvals: list[ApprovalKind] | None = plain("The steps that need a person's approval.")
    deliver_to: list[DestinationInput] | None = plain("Where the outcome's files go.")


@strawberry.input(description="One step of a plan.")
class PlanStepInput:
    key: str | None = plain("Give the key of an existing step to keep that step's state.")
    title: str = plain("What the step is.")


@strawberry.input(description="A ceiling in each dimension. A dimension that is left out has no limit.")
class LimitsInput:
    tokens: BigInt | None = plain("Model tokens.")
    cost: Decimal | None = plain("Money, in the unit that the agents report.")
    seconds: float | None = plain("Time that attempts run, summed. Queueing and waiting are free.")


@strawberry.input(description="A new root task.")
class TaskCreateInput:
    agent: str = plain("The name of one of `agents`.")
    request: str = plain("What is asked, in its author's words.")
    title: str | None = plain("A short name. By default, the start of the request.")
    context: str | None = plain("Background, kept beside the request.")
    input: JSON | None = plain("Structured input, which has to fit the agent's `inputSchema`.")
    conversation: ConversationInput | None = plain("Where the request came from.")
    files: list[FileInput] | None = plain("Input files.")
    contract: ContractInput | None = plain("Its terms, such as what it must produce and what needs approval.")
    plan: list[PlanStepInput] | None = plain("A first plan.")
    limits: LimitsInput | None = plain("A budget for the whole tree.")
    labels: list[str] | None = plain("Up to 20 texts to find it by, such as `customer:42`. Its children inherit them.")
    priority: int = strawberry.field(default=0, description="Higher runs first.")
    idempotency_key: str | None = plain(_IDEMPOTENCY_KEY)


@strawberry.input(description="A message in a conversation.")
class MessageSendInput:
    conversation_id: str = plain("Any text that you choose. A new one starts a conversation.")
    agent: str = plain("The name of one of `agents`.")
    text: str = plain("The message. It becomes the task's request, verbatim.")
    files: list[FileInput] | None = plain("Attached files.")
    input: JSON | None = plain("Structured input, which has to fit the agent's `inputSchema`.")
    idempotency_key: str | None = plain(_IDEMPOTENCY_KEY)


@strawberry.input(description="A refinement of the same deliverable.")
class TaskAmendInput:
    expected_revision: int = plain(_EXPECTED_REVISION)
    text: str = plain("The change to the request.")
    deliverable: str | None = plain(
        "The deliverable that you have in mind. If it is not the contract's, the refusal is DELIVERABLE_CHANGED."
    )
    files: list[FileInput] | None = plain("More input files.")
    idempotency_key: str | None = plain(_IDEMPOTENCY_KEY)


@strawberry.input(description="The successor of a task.")
class TaskReplaceInput:
    expected_revision: int = plain(_EXPECTED_REVISION)
    task: TaskCreateInput = plain(
        "The successor. Unless it has `limits`, it takes over the replaced task's limits and usage."
    )


@strawberry.input(description="A new Goal.")
class GoalCreateInput:
    agent: str = plain("The name of one of `agents`.")
    objective: str = plain("Each cycle's request.")
    input: JSON | None = plain("Each cycle's input.")
    contract: ContractInput | None = plain("Each cycle's contract.")
    cron: str | None = plain(
        "When cycles start, as a cron expression. Give at most one of `cron` and `everySeconds`."
        " With neither, only `goalRun` starts a cycle."
    )
    timezone: str = strawberry.field(default="UTC", description="The IANA time zone of `cron`.")
    every_seconds: float | None = plain("The time from one cycle's end to the next. The first starts at once.")
    max_cycles: int | None = plain("The number of cycles after which it closes.")
    limits: LimitsInput | None = plain("The budget.")
    labels: list[str] | None = plain("Each cycle's labels.")
    share_budget: bool = strawberry.field(
        default=True, description="True: the limits cover all cycles together. False: each cycle gets them afresh."
    )
    idempotency_key: str | None = plain(_IDEMPOTENCY_KEY)


@strawberry.input(
    description="Changes to a Goal, from its next cycle on. A field that is left out keeps its value; null clears it."
)
class GoalUpdateInput:
    expected_revision: Maybe[int | None] = plain(_EXPECTED_REVISION)
    objective: Maybe[str | None] = plain("Each cycle's request.")
    input: Maybe[JSON | None] = plain("Each cycle's input.")
    contract: Maybe[ContractInput | None] = plain("Each cycle's contract.")
    cron: Maybe[str | None] = plain("When cycles start, as a cron expression.")
    timezone: Maybe[str | None] = plain("The IANA time zone of `cron`.")
    every_seconds: Maybe[float | None] = plain("The time from one cycle's end to the next one's start.")
    max_cycles: Maybe[int | None] = plain("The number of cycles after which it closes.")


@strawberry.input(
    description="What to do with a `VerificationWait.heldCall` if the verdict is HAPPENED."
    " Without it, a REPEAT approval asks that next."
)
class HeldCallInput:
    wait_id: ID = plain("The verification that shows the held call.")
    answer: RepeatAnswer = plain("What becomes of the held call.")


@strawberry.input(description="A new token: no stronger, wider or longer-lived than the one that mints it.")
class TokenCreateInput:
    subject: str = plain("The user that it signs in as. Only an ADMIN may name someone else.")
    role: Role = plain("What it may do.")
    groups: list[str] | None = plain("Its groups. Only an ADMIN may name one that it is not in itself.")
    task_id: ID | None = plain("Confines the token to this task and its descendants.")
    expires_in_seconds: int = strawberry.field(default=3600, description="How long it works.")
