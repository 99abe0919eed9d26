"""`debug`: a task's calls, what each model call added to the prompt, and the traceback of its failure."""

import typer

from consigne.cli.exits import CommandError, Exit
from consigne.cli.lookups import calls_of
from consigne.cli.target import Session, Target
from consigne.cli.text import inert, one_line
from consigne.client.inputs import Json

_TASK = "query ($id: ID!) { viewer { role } task(id: $id) { title state failure { code message traceback } } }"
_CALL_FIELDS = "id tool state error prompt { role text tool }"
_CALLS_PER_PAGE = 20
"""Prompts can be long, and a reply has a limit."""


def debug(target: Target, task_id: str) -> Exit:
    async def command(session: Session) -> Exit:
        data = await session.client.query(_TASK, id=task_id)
        if (task := data["task"]) is None:
            raise CommandError("There is no such task.")
        typer.secho(f"{one_line(task['title'])} ({task['state'].lower()})", bold=True)
        async for call in calls_of(session.client, task_id, _CALL_FIELDS, _CALLS_PER_PAGE):
            _print_call(call)
        if failure := task["failure"]:
            typer.secho(inert(f"{failure['code']}: {failure['message']}"), fg="red")
            typer.echo(inert(failure["traceback"] or ""), nl=False)
        if data["viewer"]["role"] != "ADMIN":
            session.terminal.say("Only an ADMIN token sees prompts and tracebacks.", dim=True)
        return Exit.COMPLETED

    return target.execute(command)


def _print_call(call: Json) -> None:
    typer.echo(f"{call['id']}  {call['state'].lower():9}  {one_line(call['tool'])}")
    for message in call["prompt"] or ():
        typer.secho(f"  {one_line(' '.join(filter(None, (message['role'], message['tool']))))}:", dim=True)
        typer.echo("    " + inert(message["text"]).replace("\n", "\n    "))
    if call["error"]:
        typer.secho(f"  {one_line(call['error'])}", fg="red")
