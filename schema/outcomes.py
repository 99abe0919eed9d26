"""Outcomes, failures, follow-ups, and replies that came too late."""

from dataclasses import dataclass
from typing import NamedTuple

import strawberry
from strawberry import Parent

from consigne import models
from consigne.engine.auth.permissions import Permission
from consigne.models import ids, values
from consigne.schema.agents import Agent
from consigne.schema.context import Info, loaders, ready
from consigne.schema.enums import OutcomeKind, StopProofKind
from consigne.schema.fields import derived, plain, related_list, resolved, stored_json
from consigne.schema.files import WorkingSetFile
from consigne.schema.forward import ForwardTask
from consigne.schema.node import Node
from consigne.schema.scalars import JSON, Moment, decoded


@dataclass
class Proposal:
    """The object behind a FollowUp."""

    id: str
    request: str
    agent: str | None


class TaskOutcome(NamedTuple):
    """The object behind an Outcome."""

    task_id: str
    stored: values.StoredOutcome

    def proposals(self) -> list[Proposal]:
        return [
            Proposal(ids.numbered(models.Acceptance.KIND, self.task_id, position), follow_up.request, follow_up.agent)
            for position, follow_up in enumerate(self.stored.follow_ups)
        ]


@strawberry.type(description="Work that an outcome proposes. Nothing starts until `followUpAccept`.")
class FollowUp(Node):
    request: str = plain("What the new task would be asked.")

    @resolved(Agent, "The agent that would do it.")
    @staticmethod
    async def agent(proposal: Parent[Proposal], info: Info) -> models.Agent:
        load = loaders(info)
        proposer = None if proposal.agent else await ready(load.one(models.Task, ids.task_of(proposal.id)))
        return await ready(load.agent(proposer.agent if proposer else proposal.agent or ""))

    @resolved(bool, "Whether it has been started. It cannot be started again, even if its task is deleted.")
    @staticmethod
    async def accepted(proposal: Parent[Proposal], info: Info) -> bool:
        return await ready(loaders(info).one(models.Acceptance, proposal.id)) is not None

    @resolved(ForwardTask | None, "Null until accepted, and once that task is deleted.")
    @staticmethod
    async def task(proposal: Parent[Proposal], info: Info) -> models.Task | None:
        load = loaders(info)
        acceptance = await ready(load.one(models.Acceptance, proposal.id))
        return await ready(load.one(models.Task, acceptance.new_task_id)) if acceptance else None


@strawberry.type(description="The result of a completed task. It never changes.")
class Outcome:
    kind: OutcomeKind = derived("What sort of result it is.", lambda outcome: outcome.stored.kind)
    summary: str = derived("The result, for a person.", lambda outcome: outcome.stored.summary)
    data: JSON | None = derived("The result, for a program.", lambda outcome: decoded(outcome.stored.data))
    files: list[WorkingSetFile] = related_list("Its files.", models.File, lambda outcome: outcome.stored.file_ids)
    follow_ups: list[FollowUp] = derived("Further work that it proposes.", TaskOutcome.proposals)


@strawberry.type(description="Why a task failed.")
class Failure:
    code: str = plain("A short, stable name for the cause.")
    message: str = plain("The cause, for a person.")

    @resolved(str | None, "The Python traceback, if an exception ended the agent. Null unless the viewer is an ADMIN.")
    @staticmethod
    def traceback(failure: Parent[values.Failure], info: Info) -> str | None:
        return failure.traceback if loaders(info).viewer.may(Permission.READ_INTERNALS) else None


@strawberry.type(description="An answer or a result that came too late to count.")
class LateReply:
    author: str = plain("The person or worker that sent it.")
    content: JSON | None = stored_json("What it said.", "content")
    at: Moment = plain("When it came.")


@strawberry.type(description="How a replaced task is known to have stopped, which its successor waits for.")
class StopProof:
    kind: StopProofKind = plain("The sort of proof.")
    by: str | None = plain("The worker or person that gave it.")
    note: str | None = plain("How the person knows.")
    at: Moment = plain("When it was given.")
