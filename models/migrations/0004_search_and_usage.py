"""Creates the full-text index, puts the stored tasks in it, and adds their usage to the daily totals."""

import json
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence

from tortoise import migrations
from tortoise.migrations import operations as ops

from consigne.models import ids
from consigne.models.columns import unescape
from consigne.models.db.database import Database, Record, Writer
from consigne.models.words import searchable

_DAY = 86_400_000_000
_ROWS_AT_ONCE = 500

_POSTGRES_INDEX = """
CREATE INDEX consigne_origin_words ON consigne_origin
USING gin (array_to_tsvector(string_to_array(ltrim(search), ' '))) WITH (gin_pending_list_limit = 512)
"""
_SQLITE_INDEX = """
CREATE VIRTUAL TABLE consigne_words USING fts5(task_id UNINDEXED, words, tokenize=ascii, detail=none, columnsize=0);
CREATE VIRTUAL TABLE consigne_vocabulary USING fts5vocab(consigne_words, instance);
CREATE TABLE consigne_words_pending (task_id TEXT NOT NULL, words TEXT NOT NULL, first_rowid INTEGER NOT NULL);
INSERT INTO consigne_words (rowid, task_id, words)
SELECT (created_at >> 20 << 24) + row_number() OVER (PARTITION BY created_at >> 20),
    task_id, '§' || substr(task_id, 6, 28) || search
FROM consigne_origin JOIN consigne_task ON consigne_task.id = task_id ORDER BY 1
"""


class Migration(migrations.Migration):
    dependencies = [("consigne", "0003_unseen_effects")]

    operations = [
        ops.RunSQL("CREATE INDEX consigne_label_tasks ON consigne_label (label, place)"),
        ops.RunSQL("CREATE INDEX consigne_usage_days ON consigne_usage (detail, day)"),
        ops.RunSQL("CREATE INDEX consigne_usage_owners ON consigne_usage (owner, detail, day) WHERE owner IS NOT NULL"),
        ops.RunSQL("CREATE INDEX consigne_usage_labels ON consigne_usage (label, day) WHERE label IS NOT NULL"),
    ]


async def finish(database: Database) -> None:
    await _split_into_words(database)
    await database.writer.execute(_POSTGRES_INDEX if database.shared else _SQLITE_INDEX)
    await _total_usage(database.writer)


async def _split_into_words(database: Database) -> None:
    if database.shared:
        pairs = "SELECT value->>0 AS id, value->>1 AS words FROM json_array_elements($1::text::json)"
    else:
        pairs = "SELECT json_extract(value, '$[0]') AS id, json_extract(value, '$[1]') AS words FROM json_each($1)"
    changes = "search = new.words, place = (SELECT place FROM consigne_task WHERE id = consigne_origin.task_id)"
    update = f"UPDATE consigne_origin SET {changes} FROM ({pairs}) new WHERE consigne_origin.id = new.id"
    async for origins in _pages(database.writer, "SELECT id, search FROM consigne_origin r WHERE true"):
        rewritten = json.dumps([(id, searchable(unescape(text))) for id, text in origins], ensure_ascii=False)
        await database.writer.fetch(update if database.shared else update.replace("$1", "?1"), (rewritten,))


async def _total_usage(writer: Writer) -> None:
    totals: defaultdict[tuple[int, str, str | None], list[int]] = defaultdict(lambda: [0, 0, 0, 0])

    def add(at: int, agent: str, owner: str, *amounts: int) -> None:
        for key in ((at // _DAY, agent, None), (at // _DAY, agent, owner)):
            totals[key] = [total + amount for total, amount in zip(totals[key], amounts, strict=True)]

    its_task = "JOIN consigne_task t ON t.id = r.task_id WHERE"
    reports = f"SELECT r.id, r.at, t.agent, t.owner, r.usage FROM consigne_event r {its_task} r.usage IS NOT NULL"
    async for events in _pages(writer, reports):
        for _, at, agent, owner, usage in events:
            add(at, agent, owner, *json.loads(usage), 0)
    times = "SELECT r.id, r.started_at, t.agent, t.owner, r.metered_at - r.started_at FROM consigne_attempt r"
    async for attempts in _pages(writer, f"{times} {its_task} true"):
        for _, at, agent, owner, micros in attempts:
            add(at, agent, owner, 0, 0, micros, 0)
    failures = "SELECT id, finished_at, agent, owner FROM consigne_task r WHERE state = 'FAILED'"
    async for tasks in _pages(writer, failures):
        for _, at, agent, owner in tasks:
            add(at, agent, owner, 0, 0, 0, 1)

    columns = "id, detail, day, agent, owner, tokens, nanos, micros, failures, estimated_tokens"
    insert = f"INSERT INTO consigne_usage ({columns}) VALUES ({', '.join(map(writer._parameter, range(1, 10)))}, 0)"
    for key, amounts in totals.items():
        await writer.fetch(insert, (f"total_{ids.digest(repr(key))}", int(key[2] is not None), *key, *amounts))


async def _pages(writer: Writer, select: str) -> AsyncIterator[Sequence[Record]]:
    """The query's first column is the id of its table `r`."""
    sql, after = f"{select} AND r.id > {writer._parameter(1)} ORDER BY r.id LIMIT {_ROWS_AT_ONCE}", ""
    while records := await writer.fetch(sql, (after,)):
        yield records
        after = records[-1][0]
