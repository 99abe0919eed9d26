"""File content. A blob lives while a file uses it or, as an upload, until it expires."""

from consigne.engine.clock import micros_of
from consigne.engine.errors import not_found
from consigne.engine.storage.transaction import Transaction
from consigne.models import Blob, Chunk, ids

CHUNK_BYTES = 1 << 19


def append(tx: Transaction, id: str, number: int, content: bytes) -> None:
    blob = tx.get(Blob, id) if number else tx.add(Blob(id=id))
    if blob is None:
        raise not_found("upload")
    blob.expires_at = tx.now + micros_of(tx.settings.upload_seconds)
    tx.add(Chunk(id=ids.numbered(Chunk.KIND, id, number), content=content))


def seal(tx: Transaction, id: str, owner: str | None, size: int, sha256: str, media_type: str | None) -> Blob:
    if (blob := tx.get(Blob, id)) is None:
        raise not_found("upload")
    blob.owner, blob.size, blob.sha256, blob.media_type = owner, size, sha256, media_type
    return blob


def add_whole(tx: Transaction, content: bytes, sha256: str) -> Blob:
    blob = tx.add(Blob(id=ids.new(Blob.KIND), size=len(content), sha256=sha256))
    for number, start in enumerate(range(0, len(content), CHUNK_BYTES)):
        tx.add(Chunk(id=ids.numbered(Chunk.KIND, blob.id, number), content=content[start : start + CHUNK_BYTES]))
    return blob


def abandon(tx: Transaction, id: str) -> None:
    if blob := tx.get(Blob, id):
        blob.expires_at = tx.now


def expire(tx: Transaction, id: str) -> None:
    if (blob := tx.get(Blob, id)) is None or blob.expires_at is None or blob.expires_at > tx.now:
        return
    if blob.files:
        blob.expires_at = blob.owner = None
    else:
        tx.erase(Chunk, ids.twin(Chunk.KIND, id))
        tx.erase(Blob, id)
