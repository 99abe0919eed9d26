"""What a task did: its attempts, calls and delegations."""

import strawberry

from consigne import models
from consigne.models import ids
from consigne.models.values import EntryKind
from consigne.schema.agents import Agent
from consigne.schema.connections import connection
from consigne.schema.context import Info
from consigne.schema.enums import AttemptState, CallState, Effect, Verdict
from consigne.schema.fields import derived, named_agent, plain, related, required, resolved, stored_json
from consigne.schema.forward import ForwardTask
from consigne.schema.node import Node
from consigne.schema.prompts import PromptMessage, prompt_of
from consigne.schema.scalars import JSON, Moment, decoded


@strawberry.type(description="One run of a task on one worker, until it waits, ends or loses its lease.")
class Attempt:
    id: strawberry.ID = plain("Opaque.")
    number: int = plain("Counts from 1 within the task.")
    state: AttemptState = plain("Whether it is running, or how it ended.")
    worker: str = plain("The process that ran it.")
    started_at: Moment = plain("When it started.")
    heartbeat_at: Moment = plain("When its worker last renewed the lease.")
    lease_expires_at: Moment | None = plain("When it is abandoned without another heartbeat. Null once it has ended.")
    ended_at: Moment | None = plain("When it ended.")
    error: str | None = plain("What ended it, if that was an error.")


@strawberry.type(description="A verdict on a call whose effect was unknown.")
class Verification:
    verdict: Verdict = plain("What really happened.")
    by: str = plain("The person or probe that said so.")
    note: str | None = plain("How they know.")
    at: Moment = plain("When it was given.")


@strawberry.type(
    description="One use of a tool, or one send of a file. A REQUESTER gets no arguments, result, error or verdict."
)
class Call(Node):
    task: ForwardTask = required("The task that made it.", models.Task, lambda call: call.task_id)
    name: str = plain("The tool's or transport's name.", name="tool")
    is_send: bool = derived(
        "Whether it sends a file through a transport, for a delivery.", lambda call: call.kind is EntryKind.SEND
    )
    effect: Effect = plain("What the tool does to the outside world.")
    state: CallState = plain("Whether it is running, and whether it took effect.")
    arguments: JSON = derived("The arguments with which it ran, by name.", lambda call: decoded(call.arguments) or {})
    proposed_arguments: JSON | None = stored_json(
        "What the agent asked for, if a person approved the call with other arguments.", "proposed_arguments"
    )
    try_number: int = derived(
        "Counts from 1. It goes up when the call is made again because an earlier try did not happen.",
        lambda call: 1 + call.slot.reruns,
    )
    lacks_only_result: bool = derived(
        "Whether it is UNKNOWN only because its result could not be stored. DID_NOT_HAPPEN is then refused.",
        lambda call: call.returned and call.state is CallState.UNKNOWN,
    )
    result: JSON | None = stored_json("What the tool returned.", "result")
    result_schema: JSON | None = stored_json("The JSON Schema of `callVerify`'s `result`.", "result_schema")
    error: str | None = plain(
        "What went wrong. For an unexpected exception, admins and reviewers get its text, and others only its type."
    )
    verification: Verification | None = plain("The verdict, if it needed one.")
    superseded: bool = plain(
        "Whether a retry or a fork set it aside. The agent then makes the call again, and does not get this result."
    )
    copied: bool = derived(
        "Whether a fork took it from its original's journal. It did not run again.",
        lambda call: call.copied_from_id is not None,
    )
    started_at: Moment = plain("When it started.")
    ended_at: Moment | None = plain("When it is known to have stopped running.")

    @resolved(
        list[PromptMessage] | None,
        "For a model call, the messages added since the previous call's prompt. Null unless the viewer is an ADMIN.",
    )
    @staticmethod
    async def prompt(call: strawberry.Parent[models.Entry], info: Info) -> object:
        return await prompt_of(info, call)


@strawberry.type(description="A parent's request to another agent, and the child task that it made.")
class Delegation(Node):
    """Its resolvers get the row of the child task."""

    id: strawberry.ID = derived("Opaque, and unique across all types.", lambda child: ids.twin("delegation", child.id))
    parent: ForwardTask | None = related(
        "The task that delegated. Null if the viewer may not see it.", models.Task, lambda child: child.parent_id
    )
    child: ForwardTask = derived("The task that does the work.", lambda child: child)
    delegate: Agent = named_agent("The child's agent.")
    contribution: str = derived("What the parent expects from it.", lambda child: child.contribution or "")
    created_at: Moment = plain("When it was made.")


AttemptConnection = connection("Attempt", Attempt, "attempts")
CallConnection = connection("Call", Call, "calls")
DelegationConnection = connection("Delegation", Delegation, "delegations")
