"""SQLite alters a table by rebuilding it, which can silently drop its indexes and the rows that refer to it."""

import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from consigne.models.db.database import DatabaseError, Writer

_CREATED = re.compile(r'CREATE (?:UNIQUE )?INDEX (?:IF NOT EXISTS )?"?(\w+)"? ON "?(\w+)', re.IGNORECASE)
_DROPPED = re.compile(r'DROP INDEX (?:IF EXISTS )?"?(\w+)', re.IGNORECASE)


@asynccontextmanager
async def losing_nothing(writer: Writer, migration: str, script: str) -> AsyncIterator[None]:
    """Raises, before the commit, if a remaining table has lost rows, or an index that the script does not drop."""
    rows, indexes = await _inventory(writer)
    indexes |= dict(_CREATED.findall(script))
    dropped = _DROPPED.findall(script)
    yield
    rows_left, indexes_left = await _inventory(writer)
    lost = [f"rows of {table}" for table, count in rows_left.items() if count < rows.get(table, 0)]
    lost += [
        f"the index {index}"
        for index, table in indexes.items()
        if table in rows_left and index not in indexes_left and index not in dropped
    ]
    if lost:
        raise DatabaseError(f"the migration {migration} would lose {', '.join(lost)}. Nothing was changed.")


async def _inventory(writer: Writer) -> tuple[dict[str, int], dict[str, str]]:
    """The number of rows in each table, and the table of each index."""
    objects = await writer.fetch("SELECT type, name, tbl_name FROM sqlite_master WHERE sql IS NOT NULL", ())
    tables = [name for kind, name, _ in objects if kind == "table" and name.startswith("consigne_")]
    rows = {table: (await writer.fetch(f'SELECT COUNT(*) FROM "{table}"', ()))[0][0] for table in tables}
    return rows, {name: table for kind, name, table in objects if kind == "index" and table in rows}
