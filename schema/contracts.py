"""What a task was asked, and how that was refined: origin, contract, amendments and plan."""

import strawberry

from consigne import models
from consigne.engine.errors import ErrorCode
from consigne.models import ids
from consigne.schema.context import Info, loaders, ready
from consigne.schema.enums import ApprovalKind, PlanStepState
from consigne.schema.errors import request_error
from consigne.schema.fields import derived, plain, related, related_list, stored_json
from consigne.schema.files import Destination, WorkingSetFile
from consigne.schema.scalars import JSON, Moment


@strawberry.type(description="A message of the conversation that led to a task.")
class OriginMessage:
    external_id: str | None = plain("Its id in the system that it came from.")
    author: str = plain("Who wrote it.")
    text: str = plain("What it said.")
    sent_at: Moment | None = plain("When it was sent.")


@strawberry.type(description="What a task was asked. Kept verbatim; nothing changes it.")
class Origin:
    request: str = plain("The request, in its author's words.")
    context: str | None = plain("Background given beside the request.")
    input: JSON | None = stored_json("Structured input for the agent.", "input")
    channel: str | None = plain("Where the conversation took place.")
    conversation_id: str | None = plain("The conversation that the task came from.")
    messages: list[OriginMessage] = derived("The messages that led to the task.", lambda origin: origin.messages or ())
    files: list[WorkingSetFile] = related_list("The files given with it.", models.File, lambda origin: origin.file_ids)


@strawberry.type(description="A task's terms: its deliverable, sources, constraints, approvals and destinations.")
class Contract:
    deliverable: str | None = plain("What is to be produced. An amendment cannot change it.")
    sources: list[str] | None = plain("The sources that its tools may use. Null: every source. Empty: none.")
    constraints: list[str] = plain("Rules for the agent, in words.")
    approvals: list[ApprovalKind] = plain("The steps that need a person's approval.")
    deliver_to: list[Destination] = plain("Where the outcome's files are sent. No file may be sent anywhere else.")


@strawberry.type(description="An accepted refinement of a task's request.")
class Amendment:
    revision: int = plain("The task's revision once it was accepted.")
    text: str = plain("The change to the request, in its author's words.")
    files: list[WorkingSetFile] = related_list("The files given with it.", models.File, lambda row: row.file_ids)
    author: str = plain("Who asked.")
    created_at: Moment = plain("When it was accepted.")
    applied_at: Moment | None = plain("When the agent first received it. Null until then.")


@strawberry.type(description="One step of a plan.")
class PlanStep:
    key: str = plain("Names the step across versions.")
    title: str = plain("What the step is.")
    state: PlanStepState = plain("Whether it has been started or finished.")


def plan_id(task_id: str, version: int) -> str | None:
    return ids.numbered(models.Plan.KIND, task_id, version) if version else None


@strawberry.type(description="One version of a task's plan. It is for people to read, and is not enforced.")
class Plan:
    id: strawberry.ID = plain("Different for each version.")
    version: int = plain("Starts at 1. A change to a step's state makes no new version.")
    steps: list[PlanStep] = plain("The steps, in order.")
    author: str = plain("The agent or person who wrote this version.")
    reason: str | None = plain("Why it changed.")
    previous: "Plan | None" = related(
        "The version before.", models.Plan, lambda plan: plan_id(plan.task_id, plan.version - 1)
    )


async def origin_of(task: models.Task, info: Info) -> models.Origin:
    origin = await ready(loaders(info).one(models.Origin, ids.twin(models.Origin.KIND, task.id)))
    if origin is None:
        raise request_error("The task has just been deleted.", ErrorCode.NOT_FOUND)
    return origin
