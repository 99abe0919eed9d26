"""The `consigne` command."""

import sys

import typer

from consigne import env_files
from consigne.cli.commands import commands
from consigne.cli.exits import CommandError, Exit
from consigne.cli.text import one_line


def main() -> None:
    try:
        env_files.export_local()
        commands(prog_name="consigne")
    except (CommandError, env_files.EnvFileError, OSError) as error:
        typer.echo(f"Error: {one_line(str(error))}", err=True)
        sys.exit(Exit.ERROR)
