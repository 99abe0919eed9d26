"""`inbox` and `usage`."""

from contextlib import aclosing
from datetime import date
from typing import Any

import typer

from consigne.cli import prompts, results
from consigne.cli.connecting import Session, Target
from consigne.cli.exits import CommandError, Exit
from consigne.cli.filters import moment
from consigne.cli.text import one_line
from consigne.client.reports import UsageGroup
from consigne.client.results import Wait

_FOR_PEOPLE = ["QUESTION", "APPROVAL", "VERIFICATION", "BUDGET", "PREDECESSOR"]
_MOST_GROUPS = 10_000


def inbox(target: Target, limit: int, *, answer: bool, as_json: bool) -> Exit:
    async def command(session: Session) -> Exit:
        waits: list[Wait] = []
        async with aclosing(session.client.waits(_FOR_PEOPLE)) as open_waits:
            while (wait := await anext(open_waits, None)) and len(waits) < limit:
                waits.append(wait)
        if as_json:
            results.print_json([results.as_json(each) for each in waits])
        elif answer:
            await _answer_all(session, waits)
        else:
            for each in waits:
                typer.echo(
                    f"{each.task.id if each.task else each.id}  {each.kind.lower():12}  {one_line(each.task_title)}"
                )
                typer.secho(f"  {one_line(each.reason)}", dim=True)
            if any(map(prompts.is_for_a_person, waits)):
                session.terminal.say("To reply to each in turn, add --answer.", dim=True)
        if wait or not waits:
            session.terminal.say("There are more: raise --limit." if waits else "Nothing waits for you.", dim=True)
        return Exit.COMPLETED

    return target.execute(command)


async def _answer_all(session: Session, waits: list[Wait]) -> None:
    for wait in waits:
        session.terminal.say(wait.task_title, bold=True)
        if not prompts.is_for_a_person(wait):
            session.terminal.say(prompts.explanation(wait), dim=True)
            continue
        try:
            await prompts.resolve(session.client, session.terminal, wait)
        except EOFError:
            return


def day(option: str, text: str) -> date:
    """Usage is counted by days in UTC, so a plain date is taken as it is."""
    try:
        return date.fromisoformat(text.strip())
    except ValueError:
        return moment(option, text).date()


def usage(target: Target, by: list[str], conditions: dict[str, Any], *, as_json: bool) -> Exit:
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
