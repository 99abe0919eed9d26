"""Records which agents and transports a process has, and that it is alive, for other processes to read."""

from consigne.engine.catalog import traits_of
from consigne.engine.clock import micros_of
from consigne.engine.storage.transaction import Transaction
from consigne.models import Agent, Process, Row, Transport
from consigne.models.deployment import AgentVersion

FORGOTTEN_AFTER = micros_of(30 * 86_400)
"""The row of a process that has been offline this long is erased."""
_VERSIONS_KEPT = 100


def register(tx: Transaction, agents: list[Agent], transports: list[Transport]) -> None:
    tx.all(Agent, [agent.id for agent in agents])
    tx.all(Transport, [transport.id for transport in transports])
    for given in (*agents, *transports):
        if (stored := tx.get(type(given), given.id)) is None:
            tx.add(given.copy())
        else:
            if isinstance(given, Agent) and isinstance(stored, Agent):
                given = given.copy()
                given.running, given.versions = stored.running, _all_versions(stored, given)
            for column, value in vars(given).items():
                setattr(stored, column, value)


def _all_versions(stored: Agent, given: Agent) -> tuple[AgentVersion, ...]:
    known = stored.versions or (traits_of(stored, None),)
    by_name = {version.name: version for version in (*known, *(given.versions or ()))}
    return tuple(by_name.values())[-_VERSIONS_KEPT:]


def announce(
    tx: Transaction,
    id: str,
    agents: tuple[str, ...],
    transports: tuple[str, ...] = (),
    versions: dict[str, tuple[str | None, ...]] | None = None,
) -> None:
    process = tx.get(Process, id) or tx.add(Process(id=id))
    process.transports, process.versions = transports, versions
    process.agents, process.online_until = agents, tx.now + micros_of(tx.settings.lease_seconds)


def leave(tx: Transaction, id: str) -> None:
    tx.erase(Process, id)


def forget(tx: Transaction, rows: list[Row]) -> None:
    for row in rows:
        tx.erase(type(row), row.id)
