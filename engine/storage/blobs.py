"""Streams file content into and out of the database, a chunk at a time."""

import hashlib
from collections.abc import AsyncIterable, AsyncIterator
from contextlib import suppress

from consigne.engine.errors import too_large
from consigne.engine.input import validation
from consigne.engine.rules import blobs
from consigne.engine.storage.batch import Operation
from consigne.engine.storage.store import Store
from consigne.models import Blob, Chunk, File, ids
from consigne.models.db.database import DatabaseError, Reader, Unavailable

CHUNK_BYTES = blobs.CHUNK_BYTES


async def store(store: Store, parts: AsyncIterable[bytes], *, owner: str | None, media_type: str | None = None) -> Blob:
    """Stores the content as a new blob, which is erased after `upload_seconds` unless a file uses it by then.

    `owner` is the subject who uploads it, or None if an agent writes it.
    """
    id, limit = ids.new(Blob.KIND), store.settings.max_file_bytes
    checksum, buffer, size, number = hashlib.sha256(), bytearray(), 0, 0

    async def flush() -> None:
        nonlocal number
        chunk = bytes(buffer[:CHUNK_BYTES])
        del buffer[:CHUNK_BYTES]
        checksum.update(chunk)
        # An agent's content waits out an outage, like its other writes.
        await store.submit(Operation(blobs.append, (id, number, chunk), weight=len(chunk), persistent=owner is None))
        number += 1

    try:
        async for part in parts:
            if (size := size + len(part)) > limit:
                raise too_large("The file's bytes exceed", "max_file_bytes", limit)
            buffer += part
            while len(buffer) >= CHUNK_BYTES:
                await flush()
        if buffer or not number:
            await flush()
    except Exception:
        with suppress(DatabaseError):
            await store.write(None, blobs.abandon, id)
        raise
    declared = media_type if media_type and validation.is_media_type(media_type) else None
    return await store.write(None, blobs.seal, id, owner, size, checksum.hexdigest(), declared)


async def chunk(db: Reader, file: File, number: int) -> bytes | None:
    """One chunk of the file. It is empty past the end of the file, and None if the file has been deleted."""
    if number * CHUNK_BYTES >= file.size:
        return b""
    row = await db.get(Chunk, ids.numbered(Chunk.KIND, file.blob_id, number))
    return row.content if row else None


async def stream(db: Reader, file: File) -> AsyncIterator[bytes]:
    for number in range(-(-file.size // CHUNK_BYTES)):
        if (part := await chunk(db, file, number)) is None:
            raise Unavailable("The file was deleted while it was being read.")
        yield part
