"""Brings the errors that the first release stored under the rules of `engine/error_text.py`.

That release wrote a tool's unexpected exception as `Type: text`, with the secrets of its URLs, and quoted it in waits,
failures and deliveries. It did not record which errors were exceptions, so they are recognised by that form.

A replay must give an agent the very error that it got before, because the agent may have passed it to another call.
So a task that can still go on keeps the original text for its agent, in a column that the API does not show.
"""

import json
import re
from collections import defaultdict
from collections.abc import AsyncIterator
from typing import Any

from tortoise import migrations
from tortoise.migrations import operations as ops

from consigne.models import ids
from consigne.models.columns import unescape
from consigne.models.db.database import Database, Record, Writer
from consigne.models.error_cleaning import cut_after, without_url_secrets

_ROWS_AT_ONCE = 500
_EXCEPTION = re.compile(r"([A-Za-z_]\w*): ")
_QUOTED_IN_A_WAIT = re.compile(
    r"(?:.*? is to be tried again: |.*? took effect: |The probe failed: )?[A-Za-z_]\w*(?=: )"
)
_FROM_A_CLIENT = re.compile(r"The request to .* failed: |The provider |The MCP server cannot be reached: ")
"""The messages in which the first release itself quoted the exception of a model's or an MCP server's client."""
_CAN_GO_ON = (
    "EXISTS (SELECT 1 FROM consigne_task root WHERE root.id = 'task_' || substr(r.id, 6, 28) || '000000'"
    " AND (root.finished_at IS NULL OR root.state = 'FAILED'))"
)


class Migration(migrations.Migration):
    dependencies = [("consigne", "0005_conversations")]

    operations = [ops.RunSQL("SELECT 1")]  # All the work is in `finish`, but the driver refuses an empty script.


async def finish(database: Database) -> None:
    errors = _Errors(database.writer)
    await errors.clean_calls()  # First, because it finds the exceptions that the other rows quote.
    await errors.clean_waits()
    await errors.clean_child_reports()
    await errors.clean_failures()
    await errors.clean_deliveries()
    await errors.clean_late_replies()
    await errors.clean_notifications()


