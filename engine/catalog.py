"""The agents and transports that workers have registered, as this process last read them."""

from consigne.engine.errors import ErrorCode, Refusal
from consigne.models import Agent, Process, Transport, ids
from consigne.models.db.database import Reader
from consigne.models.deployment import AgentVersion


def agent_id(name: str) -> str:
    return f"agent_{ids.digest(name)}"


def transport_id(name: str) -> str:
    return f"transport_{ids.digest(name)}"


def traits_of(agent: Agent, version: str | None) -> AgentVersion:
    """What that version of the agent can do. A version that is no longer listed is treated like the current one."""
    listed = (each for each in agent.versions or () if each.name == version)
    return next(listed, AgentVersion(version, agent.resumable, agent.amendable))


class Catalog:
    def __init__(self) -> None:
        self.agents: dict[str, Agent] = {}
        self.transports: dict[str, Transport] = {}

    async def refresh(self, db: Reader) -> None:
        self.agents = {agent.name: agent for agent in await db.select(Agent)}
        self.transports = {transport.name: transport for transport in await db.select(Transport)}

    def agent(self, name: str, field: str = "agent") -> Agent:
        if (agent := self.agents.get(name)) is None:
            known = ", ".join(sorted(self.agents)) or "none"
            message = f"No worker has registered an agent named {name[:200]!r}. Known agents: {known}."
            raise Refusal(ErrorCode.UNKNOWN_AGENT, message, field=field)
        return agent


async def online_agents(db: Reader, now: int) -> set[str]:
    """The names of the agents that have a live worker."""
    return {name for process in await db.select(Process, online_until__gt=now) for name in process.agents}


async def online_agents_and_versions(db: Reader, now: int) -> set[str | tuple[str, str | None]]:
    """Each agent that has a live worker, both by name and with each version, as in `{"buyer", ("buyer", "2")}`."""
    live = await db.select(Process, online_until__gt=now)
    versions = {(name, version) for process in live for name in process.agents for version in process.versions_of(name)}
    return {*versions, *(name for name, _ in versions)}


async def online_transports(db: Reader, now: int) -> set[str]:
    """The names of the transports that a live worker has."""
    return {name for process in await db.select(Process, online_until__gt=now) for name in process.transports or ()}
