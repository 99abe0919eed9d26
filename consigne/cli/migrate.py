"""`migrate`: creates or updates the tables."""

import typer
import uvloop

from consigne.cli.exits import CommandError
from consigne.models.db.database import DatabaseError
from consigne.models.db.opening import open_database
from consigne.settings import Settings


def run(settings: Settings) -> None:
    try:
        typer.echo(uvloop.run(_migrate(settings.db)))
    except DatabaseError as error:
        raise CommandError(str(error)) from error


async def _migrate(url: str) -> str:
    database = await open_database(url)
    await database.close()
    if database.migrated:
        return f"Applied to {database}: {', '.join(database.migrated)}."
    return f"{database} is up to date."
