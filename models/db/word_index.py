"""The full-text index of `Origin.search`: GIN on PostgreSQL, and FTS5 on SQLite.

Indexing one task at a time would slow every commit, so new tasks first go in a short list that searches read too.
GIN keeps that list by itself. For FTS5 it is the table `consigne_words_pending`.
"""

import sqlite3
from collections.abc import Sequence

from consigne.models import ids
from consigne.models.tasks import Origin

_MOST_PENDING = 512


def tasks_with(words: Sequence[str], *, postgres: bool) -> str:
    """A subquery for the ids of the tasks that have a word starting with each of these.

    The words must come from `words_of`, which leaves no quote or wildcard in them.
    """
    if postgres:
        query = " & ".join(f"''{word}'':*" for word in words)
        vector = "array_to_tsvector(string_to_array(ltrim(search), ' '))"
        return f"(SELECT task_id FROM consigne_origin WHERE {vector} @@ '{query}'::tsquery)"
    query = " ".join(f'"{word}"*' for word in words)
    pending = " AND ".join(f"words LIKE '% {word}%'" for word in words)
    return (
        f"(SELECT task_id FROM consigne_words WHERE consigne_words MATCH '{query}'"
        f" UNION ALL SELECT task_id FROM consigne_words_pending WHERE {pending})"
    )


def add(connection: sqlite3.Connection, origins: Sequence[Origin]) -> None:
    """Each row also gets a word that names its tree, by which `erase` finds it. No search can spell that word."""
    rows = [(origin.task_id, f"{_tree_word(origin.id)}{origin.search}") for origin in origins]
    connection.executemany("INSERT INTO consigne_words_pending VALUES (?, ?)", rows)
    if connection.execute("SELECT max(rowid) FROM consigne_words_pending").fetchone()[0] >= _MOST_PENDING:
        connection.execute("INSERT INTO consigne_words SELECT task_id, words FROM consigne_words_pending")
        connection.execute("DELETE FROM consigne_words_pending")


def erase(connection: sqlite3.Connection, id_in_tree: str) -> None:
    word = _tree_word(id_in_tree)
    connection.execute("DELETE FROM consigne_words WHERE consigne_words MATCH ?", (f'"{word}"',))
    connection.execute("DELETE FROM consigne_words_pending WHERE words GLOB ?", (f"{word}*",))


def _tree_word(id: str) -> str:
    return "§" + ids.key_of(ids.tree_of(id))
