"""The `consigne` command."""

import gc
import sys

import typer

from consigne import env_files
from consigne.cli.commands import commands
from consigne.cli.exits import CommandError, Exit
from consigne.cli.text import one_line

COLLECTOR_THRESHOLDS = 25_000, 8, 8
"""For `gc.set_threshold`. With Python's defaults, collecting garbage takes a seventh of a server's start."""


def main() -> None:
    gc.set_threshold(*COLLECTOR_THRESHOLDS)
    # httpx imports its own command line if it can, and click, pygments and rich with it. That takes a seventh of the
    # time of a command such as `consigne tasks`. None in `sys.modules` makes the import fail, and httpx goes without.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    try:
        env_files.export_local()
        commands(prog_name="consigne")
    except (CommandError, env_files.EnvFileError, OSError) as error:
        typer.echo(f"Error: {one_line(str(error))}", err=True)
        sys.exit(Exit.ERROR)
