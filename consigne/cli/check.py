"""`check`: prints what deploying an app would do to the unfinished tasks."""

import sys
from contextlib import redirect_stdout

import typer
import uvloop

from consigne import logs
from consigne.cli import results
from consigne.cli.exits import CommandError, Exit
from consigne.cli.setup import Setup, load_settings
from consigne.cli.text import inert, task_count
from consigne.engine.check.findings import Disturbance
from consigne.engine.check.report import Group, Report
from consigne.models.db.database import DatabaseError

_IDS_SHOWN = 3
_HEADINGS = {
    Disturbance.FAILS: "would fail",
    Disturbance.DIVERGES: "would diverge",
    Disturbance.LOSES_ANSWER: "would lose an answer",
    Disturbance.NO_WORKER: "would have no worker",
    Disturbance.UNCERTAIN: "may diverge",
}


def run(setup: Setup, agents: list[str], *, upgrade: bool, as_json: bool) -> Exit:
    settings = load_settings(db=setup.db)
    logs.configure(settings, quiet=True)
    with redirect_stdout(sys.stderr):  # What the agents print is not part of the report.
        app = setup.load_app()
        try:
            report = uvloop.run(app.check(settings.db, agents=agents, upgrade=upgrade, progress=_show_progress))
        except (DatabaseError, LookupError) as error:
            raise CommandError(str(error)) from error
        finally:
            _show_progress(None)
    if as_json:
        groups = [
            {"kind": g.kind, "agent": g.agent, "cause": g.cause, "fix": g.fix, "taskIds": g.task_ids}
            for g in report.groups
        ]
        results.print_json({"checked": report.checked, "skipped": report.skipped, "groups": groups})
    else:
        _print(report)
    return Exit.FAILED if report.groups else Exit.COMPLETED


def _show_progress(checked: int | None) -> None:
    if sys.stderr.isatty():
        typer.echo("\r\x1b[K" + ("" if checked is None else f"Replayed {task_count(checked)}…"), nl=False, err=True)


def _print(report: Report) -> None:
    for group in report.groups:
        _print_group(group)
    if report.skipped:
        typer.echo(f"Skipped {task_count(report.skipped)} of agents that another app serves.")
    disturbed = sum(len(group.task_ids) for group in report.groups)
    verdict = f"{disturbed:,} would be disturbed" if disturbed else "none would be disturbed"
    typer.secho(f"Checked {task_count(report.checked, 'unfinished')}: {verdict}.", fg="red" if disturbed else "green")


def _print_group(group: Group) -> None:
    typer.secho(inert(f"{task_count(len(group.task_ids))} of {group.agent} {_HEADINGS[group.kind]}"), bold=True)
    more = len(group.task_ids) - _IDS_SHOWN
    shown = " ".join(group.task_ids[:_IDS_SHOWN]) + (f" and {more:,} more (see --json)" if more > 0 else "")
    for label, text in (("Cause", group.cause), ("Fix", group.fix), ("Tasks", shown)):
        typer.echo(f"  {label + ':':<7}{inert(' '.join(text.split()))}")
    typer.echo()
