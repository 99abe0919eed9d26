"""Agents, and the viewer of a request."""

from collections.abc import Awaitable

import strawberry
from strawberry import Parent

from consigne import models
from consigne.engine.reads.agent_versions import VersionStatus
from consigne.schema.context import Eventually, Info, loaders
from consigne.schema.enums import Role
from consigne.schema.fields import plain, resolved, stored_json
from consigne.schema.scalars import JSON


@strawberry.type(description="One version of an agent. Its code can be removed once no task needs it.")
class AgentVersion:
    version: str | None = plain("The version's name. Null if the agent was declared without a version.")
    current: bool = plain("Whether new tasks get it.")
    online: bool = plain("Whether a live worker has it. Without one, its tasks stay QUEUED when they resume.")
    unfinished_tasks: int = plain("How many tasks still need it. Only an admin's count includes other people's.")


@strawberry.type(description="A Python function that does tasks, as a worker registered it.")
class Agent:
    id: strawberry.ID = plain("Made from the name, so it never changes.")
    name: str = plain("Pass it as `agent` to `taskCreate`.")
    description: str | None = plain("Its docstring.")
    input_schema: JSON | None = stored_json("The JSON Schema of a task's `input`, if it declares one.", "input_schema")
    resumable: bool = plain("False if it cannot be replayed, and so runs as one EXTERNAL call.")
    amendable: bool = plain("Whether it takes amendments.")

    @resolved(bool, "Whether a live worker serves it. Without one, its tasks stay QUEUED.")
    @staticmethod
    def online(agent: Parent[models.Agent], info: Info) -> Eventually[bool]:
        return loaders(info).online(agent.name)

    version: str | None = plain("The version that new tasks get, if any. `inputSchema` and the like describe it.")

    @resolved(list[AgentVersion], "The versions that are current, online or still needed, oldest first.")
    @staticmethod
    def versions(agent: Parent[models.Agent], info: Info) -> Awaitable[list[VersionStatus]]:
        return loaders(info).versions(agent.name)

    @resolved(bool, "Whether the viewer may start it, which depends on the agent's `callers`.")
    @staticmethod
    def viewer_can_start(agent: Parent[models.Agent], info: Info) -> bool:
        return loaders(info).viewer.may_start(agent)


@strawberry.type(description="Who is making the request.")
class Viewer:
    subject: str = plain("The name that is recorded as the owner of its tasks and the author of its decisions.")
    role: Role = plain("What it may do.")
    groups: list[str] = plain("Its groups. A wait that is put to `group:NAME` is for their members.")
    task_id: strawberry.ID | None = plain("The task to whose subtree the token is confined, if any.")
