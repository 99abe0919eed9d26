"""The commands and their options. Each imports what it needs when it runs, so that `--help` is quick."""

import json
from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from consigne.cli import deployment_commands, operator_commands
from consigne.cli.exits import CommandError
from consigne.cli.filters import Conditions, with_filter
from consigne.cli.options import AppArgument, AppOption, AsJson, Db, McpConfig, Model, Save, TaskId, Token, Url
from consigne.cli.setup import Setup, load_settings

commands = typer.Typer(
    help="Runs long agent tasks, and never repeats an effect on a guess.",
    epilog="Every setting is also a CONSIGNE_ environment variable, such as CONSIGNE_LEASE_SECONDS.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"consigne {version('consigne')}")
        raise typer.Exit


@commands.callback()
def _options(
    version: Annotated[bool, Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


@commands.command()
def serve(
    app: AppArgument = None,
    db: Db = None,
    host: Annotated[str | None, Option(metavar="ADDRESS", help="Default: 127.0.0.1")] = None,
    port: Annotated[int | None, Option(metavar="N", help="Default: 8000. With 0, any free port.")] = None,
    no_worker: Annotated[bool, Option("--no-worker", help="Leave the tasks to `consigne worker`.")] = False,
    workers: Annotated[
        int | None, Option(metavar="N", min=1, help="Run the tasks in N child processes, apart from the API.")
    ] = None,
    reload: Annotated[bool, Option("--reload", help="Start again whenever a Python file changes.")] = False,
    model: Model = None,
    mcp_config: McpConfig = None,
) -> None:
    """Serve the API and the console, and run tasks."""
    from consigne.cli import serve

    if workers and no_worker:
        raise CommandError("--workers starts workers, and --no-worker asks for none. Give only one of them.")
    setup = Setup(app, db, model, mcp_config)
    start = partial(serve.serve, setup, host=host, port=port, work=not no_worker, workers=workers)
    if reload:
        from consigne.cli import reloader

        reloader.serve(setup, start)
    else:
        start()


@commands.command()
def worker(
    app: AppArgument = None,
    db: Db = None,
    metrics_port: Annotated[
        int | None, Option(metavar="N", min=0, max=65535, help="Serve /metrics and /healthz on this port.")
    ] = None,
    host: Annotated[str | None, Option(metavar="ADDRESS", help="For --metrics-port. Default: 127.0.0.1")] = None,
    model: Model = None,
    mcp_config: McpConfig = None,
) -> None:
    """Run tasks, and serve no API."""
    from consigne.cli import serve

    if metrics_port is None:
        serve.work(Setup(app, db, model, mcp_config))
    else:
        serve.work_with_metrics(Setup(app, db, model, mcp_config), host=host, port=metrics_port)


@commands.command()
def run(
    agent: Annotated[str, Argument(metavar="AGENT", help="Such as bundle.")],
    request: Annotated[str, Argument(metavar="REQUEST", help="What you want done.")],
    files: Annotated[
        list[Path] | None,
        Option("--file", "-f", metavar="FILE", exists=True, dir_okay=False, help="An input file. Repeatable."),
    ] = None,
    context: Annotated[str | None, Option(metavar="TEXT", help="Background, kept beside the request.")] = None,
    input: Annotated[str | None, Option(metavar="JSON", help="The agent's typed input.")] = None,
    approve: Annotated[
        list[str] | None, Option(metavar="KIND", help="Be asked first: plan, effects, delivery or outcome. Repeatable.")
    ] = None,
    deliver_to: Annotated[
        list[str] | None, Option(metavar="TRANSPORT[:TO]", help="Send the outcome's files there. Repeatable.")
    ] = None,
    labels: Annotated[list[str] | None, Option("--label", metavar="LABEL", help="To find it by. Repeatable.")] = None,
    detach: Annotated[bool, Option("--detach", help="Print the task's id, and do not follow it.")] = False,
    save: Save = None,
    as_json: AsJson = False,
    url: Url = None,
    token: Token = None,
    app: AppOption = None,
    db: Db = None,
    model: Model = None,
    mcp_config: McpConfig = None,
) -> None:
    """Start a task and follow it to its end.

    With no server, the task runs in this process. The exit code is 0 if it completed, 1 if it failed, 3 if it proved
    impossible, 4 if it was cancelled or replaced, and 5 if it still waits for a reply.
    """
    from consigne.cli import run
    from consigne.cli.target import Target

    if detach and save:
        raise CommandError("--detach leaves before there is anything to --save. Use `consigne watch ID --save`.")
    try:
        typed_input = None if input is None else json.loads(input)
    except ValueError as error:
        raise CommandError(f"--input is not JSON: {error}.") from error
    fields = {"agent": agent, "request": request, "context": context, "input": typed_input}
    fields["labels"] = labels or []
    fields["contract"] = run.contract(approve or [], deliver_to or [])
    target = Target(url, token, Setup(app, db, model, mcp_config))
    raise typer.Exit(run.run(target, fields, files or [], detach=detach, save=save, as_json=as_json))


@commands.command()
def chat(
    agent: Annotated[str, Argument(metavar="AGENT", help="Such as assistant.")],
    conversation: Annotated[
        str | None, Option(metavar="ID", help="The conversation to open or start. Default: a new one.")
    ] = None,
    url: Url = None,
    token: Token = None,
    app: AppOption = None,
    db: Db = None,
    model: Model = None,
    mcp_config: McpConfig = None,
) -> None:
    """Chat with an agent. Each message starts a task, and the agent is told the earlier turns.

    With no server, the tasks run in this process. In the chat, /help lists the commands.
    """
    from consigne.cli.chat import chat
    from consigne.cli.target import Target

    raise typer.Exit(chat(Target(url, token, Setup(app, db, model, mcp_config)), agent, conversation))


@commands.command()
def watch(
    task_id: TaskId,
    save: Save = None,
    as_json: AsJson = False,
    url: Url = None,
    token: Token = None,
    app: AppOption = None,
    db: Db = None,
    model: Model = None,
    mcp_config: McpConfig = None,
) -> None:
    """Follow a task from its start, and answer it.

    With no server, the task goes on in this process. The exit codes are those of `run`.
    """
    from consigne.cli import run
    from consigne.cli.target import Target

    target = Target(url, token, Setup(app, db, model, mcp_config))
    raise typer.Exit(run.watch(target, task_id, save=save, as_json=as_json))


@commands.command()
@with_filter
def tasks(
    *,
    conditions: Conditions,
    limit: Annotated[int, Option(metavar="N", min=1, help="At most this many.")] = 20,
    as_json: AsJson = False,
    url: Url = None,
    token: Token = None,
    db: Db = None,
) -> None:
    """List tasks, newest first."""
    from consigne.cli import tasks
    from consigne.cli.target import Target

    tasks.run(Target(url, token, Setup(db=db)), conditions, limit, as_json=as_json)


commands.registered_commands += operator_commands.commands.registered_commands
commands.registered_commands += deployment_commands.commands.registered_commands


@commands.command()
def token(db: Db = None) -> None:
    """Print the admin token."""
    from consigne.cli.discovery import admin_token

    typer.echo(admin_token(load_settings(db=db), db_given=db is not None))


@commands.command()
def migrate(db: Db = None) -> None:
    """Create or update the database's tables.

    Servers and workers do this as they start, unless their role may not change tables.
    """
    from consigne.cli import migrate

    migrate.run(load_settings(db=db))


@commands.command()
def restored(
    db: Db = None,
    release: Annotated[
        list[str] | None,
        Option(metavar="ID", help="You know that this task's tree did nothing more after the backup. Repeatable."),
    ] = None,
    nothing_lost: Annotated[
        bool, Option("--nothing-lost", help="The database was moved with all of its commits: lift the hold.")
    ] = False,
) -> None:
    """Put a restored database on hold, or lift that hold.

    Processes recognise most restores by themselves. Run this with no option after one that they cannot see, such as a
    disk snapshot, before any of them starts.
    """
    from consigne.cli import restored

    restored.run(load_settings(db=db), release or [], nothing_lost=nothing_lost)


@commands.command()
def schema() -> None:
    """Print the GraphQL schema."""
    from consigne.resolvers.api import schema

    typer.echo(schema.as_str())
