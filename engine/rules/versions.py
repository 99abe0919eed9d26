"""Agent versions: which one new tasks get, and moving a task on to it."""

from consigne.engine.auth.viewer import Viewer
from consigne.engine.catalog import traits_of
from consigne.engine.errors import ErrorCode, Refusal
from consigne.engine.input import schemas
from consigne.engine.rules import states
from consigne.engine.storage.transaction import Transaction
from consigne.models import Agent, Origin, Process, Task, ids
from consigne.models.values import TaskState


def spoken(version: str | None) -> str:
    return "no version" if version is None else f"version {version}"


def should_take_over(own: Agent, stored: Agent, live: list[Process]) -> bool:
    """Whether a worker should register its agent again, so that new tasks get its version.

    Each live worker offers the version that its app declares last. Of those, the one deployed most recently wins. The
    stored version can be another: an old worker may have restarted, or the worker that registered it may have stopped.
    """
    if own.version == stored.version:
        return False
    order = {version.name: position for position, version in enumerate(stored.versions or ())}
    served = any(process.versions_of(own.name)[-1:] == (stored.version,) for process in live)
    return not served or order.get(own.version, -1) > order.get(stored.version, -1)


def check_input_fits(agent: Agent, origin: Origin) -> None:
    # An input whose fields all have defaults may be left out.
    left_out = origin.input is None and not schemas.misfit(agent.input_schema, "{}")
    if not left_out and (problem := schemas.misfit(agent.input_schema, origin.input)):
        message = f"The task's input does not fit {agent.name} with {spoken(agent.version)}: {problem}."
        raise Refusal(ErrorCode.INVALID_STATE, message)


def check_upgrade(tx: Transaction, viewer: Viewer, task: Task) -> None:
    agent = tx.catalog.agent(task.agent, "id")
    if not (task.state is TaskState.FAILED or task.collateral):  # A retry can still reopen these.
        states.must_not_be_ending(task)
    if task.version == agent.version:
        message = f"The task already runs {agent.name} with {spoken(agent.version)}, as new tasks do."
        raise Refusal(ErrorCode.INVALID_STATE, message)
    if task.attempts and not (agent.resumable and traits_of(agent, task.version).resumable):
        raise Refusal(ErrorCode.INVALID_STATE, "An agent with resumable=False cannot be upgraded once it has started.")


def upgrade(tx: Transaction, viewer: Viewer, id: str) -> Task:
    """Moves the task, and not its children, to the version that new tasks get. The new code replays it at once."""
    task = states.steerable(tx, viewer, id)
    check_upgrade(tx, viewer, task)
    agent = tx.catalog.agent(task.agent)
    if agent.input_schema:
        check_input_fits(agent, tx.one(Origin, ids.twin(Origin.KIND, id)))
    note = f"Upgraded from {spoken(task.version)} to {spoken(agent.version)}"
    task.version = agent.version
    if not task.finished:
        task.ready, task.crashes = True, 0
    if task.queue:
        task.queue = states.queue_of(task.agent, task.version, task.owner)
    states.refresh(tx, task, viewer.subject, announce=True, note=note)
    return task
