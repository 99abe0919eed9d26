"""`check` and `fork`, and their options. Each imports what it needs when it runs, so that `--help` is quick."""

from typing import Annotated

import typer
from typer import Option

from consigne.cli.options import AppArgument, AsJson, Db, McpConfig, Model, TaskId, Token, Url
from consigne.cli.setup import Setup

commands = typer.Typer(rich_markup_mode=None)


@commands.command()
def check(
    app: AppArgument = None,
    db: Db = None,
    agents: Annotated[
        list[str] | None, Option("--agent", metavar="NAME", help="Only this agent's tasks. Repeatable.")
    ] = None,
    upgrade: Annotated[
        bool, Option("--upgrade", help="Replay each task on the version declared last, as after an upgrade.")
    ] = False,
    as_json: AsJson = False,
    model: Model = None,
    mcp_config: McpConfig = None,
) -> None:
    """Say what deploying this code would do to the unfinished tasks.

    It replays them, runs no tool and writes nothing. The exit code is 1 if any would be disturbed.
    """
    from consigne.cli import check

    raise typer.Exit(check.run(Setup(app, db, model, mcp_config), agents or [], upgrade=upgrade, as_json=as_json))


@commands.command()
def fork(
    task_id: TaskId,
    from_call: Annotated[
        str | None,
        Option(metavar="CALL", help="A call's id, or a tool's name for its first call. Without it, lists the calls."),
    ] = None,
    as_json: AsJson = False,
    url: Url = None,
    token: Token = None,
    db: Db = None,
) -> None:
    """Start a new task from a task's journal up to a call, and print its id.

    The original stays as it is, and none of its effects is repeated.
    """
    from consigne.cli import fork
    from consigne.cli.target import Target

    raise typer.Exit(fork.run(Target(url, token, Setup(db=db)), task_id, from_call, as_json=as_json))
