"""The `consigne` command."""

import gc
import sys

import typer

from consigne import env_files
from consigne.cli.commands import commands
from consigne.cli.exits import CommandError, Exit
from consigne.cli.text import one_line

COLLECTOR_THRESHOLDS = 25_000, 8, 8
"""How rarely the cycle collector runs. Python's defaults spend a seventh of a server's start on it."""


def main() -> None:
    gc.set_threshold(*COLLECTOR_THRESHOLDS)
    try:
        env_files.export_local()
        commands(prog_name="consigne")
    except (CommandError, env_files.EnvFileError, OSError) as error:
        typer.echo(f"Error: {one_line(str(error))}", err=True)
        sys.exit(Exit.ERROR)
