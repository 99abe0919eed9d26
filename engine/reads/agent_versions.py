"""Which versions of an agent are deployed, and which are still needed."""

from dataclasses import dataclass
from typing import Any

from consigne.engine.auth.viewer import Viewer
from consigne.models import Agent, Process, Task
from consigne.models.db.database import Reader
from consigne.models.values import UNFINISHED_STATES, Role


@dataclass(frozen=True)
class VersionStatus:
    version: str | None
    current: bool
    online: bool
    unfinished_tasks: int


async def of_agents(db: Reader, viewer: Viewer, agents: list[Agent], now: int) -> list[list[VersionStatus]]:
    """For each agent, the versions that are current, online or needed by unfinished tasks, oldest first.

    Only an admin's counts include other people's tasks.
    """
    live = await db.select(Process, online_until__gt=now)
    whose: dict[str, Any] = {} if viewer.role is Role.ADMIN and not viewer.task_id else {"owner": viewer.subject}
    counts: dict[tuple[str, str | None], int] = {}
    if not viewer.task_id:
        counts = await db.count_each_pair(Task, "agent", "version", state__in=UNFINISHED_STATES, **whose)
    found = []
    for agent in agents:
        online = {version for process in live for version in process.versions_of(agent.name)}
        needed = [version for name, version in counts if name == agent.name]
        known = dict.fromkeys((*(each.name for each in agent.versions or ()), *needed, agent.version))
        statuses = [
            VersionStatus(version, version == agent.version, version in online, counts.get((agent.name, version), 0))
            for version in known
        ]
        found.append([status for status in statuses if status.current or status.online or status.unfinished_tasks])
    return found
