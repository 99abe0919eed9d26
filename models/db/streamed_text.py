"""The text that calls have streamed. The database joins the chunks, so none of them becomes a row in memory."""

from collections.abc import Sequence
from typing import NamedTuple

from consigne.models.columns import unescape
from consigne.models.db.database import Reader, Record
from consigne.models.db.row import table_of
from consigne.models.journal import Event

_EVENTS = table_of(Event).name


class Stream(NamedTuple):
    """An output, up to and including an event of its tree."""

    output_id: str
    last_event_id: str


class LatestRun(NamedTuple):
    """A call that is tried again streams its text again, as a new run of the same output."""

    number: int
    size: int
    """The size of its text, in bytes."""
    done: bool


async def latest_runs(db: Reader, streams: Sequence[Stream]) -> list[LatestRun]:
    chunks = _latest_chunks(streams)
    # The chunk that ends a run is its last, unless a tool's thread was still writing.
    done = f"(SELECT 1 {chunks} AND done ORDER BY id DESC LIMIT 1)"
    records = await _select(db, streams, f"{_latest_run(streams)}, (SELECT SUM({db._size('text')}) {chunks}), {done}")
    return [LatestRun(number or 1, size or 0, bool(done)) for _, number, size, done in records]


async def latest_texts(db: Reader, streams: Sequence[Stream]) -> list[str]:
    return [unescape(text or "") for _, text in await _select(db, streams, db._joined("text", _latest_chunks(streams)))]


def _latest_chunks(streams: Sequence[Stream]) -> str:
    return f"{_chunks(streams)} AND number = {_latest_run(streams)}"


def _latest_run(streams: Sequence[Stream]) -> str:
    return f"(SELECT number {_chunks(streams)} ORDER BY id DESC LIMIT 1)"


def _chunks(streams: Sequence[Stream]) -> str:
    """Each stream is passed to SQL as one text: its last event's id, which has a fixed width, then its output's id."""
    width = len(streams[0].last_event_id)
    return f"FROM {_EVENTS} WHERE series = substr(k.value, {width + 1}) AND id <= substr(k.value, 1, {width})"


async def _select(db: Reader, streams: Sequence[Stream], values: str) -> list[Record]:
    keys = [stream.last_event_id + stream.output_id for stream in streams]
    records = await db._count_and_fetch(f"SELECT k.value, {values} FROM {db._keys()}", [db._list(keys)])
    found = {record[0]: record for record in records}
    return [found[key] for key in keys]
