"""Files that an agent writes."""

import asyncio
import hashlib
import tempfile
from collections.abc import AsyncIterable, AsyncIterator, Iterable, Mapping
from dataclasses import replace
from typing import IO

from consigne.engine import encoding
from consigne.engine.errors import too_large
from consigne.engine.input import validation
from consigne.engine.input.types import NewFile
from consigne.engine.replay import notes
from consigne.engine.replay.run import Run
from consigne.engine.sdk.files import File
from consigne.engine.storage import blobs
from consigne.engine.storage.blobs import CHUNK_BYTES

Content = str | bytes | bytearray | memoryview | IO[bytes] | Iterable[bytes] | AsyncIterable[bytes]

_EXPECTED = "A file's content is text, bytes, an open file or an iterable of chunks"


async def write(run: Run, name: str, given: Content, media_type: str | None, derived_from: tuple[str, ...]) -> File:
    """Reads all the content before storing any, because a replay recognises a file by its name and checksum."""
    settings = run.store.settings
    draft = validation.file(NewFile(name, "" if isinstance(given, str) else b"", media_type), settings, "file")
    with tempfile.SpooledTemporaryFile(CHUNK_BYTES) as spool:
        checksum, size = hashlib.sha256(), 0
        async for part in _parts(given):
            if (size := size + len(part)) > settings.max_file_bytes:
                raise too_large("The file's bytes exceed", "max_file_bytes", settings.max_file_bytes)
            checksum.update(part)
            spool.write(part)
            if size // CHUNK_BYTES != (size - len(part)) // CHUNK_BYTES:
                await asyncio.sleep(0)
        draft = replace(draft, sha256=checksum.hexdigest())
        slot, entry = notes.reach(run, "write_file", (draft.name, draft.sha256))
        if entry is None:
            spool.seek(0)
            if size <= CHUNK_BYTES:
                draft = replace(draft, content=spool.read())
            else:
                blob = await run.read(blobs.store(run.store, _parts(spool), owner=None))
                draft = replace(draft, content=None, upload_id=blob.id)
            entry = await notes.apply(
                run, slot, "write_file", lambda note: run.writer.write_file(note, draft, derived_from)
            )
    return encoding.codec(File).decode(await notes.hand_over(run, entry))  # type: ignore[no-any-return]


async def _parts(given: Content) -> AsyncIterator[bytes]:
    if isinstance(given, str):
        given = encoding.text(given).encode()
    if isinstance(given, bytes | bytearray | memoryview):
        for start in range(0, len(given), CHUNK_BYTES):
            yield bytes(given[start : start + CHUNK_BYTES])
    elif isinstance(given, AsyncIterable):
        async for part in given:
            yield _bytes_of(part)
    elif isinstance(given, Mapping | set | frozenset) or not (hasattr(given, "read") or isinstance(given, Iterable)):
        # Iterating would write only a dict's keys, and a set's members in an order that differs between processes.
        raise TypeError(f"{_EXPECTED}; got {type(given).__name__}.")
    else:
        for part in iter(lambda: given.read(CHUNK_BYTES) or None, None) if hasattr(given, "read") else given:
            yield _bytes_of(part)


def _bytes_of(part: object) -> bytes:
    if isinstance(part, str):
        return encoding.text(part).encode()
    if isinstance(part, bytes | bytearray | memoryview):
        return bytes(part)
    raise TypeError(f"{_EXPECTED}; got a chunk of the type {type(part).__name__}.")
