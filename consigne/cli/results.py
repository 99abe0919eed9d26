"""Prints how a task ended, and lists of tasks, on standard output."""

import json
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

import typer

from consigne.cli.exits import Exit
from consigne.cli.prompts import describe_call, destination, explanation
from consigne.cli.text import inert, one_line
from consigne.client.inputs import Json
from consigne.client.results import Task, TaskSummary
from consigne.client.selections import Result

_EXITS = {"COMPLETED": Exit.COMPLETED, "FAILED": Exit.FAILED, "CANCELLED": Exit.STOPPED, "REPLACED": Exit.STOPPED}
_COLOURS = {"COMPLETED": "green", "FAILED": "red", "RUNNING": "cyan", "WAITING": "yellow", "PAUSED": "yellow"}


def exit_code(task: Task) -> Exit:
    if task.outcome and task.outcome.kind == "IMPOSSIBILITY":
        return Exit.IMPOSSIBLE
    return _EXITS.get(task.state, Exit.WAITING)


def print_json(value: object) -> None:
    typer.echo(json.dumps(value, indent=2))


def as_json(result: Result) -> Json:
    """With the API's names."""
    return result.model_dump(mode="json", by_alias=True)


def task_as_json(task: Task, paths: Mapping[str, Path], links: Mapping[str, str]) -> Json:
    shown = as_json(task)
    for file in shown["outcome"]["files"] if task.outcome else ():
        file["url"] = links.get(file["id"])
        if file["id"] in paths:
            file["path"] = str(paths[file["id"]])
    return shown


def print_task(task: Task, paths: Mapping[str, Path], links: Mapping[str, str]) -> None:
    """`paths` and `links` say, by file id, where each file was saved or can be downloaded."""

    def line(text: str) -> None:
        typer.echo(inert(text))

    outcome = task.outcome
    state = "IMPOSSIBLE" if exit_code(task) is Exit.IMPOSSIBLE else task.state
    typer.secho(state.capitalize(), fg=_COLOURS.get(state, "yellow"), bold=True)
    if task.failure:
        line(task.failure.message)
    if task.replaced_by:
        line(f"Its successor is {task.replaced_by.id}.")
    if outcome:
        line(outcome.summary)
        if outcome.data is not None:
            line(json.dumps(outcome.data, indent=2, ensure_ascii=False))
        for file in outcome.files:
            line(f"File: {one_line(file.name)} ({file.size:,} bytes)")
            if where := f"saved as {paths[file.id]}" if file.id in paths else links.get(file.id):
                line(f"  {where}")
            for delivery in file.deliveries:
                line(f"  to {destination(delivery)}: {delivery.state.lower()} {delivery.error or ''}".rstrip())
        for follow_up in outcome.follow_ups:
            line(f"Proposed follow-up, for {follow_up.agent.name}: {follow_up.request}")
    for call in task.unverified_calls:
        line(f"Not known to have happened: {describe_call(call)}")
    for wait in task.waits:
        line(explanation(wait))


def print_tasks(tasks: list[TaskSummary]) -> None:
    """One line for each task, and a second if it waits, to say why."""

    def fitted(text: str, margin: int) -> str:
        room = max(shutil.get_terminal_size().columns - margin, 20)
        return f"{text[: room - 1]}…" if len(text) > room and sys.stdout.isatty() else text

    agents = [one_line(task.agent.name) for task in tasks]
    id_width = max(len(task.id) for task in tasks)
    agent_width = max(map(len, ["AGENT", *agents]))
    typer.secho(f"{'ID':{id_width}}  {'STATE':9}  {'CREATED':16}  {'AGENT':{agent_width}}  TITLE", dim=True)
    for task, agent in zip(tasks, agents, strict=True):
        state = typer.style(f"{task.state.lower():9}", fg=_COLOURS.get(task.state))
        created = f"{task.created_at.astimezone():%Y-%m-%d %H:%M}"
        title = fitted(one_line(task.title), id_width + agent_width + 33)
        typer.echo(f"{task.id:{id_width}}  {state}  {created}  {agent:{agent_width}}  {title}")
        if waits := task.waits:
            more = f" (and {len(waits) - 1} more)" if waits[1:] else ""
            typer.secho(f"  {fitted(one_line(waits[0].reason), 2 + len(more))}{more}", dim=True)
