"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from consigne.cli.filters import task_id

TaskId = Annotated[str, Argument(metavar="ID", callback=task_id, help="The task's id, or the address of its page.")]
_APP = "Your agents, as module:attribute or file.py:attribute. Default: the built-in agents."
AppArgument = Annotated[str | None, Argument(metavar="[APP]", help=_APP, show_default=False)]
AppOption = Annotated[str | None, Option("--app", metavar="APP", help=f"{_APP} Uses no server.")]
Db = Annotated[
    str | None,
    Option(metavar="URL", help="A SQLite file or a PostgreSQL URL. Default: .consigne/consigne.db"),
]
Model = Annotated[str | None, Option(metavar="PROVIDER:NAME", help="Add the `assistant` agent, on this model.")]
McpConfig = Annotated[
    Path | None, Option(metavar="FILE", exists=True, dir_okay=False, help="MCP servers for `assistant`.")
]
Url = Annotated[
    str | None,
    Option("--url", metavar="URL", envvar="CONSIGNE_URL", help="The server. Default: the one started in this folder."),
]
Token = Annotated[
    str | None, Option("--token", metavar="TOKEN", help="Default: CONSIGNE_TOKEN, or the local server's admin token.")
]
Save = Annotated[Path | None, Option(metavar="FOLDER", file_okay=False, help="Save the outcome's files there.")]
AsJson = Annotated[bool, Option("--json", help="Print the result as JSON.")]
