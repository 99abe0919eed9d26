"""`usage`: a table of tokens, cost, running time and failures."""

from datetime import date
from typing import Any

import typer

from consigne.cli import results
from consigne.cli.exits import CommandError, Exit
from consigne.cli.filters import moment
from consigne.cli.target import Session, Target
from consigne.cli.text import one_line
from consigne.client.reports import UsageGroup

_MOST_GROUPS = 10_000


def day(option: str, text: str) -> date:
    """Usage is counted by days in UTC, so a plain date is taken as it is."""
    try:
        return date.fromisoformat(text.strip())
    except ValueError:
        return moment(option, text).date()


def run(target: Target, by: list[str], conditions: dict[str, Any], *, as_json: bool) -> Exit:
    async def command(session: Session) -> Exit:
        report = await session.client.usage(*by, limit=_MOST_GROUPS, **conditions)
        if as_json:
            results.print_json(results.as_json(report))
        else:
            _print_usage([column.lower() for column in dict.fromkeys(by)], report.groups, report.total)
        if report.has_more:
            session.terminal.say(f"Only the first {_MOST_GROUPS:,} groups are shown. The total covers all.", dim=True)
        return Exit.COMPLETED

    if conditions["until"] and conditions["until"] < conditions["since"]:
        raise CommandError(f"--until is before the first day, {conditions['since']}. Give an earlier --since.")
    return target.execute(command)


def _print_usage(columns: list[str], groups: list[UsageGroup], total: UsageGroup) -> None:
    def amounts(group: UsageGroup) -> list[str]:
        tokens = f"{'~' * bool(group.estimated_tokens)}{group.tokens:,}"
        return [tokens, f"{group.cost:,.4f}", f"{group.seconds:,.1f}", f"{group.failures:,}"]

    rows = [[*map(str.upper, columns), "TOKENS", "COST", "SECONDS", "FAILURES"]]
    rows += [
        [*(one_line(str(getattr(group, column) or "-")) for column in columns), *amounts(group)] for group in groups
    ]
    rows.append(["Total", *[""] * (len(columns) - 1), *amounts(total)])
    widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
    for row in rows:
        cells = [cell.ljust(widths[n]) if n < len(columns) else cell.rjust(widths[n]) for n, cell in enumerate(row)]
        typer.secho("  ".join(cells), dim=row is rows[0] or None, bold=row is rows[-1] or None)