class _Errors:
    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._types: defaultdict[str, set[str]] = defaultdict(set)
        """By tree, the names of the exceptions that its tools raised."""

    async def clean_calls(self) -> None:
        # Only `Rejected` ends an effect as REJECTED without a verdict, so that message is surely the tool's own.
        is_own_message = "effect <> 'READ' AND state = 'REJECTED' AND verification IS NULL"
        columns = f"name, error, raised, {is_own_message}, turn IS NOT NULL AND {_CAN_GO_ON}"
        async for id, name, error, raised, is_own, is_replayed in self._rows("entry", columns, "error IS NOT NULL"):
            exception = None if is_own else _EXCEPTION.match(error)
            if not exception and not _FROM_A_CLIENT.match(error):
                continue
            changes = {"error": without_url_secrets(error)}
            if exception:
                self._types[ids.tree_of(id)].add(exception[1])
                changes["redacted"] = _json({"error": exception[1]})
            if is_replayed and raised and changes["error"] != error:
                text = f"{name} may or may not have taken effect: {error}" if raised == "EffectUnknown" else error
                attributes = {"args": _json([unescape(text)])}
                changes["error_type"] = _json({"module": "", "name": raised, "attributes": attributes})
            await self._update("entry", id, **changes)

    async def clean_waits(self) -> None:
        async for id, reason, note in self._rows("wait", "reason, note", "kind IN ('RETRY', 'VERIFICATION')"):
            texts = {"reason": reason} | ({"note": note} if note else {})
            cuts = {
                column: unescape(cut[0]) for column, text in texts.items() if (cut := _QUOTED_IN_A_WAIT.match(text))
            }
            if quoting := [column for column, text in texts.items() if column in cuts or _FROM_A_CLIENT.search(text)]:
                cleaned = {column: without_url_secrets(texts[column]) for column in quoting}
                await self._update("wait", id, **cleaned, redacted=_json(cuts) if cuts else None)

    async def clean_child_reports(self) -> None:
        failed = """kind = 'COLLEAGUE' AND answer LIKE '{"error":%'"""
        async for id, answer, is_replayed in self._rows("wait", f"answer, turn IS NOT NULL AND {_CAN_GO_ON}", failed):
            error = json.loads(answer)["error"]
            cleaned, cut = self._quoted(id, error)
            report = {"error": error if is_replayed else cleaned} | ({"redacted": cut} if cut else {})
            redacted = _json({"answer": _json({"error": cut or cleaned})}) if cut or cleaned != error else None
            await self._update("wait", id, answer=_json(report), redacted=redacted)

    async def clean_failures(self) -> None:
        async for id, stored, stored_endings in self._rows("task", "failure, turn_endings", "failure IS NOT NULL"):
            failure = json.loads(stored)
            failure["message"], failure["redacted_message"] = self._quoted(id, failure["message"])
            endings = stored_endings and _json([ending | {"failure": failure} for ending in json.loads(stored_endings)])
            await self._update("task", id, failure=_json(failure), turn_endings=endings)
        async for id, error in self._rows("attempt", "error", "error IS NOT NULL"):
            cleaned, cut = self._quoted(id, error)
            await self._update("attempt", id, error=cleaned, redacted=cut and _json({"error": unescape(cut)}))

    async def clean_deliveries(self) -> None:
        async for id, error in self._rows("delivery", "error", "error IS NOT NULL"):
            cleaned, cut = self._quoted(id, error)
            if cut:
                await self._update("delivery", id, error=cleaned, redacted=_json({"error": unescape(cut)}))

    async def clean_late_replies(self) -> None:
        async for id, content in self._rows("late_reply", "content", """content LIKE '{"call":"call%'"""):
            late = json.loads(content)
            if isinstance(error := late.get("error"), str) and (exception := _EXCEPTION.match(error)):
                redacted = _json({"content": _json(late | {"error": exception[1]})})
                cleaned = _json(late | {"error": without_url_secrets(error)})
                await self._update("late_reply", id, content=cleaned, redacted=redacted)

    async def clean_notifications(self) -> None:
        """Those that have not been sent yet."""
        async for id, body in self._rows("notification", "body", "true"):
            kind, data = json.loads(body)
            if (wait := data.get("wait")) and wait["kind"] == "VERIFICATION":
                cut = _QUOTED_IN_A_WAIT.match(wait["reason"])
                wait["reason"] = cut[0] if cut else wait["reason"]
            elif data["task"]["state"] == "FAILED" and data.get("summary"):
                cleaned, short = self._quoted(id, data["summary"])
                data["summary"] = short or cleaned
            await self._update("notification", id, body=_json([kind, data]))

    def _quoted(self, id: str, message: str) -> tuple[str, str | None]:
        """A failure's message without URL secrets, and that message up to the type of a tool's exception, if any."""
        cut = cut_after(message, self._types.get(ids.tree_of(id), ()))
        is_own_message = cut is None and message.startswith("Rejected: ") and not _FROM_A_CLIENT.search(message)
        return message if is_own_message else without_url_secrets(message), cut and without_url_secrets(cut)

    async def _rows(self, table: str, columns: str, condition: str) -> AsyncIterator[Record]:
        """Each record starts with the row's id."""
        select = f"SELECT id, {columns} FROM consigne_{table} r WHERE {condition} AND id > {self._writer._parameter(1)}"
        after = ""
        while records := await self._writer.fetch(f"{select} ORDER BY id LIMIT {_ROWS_AT_ONCE}", (after,)):
            for record in records:
                yield record
            after = records[-1][0]

    async def _update(self, table: str, id: str, **columns: str | None) -> None:
        changes = ", ".join(f"{column} = {self._writer._parameter(number)}" for number, column in enumerate(columns, 1))
        where = f"id = {self._writer._parameter(len(columns) + 1)}"
        await self._writer.fetch(f"UPDATE consigne_{table} SET {changes} WHERE {where}", (*columns.values(), id))


def _json(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"))
