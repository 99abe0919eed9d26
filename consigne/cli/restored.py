"""`restored`: puts a restored database on hold, or lifts that hold."""

import typer
import uvloop

from consigne.cli.exits import CommandError
from consigne.engine import backup
from consigne.engine.errors import Refusal
from consigne.models.db.database import DatabaseError
from consigne.models.db.opening import sqlite_path
from consigne.settings import Settings


def run(settings: Settings, released: list[str], *, nothing_lost: bool) -> None:
    if released and nothing_lost:
        raise CommandError("Give --release for some trees, or --nothing-lost for the whole database, but not both.")
    try:
        # Opening a missing file would create it, and the operator would believe that the real one is on hold.
        if (path := sqlite_path(settings.db)) and not path.exists():
            raise CommandError(f"There is no database at {path}. Name it with --db.")
        if released:
            uvloop.run(backup.release(settings, [id.strip() for id in released]))
            typer.echo("Released. New effects there start without verification.")
            return
        if nothing_lost:
            trees, goals = uvloop.run(backup.lift(settings))
            typer.echo(f"Recorded that nothing was lost. Trees freed: {trees}. Goals resumed: {goals}.")
            return
        trees, goals = uvloop.run(backup.hold(settings))
    except (DatabaseError, Refusal) as error:
        raise CommandError(str(error)) from error
    typer.echo(f"Trees whose effects now wait for verification: {trees}. Goals on hold until resumed: {goals}.")
