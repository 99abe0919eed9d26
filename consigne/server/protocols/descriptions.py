"""Describes agents, questions and tasks in words, for the person or the model behind a client."""

from consigne.engine.reads.task_status import TaskStatus
from consigne.models import Agent, Wait
from consigne.models.values import TaskState

_WAITS_LISTED = 10


def of_agent(agent: Agent) -> str:
    return agent.description or f"Hands a task to the agent {agent.name}."


def of_question(wait: Wait) -> str:
    assert wait.question
    return wait.question.text + (f"\nThe last answer was refused: {wait.note}" if wait.note else "")


def of_status(status: TaskStatus, progress: str | None = None) -> str:
    """The summary of a completed task. For any other: why it ended, or what it waits for and what resumes it."""
    task = status.task
    if task.outcome:
        return task.outcome.summary
    if task.state is TaskState.FAILED and task.failure:
        return f"The task failed ({task.failure.code}): {task.failure.message}"
    if task.state is TaskState.CANCELLED:
        return f"The task was cancelled: {task.stop_reason}" if task.stop_reason else "The task was cancelled."
    if task.state is TaskState.REPLACED:
        return f"The task was replaced by the task {task.replaced_by_id}."
    if status.questions:
        return "The task waits for your answer."
    lines = [f"The task is {task.state.lower()}."]
    lines += [f"{wait.reason} It resumes when: {wait.resumes_when}" for wait in status.other_waits[:_WAITS_LISTED]]
    if (unlisted := len(status.other_waits) - _WAITS_LISTED) > 0:
        lines.append(f"It has {unlisted} more waits.")
    return "\n".join([*lines, f"Latest progress: {progress}"] if progress else lines)
