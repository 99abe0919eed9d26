"""`inbox`: lists what waits for a person, or puts each wait to them in turn."""

import typer

from consigne.cli import prompts, results
from consigne.cli.exits import CommandError, Exit
from consigne.cli.lookups import first_of
from consigne.cli.target import Session, Target
from consigne.cli.text import one_line
from consigne.client.results import Wait

_FOR_PEOPLE = ["QUESTION", "APPROVAL", "VERIFICATION", "BUDGET", "PREDECESSOR"]


def run(target: Target, limit: int, *, answer: bool, as_json: bool) -> Exit:
    if answer and as_json:
        raise CommandError("--json prints the list, and --answer goes through it. Give only one of them.")

    async def command(session: Session) -> Exit:
        waits, has_more = await first_of(session.client.waits(_FOR_PEOPLE), limit)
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
        if has_more or not waits:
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
