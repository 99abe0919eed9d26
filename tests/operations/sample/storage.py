"""A database as text that both SQLite and PostgreSQL can load: its migrations, its time, and each table's rows."""

import json
from pathlib import Path
from unittest.mock import patch

from consigne import models
from consigne.models.db import opening
from consigne.models.db.database import listed
from consigne.models.db.packing import by_name
from consigne.models.db.row import table_of

FOLDER = Path(__file__).parent
TABLES = [table_of(model) for model in models.ALL_TABLES if model is not models.RestoreState]
"""With its `RestoreState` row, a loaded sample would be recognised as a restored backup."""


async def dump(db, now):
    lines = [{"migrations": opening.migration_names(), "time": now}]
    for table in TABLES:
        lines.append({"table": table.name, "columns": table.columns})
        for row in await db.select(table.model, order="id"):
            lines.append(list(map(by_name(table, [row], table.columns)[0].get, table.columns)))
    return "".join(json.dumps(line, default=lambda data: {"hex": data.hex()}, separators=",:") + "\n" for line in lines)


async def load(text, db_url):
    """Leaves the database as the release that wrote the text would have, and returns its time."""
    head, *lines = map(json.loads, text.splitlines())
    with patch.object(opening, "migration_names", lambda: head["migrations"]):
        db = await opening.open_database(db_url)
    try:
        await db.writer.begin()
        for line in lines:
            if isinstance(line, dict):
                marks = ", ".join(f"{'$' if db.shared else '?'}{n + 1}" for n in range(len(line["columns"])))
                insert = f"INSERT INTO {line['table']} ({listed(line['columns'])}) VALUES ({marks})"
            else:
                await db.writer.fetch(insert, [bytes.fromhex(v["hex"]) if isinstance(v, dict) else v for v in line])
        await db.writer.execute("COMMIT")
    finally:
        await db.close()
    return head["time"]
