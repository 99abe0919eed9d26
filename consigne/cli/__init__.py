"""The `consigne` command."""

import sys

import typer

from consigne.cli.commands import commands
from consigne.cli.exits import CommandError, Exit
from consigne.cli.text import one_line


def main() -> None:
    try:
        commands(prog_name="consigne")
    except (CommandError, OSError) as error:
        typer.echo(f"Error: {one_line(str(error))}", err=True)
        sys.exit(Exit.ERROR)
