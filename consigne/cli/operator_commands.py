"""The commands that steer tasks and report on them. Each imports what it needs when it runs."""

from typing import Annotated

import typer
from typer import Argument, Option

from consigne.cli.filters import Conditions, enum_names, with_filter
from consigne.cli.options import AsJson, Db, TaskId, Token, Url
from consigne.cli.setup import Setup

commands = typer.Typer(rich_markup_mode=None)

TaskIds = Annotated[list[str] | None, Argument(metavar="[ID]", help="The tasks. Or select them with the options.")]
DryRun = Annotated[bool, Option("--dry-run", help="Only count what would be done, and what would be refused.")]
Yes = Annotated[bool, Option("--yes", "-y", help="Do not ask before acting on the tasks that a filter selects.")]


@commands.command()
@with_filter
def retry(
    task_ids: TaskIds = None,
    *,
    from_call: Annotated[
        str | None, Option(metavar="CALL", help="Redo from this call: its id, or a tool's name for its first call.")
    ] = None,
    reread: Annotated[str | None, Option(metavar="TOOL", help="Read this READ tool's results again.")] = None,
    conditions: Conditions,
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: AsJson = False,
    url: Url = None,
    token: Token = None,
    db: Db = None,
) -> None:
    """Go on with failed tasks. No recorded effect runs again."""
    from consigne.cli.target import Target
    from consigne.cli.task_actions import Action

    options = {"from_call": from_call, "reread_tool": reread}
    action = Action("retry", task_ids or [], conditions, dry_run, yes, as_json, options)
    raise typer.Exit(action.run(Target(url, token, Setup(db=db))))


@commands.command()
@with_filter
def cancel(
    task_ids: TaskIds = None,
    *,
    reason: Annotated[str | None, Option(metavar="TEXT", help="Kept with each task.")] = None,
    conditions: Conditions,
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: AsJson = False,
    url: Url = None,
    token: Token = None,
    db: Db = None,
) -> None:
    """Cancel tasks, with their descendants."""
    from consigne.cli.target import Target
    from consigne.cli.task_actions import Action

    action = Action("cancel", task_ids or [], conditions, dry_run, yes, as_json, {"reason": reason})
    raise typer.Exit(action.run(Target(url, token, Setup(db=db))))


def _add_action(verb: str, description: str) -> None:
    @commands.command(verb, help=description)
    @with_filter
    def act(
        task_ids: TaskIds = None,
        *,
        conditions: Conditions,
        dry_run: DryRun = False,
        yes: Yes = False,
        as_json: AsJson = False,
        url: Url = None,
        token: Token = None,
        db: Db = None,
    ) -> None:
        from consigne.cli.target import Target
        from consigne.cli.task_actions import Action

        action = Action(verb, task_ids or [], conditions, dry_run, yes, as_json)
        raise typer.Exit(action.run(Target(url, token, Setup(db=db))))


_add_action("pause", "Pause tasks, once their calls in flight are recorded.")
_add_action("resume", "Lift the pause from tasks.")
_add_action("upgrade", "Move tasks to the latest version of their agent.")
_add_action("delete", "Erase finished tasks, with their descendants and files.")


@commands.command()
def inbox(
    answer: Annotated[bool, Option("--answer", help="Reply to each question, approval and verification.")] = False,
    limit: Annotated[int, Option(metavar="N", min=1, help="At most this many.")] = 50,
    as_json: AsJson = False,
    url: Url = None,
    token: Token = None,
    db: Db = None,
) -> None:
    """List what waits for a person, oldest first."""
    from consigne.cli import inbox
    from consigne.cli.target import Target

    raise typer.Exit(inbox.run(Target(url, token, Setup(db=db)), limit, answer=answer, as_json=as_json))


@commands.command()
def usage(
    by: Annotated[
        list[str] | None, Option(metavar="WHAT", help="day, agent, model, owner or label. Repeatable. Default: day.")
    ] = None,
    since: Annotated[str, Option(metavar="DAY", help="The first day in UTC, or an age.")] = "6d",
    until: Annotated[str | None, Option(metavar="DAY", help="The last day.")] = None,
    agent: Annotated[str | None, Option(metavar="NAME", help="Only this agent's.")] = None,
    model: Annotated[str | None, Option(metavar="NAME", help="Only on this model.")] = None,
    owner: Annotated[str | None, Option(metavar="SUBJECT", help="Only this owner's.")] = None,
    label: Annotated[str | None, Option("--label", metavar="LABEL", help="Only of tasks with this label.")] = None,
    as_json: AsJson = False,
    url: Url = None,
    token: Token = None,
    db: Db = None,
) -> None:
    """Show tokens, cost and running time, by default for the last seven days."""
    from consigne.cli import usage
    from consigne.cli.target import Target

    dimensions = enum_names("--by", by or ["day"], ("DAY", "AGENT", "MODEL", "OWNER", "LABEL"))
    days = {"since": usage.day("--since", since), "until": usage.day("--until", until) if until else None}
    conditions = {**days, "agent": agent, "model": model, "owner": owner, "label": label}
    raise typer.Exit(usage.run(Target(url, token, Setup(db=db)), dimensions, conditions, as_json=as_json))


@commands.command()
def debug(
    task_id: TaskId,
    url: Url = None,
    token: Token = None,
    db: Db = None,
) -> None:
    """Print a task's calls, their prompts, and the traceback of its failure."""
    from consigne.cli import debug
    from consigne.cli.target import Target

    raise typer.Exit(debug.debug(Target(url, token, Setup(db=db)), task_id))
