"""The full-text index of `Origin.search`: GIN on PostgreSQL, and FTS5 on SQLite.

Indexing one task at a time would slow every commit, so new tasks first go in a short list that searches read too.
GIN keeps that list by itself. For FTS5 it is the table `consigne_words_pending`.

FTS5 can give its matches only in the order of their rowids. So a task's rowid starts with the second of its place,
and ends with a count of the tasks in that second.
"""

import sqlite3
from collections.abc import Sequence
from typing import NamedTuple

from consigne.models import ids
from consigne.models.db.database import AFTER_ANY_KEY
from consigne.models.tasks import Origin

_VECTOR = "array_to_tsvector(string_to_array(ltrim(search), ' '))"
_MOST_PENDING = 512
_MOST_SPELLED_OUT = 20
_COUNT_BITS = 24
_COUNT_MASK = (1 << _COUNT_BITS) - 1


class FirstMatches(NamedTuple):
    """Asks for only the first `size` matches between two places. They go into SQL unescaped, so must be validated."""

    size: int
    above: str
    below: str
    newest_first: bool


def tasks_with(words: Sequence[str], first: FirstMatches | None = None, *, postgres: bool) -> str:
    """A subquery for the ids of the tasks that have a word starting with each of these.

    The words must come from `words_of`, which leaves no quote or wildcard in them. With `first`, the subquery gives the
    matches from the start of that range up to some point, and skips none on the way. It may give a few from before it.
    """
    return _on_postgres(words, first) if postgres else _on_sqlite(words, first)


def first_place(words: Sequence[str], first: FirstMatches) -> str:
    """On PostgreSQL, a query for the number of matches in the range and the place of the first. It sorts nothing."""
    # The subquery hides how common the words are. For common ones, the planner would split every task's text again.
    matching = f"{_VECTOR} @@ (SELECT {_tsquery(words)}) AND place > '{first.above}' AND place < '{first.below}'"
    return f"SELECT count(*), {'max' if first.newest_first else 'min'}(place) FROM consigne_origin WHERE {matching}"


def _tsquery(words: Sequence[str]) -> str:
    return "'" + " & ".join(f"''{word}'':*" for word in words) + "'::tsquery"


def _on_postgres(words: Sequence[str], first: FirstMatches | None) -> str:
    select = f"SELECT task_id FROM consigne_origin WHERE {_VECTOR} @@ {_tsquery(words)}"
    if first is None:
        return f"({select})"
    order = "DESC" if first.newest_first else "ASC"
    return (
        f"({select} AND place > '{first.above}' AND place < '{first.below}' ORDER BY place {order} LIMIT {first.size})"
    )


def _on_sqlite(words: Sequence[str], first: FirstMatches | None) -> str:
    if len(words) <= _MOST_SPELLED_OUT:
        query = " || ' AND ' || ".join(map(_spelled_out, words))
    else:
        query = "'" + " ".join(f'"{word}"*' for word in words) + "'"
    indexed = f"FROM consigne_words WHERE consigne_words MATCH ({query})"
    pending = "FROM consigne_words_pending WHERE " + " AND ".join(f"words LIKE '% {word}%'" for word in words)
    if first is None:
        return f"(SELECT task_id {indexed} UNION ALL SELECT task_id {pending})"
    low = first_rowid(first.above)
    high = first_rowid("f" * 14 if first.below == AFTER_ANY_KEY else first.below) | _COUNT_MASK
    # Within a second, rowids are not in the order of places. So the subquery gives all matches in its last second.
    if first.newest_first:
        edge, order, otherwise, within = f"rowid & ~{_COUNT_MASK}", "DESC", low, f"(SELECT * FROM edge) AND {high}"
    else:
        edge, order, otherwise, within = f"rowid | {_COUNT_MASK}", "ASC", high, f"{low} AND (SELECT * FROM edge)"
    last = (
        f"SELECT {edge} {indexed} AND rowid BETWEEN {low} AND {high} ORDER BY rowid {order} LIMIT 1 OFFSET {first.size}"
    )
    return (
        f"(WITH edge AS (SELECT coalesce(({last}), {otherwise})) SELECT task_id {indexed} AND rowid BETWEEN {within}"
        f" UNION ALL SELECT task_id {pending} AND first_rowid BETWEEN {within})"
    )


def _spelled_out(start: str) -> str:
    """A subquery for the FTS5 expression that matches words with this start, such as `("jan" OR "january")`.

    For `"jan"*`, FTS5 reads every match before it gives the first. So that form is used only if many words match it.
    """
    word_from = "(SELECT term FROM consigne_vocabulary WHERE term >= {} LIMIT 1)".format
    first, following = word_from(f"'{start}'"), word_from("word || '!'")
    return f"""(
        WITH RECURSIVE known(word) AS (
            SELECT {first} UNION ALL SELECT {following} FROM known WHERE word GLOB '{start}*'
            LIMIT {_MOST_SPELLED_OUT + 1}
        )
        SELECT CASE WHEN count(*) BETWEEN 1 AND {_MOST_SPELLED_OUT}
            THEN '("' || group_concat(word, '" OR "') || '")' ELSE '"{start}"*' END
        FROM known WHERE word GLOB '{start}*'
    )"""


def first_rowid(place: str) -> int:
    """The start of the rowids of that place's second. A second is here 2^20 microseconds."""
    return int(place[:14].ljust(14, "0"), 16) >> 20 << _COUNT_BITS


def add(connection: sqlite3.Connection, origins: Sequence[Origin]) -> None:
    """Each row also gets a word that names its tree, by which `erase` finds it. No search can contain that word."""
    rows = [
        (origin.task_id, f"{_tree_word(origin.id)}{origin.search}", first_rowid(origin.place)) for origin in origins
    ]
    connection.executemany("INSERT INTO consigne_words_pending VALUES (?, ?, ?)", rows)
    if connection.execute("SELECT max(rowid) FROM consigne_words_pending").fetchone()[0] >= _MOST_PENDING:
        taken = (
            f"SELECT max(id) FROM consigne_words_content WHERE id BETWEEN first_rowid AND first_rowid | {_COUNT_MASK}"
        )
        rowid = f"coalesce(({taken}), first_rowid) + row_number() OVER (PARTITION BY first_rowid)"
        connection.execute(
            "INSERT INTO consigne_words (rowid, task_id, words)"
            f" SELECT {rowid}, task_id, words FROM consigne_words_pending ORDER BY 1"
        )
        connection.execute("DELETE FROM consigne_words_pending")


def erase(connection: sqlite3.Connection, id_in_tree: str) -> None:
    word = _tree_word(id_in_tree)
    connection.execute("DELETE FROM consigne_words WHERE consigne_words MATCH ?", (f'"{word}"',))
    connection.execute("DELETE FROM consigne_words_pending WHERE words GLOB ?", (f"{word}*",))


def _tree_word(id: str) -> str:
    return "§" + ids.key_of(ids.tree_of(id))
