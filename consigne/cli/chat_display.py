"""How `consigne chat` shows turns. Answers go to standard output, and everything else to standard error."""

import json
import sys
from datetime import datetime

import typer
from rich.console import Console

from consigne.cli import prompts
from consigne.cli.chat_markdown import styled_lines
from consigne.cli.target import Session
from consigne.cli.terminal import Terminal
from consigne.cli.text import inert, one_line
from consigne.client.results import Destination, FileSummary, Task
from consigne.client.selections import Result


class _Attempt(Result):
    number: int
    state: str
    started_at: datetime


class _Pause(Result):
    requested_by: str


class _Amendment(Result):
    text: str


class _Contract(Result):
    """What `/replace` copies to the successor: all but the deliverable, which belongs to the old request."""

    sources: list[str] | None
    constraints: list[str]
    approvals: list[str]
    deliver_to: list[Destination]


class ChatTask(Task):
    priority: int
    contract: _Contract
    amendments: list[_Amendment]
    last_attempt: _Attempt | None
    pause: _Pause | None
    next_resume_at: datetime | None


class ChatTurn(Result):
    text: str
    files: list[FileSummary]
    task: ChatTask


def show_turn(session: Session, turn: ChatTurn) -> None:
    say = session.terminal.say
    say(f"You: {turn.text}", bold=True)
    for file in turn.files:
        say(f"      With {one_line(file.name)}", dim=True)
    if not turn.task.finished_at:
        show_status(session.terminal, turn.task)
        return
    for amendment in turn.task.amendments:
        say(f"      Amended: {amendment.text}", fg="cyan")
    show_ending(session, turn.task)


def show_ending(session: Session, task: Task, *, already_shown: str = "") -> None:
    """On a screen, an answer that has just been streamed there is not shown twice."""
    terminal, outcome = session.terminal, task.outcome
    if outcome is None:
        terminal.warn(f"      {task.state.capitalize()}. {task.failure.message if task.failure else ''}".rstrip())
    else:
        if not sys.stdout.isatty():
            typer.echo(inert(outcome.summary))
        elif outcome.summary.strip() not in already_shown:
            typer.echo("\n".join(styled_lines(outcome.summary, Console())))
        if outcome.data is not None:
            typer.echo(inert(json.dumps(outcome.data, indent=2, ensure_ascii=False)))
        for file in outcome.files:
            where = session.client.link(file) if session.url else f"consigne watch {task.id} --save ."
            terminal.say(f"      File: {one_line(file.name)} ({file.size:,} bytes): {where}")
    for call in task.unverified_calls:
        terminal.say(f"      Not known to have happened: {prompts.describe_call(call)}", fg="yellow")


def show_status(terminal: Terminal, task: ChatTask) -> None:
    """An unfinished task's last attempt, pause, waits and next resumption."""
    lines = [f"“{one_line(task.title)}” is {task.state.lower()}."]
    if attempt := task.last_attempt:
        lines.append(f"Attempt {attempt.number} started at {_local(attempt.started_at)}: {attempt.state.lower()}.")
    if task.pause:
        lines.append(f"{task.pause.requested_by} paused it.")
    lines += map(prompts.explanation, task.waits)
    if task.next_resume_at:
        lines.append(f"It resumes by itself at {_local(task.next_resume_at)}.")
    terminal.say("\n".join(lines), fg="yellow")


def _local(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M:%S %Z}"
