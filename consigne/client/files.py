"""Uploads and downloads. Both are streamed, and both go on after an outage."""

import hashlib
import io
import os
import stat
import tempfile
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Union

from consigne.client.connection import Connection, Outage
from consigne.client.errors import RequestFailed, Unreachable, data_of
from consigne.client.results import FileSummary

if TYPE_CHECKING:
    from consigne.engine.input.types import NewFile

_CHUNK_BYTES = 1 << 20
_LOCATE = "query ($id: ID!) { node(id: $id) { ... on WorkingSetFile { url sha256 } } }"


@dataclass(frozen=True)
class Upload:
    """Content that the server holds for a task to come. Give it in `files`."""

    name: str
    upload_id: str
    media_type: str | None = None


FileSource = Union[str, os.PathLike[str], Upload, FileSummary, "NewFile"]
"""A path, an upload, a file of another task, or a `NewFile`."""


async def upload(
    connection: Connection, source: str | os.PathLike[str] | bytes, name: str | None, media_type: str | None
) -> Upload:
    if isinstance(source, bytes) and not name:
        raise ValueError("An upload of bytes needs a name.")

    # Without its length, a file that is too large would only be refused once most of it had been sent.
    # A pipe has a size of 0, and is sent without a length.
    size = len(source) if isinstance(source, bytes) else os.path.getsize(source)
    headers = {"Content-Length": str(size)} if size else {}
    was_opened = False

    async def chunks() -> AsyncIterator[bytes]:
        """The body of one request. An outage leads to another request, and so does a token that has to be renewed."""
        nonlocal was_opened
        if was_opened and not isinstance(source, bytes) and not stat.S_ISREG(os.stat(source).st_mode):
            raise RequestFailed("The upload has to start again, but a pipe cannot be read again. Save it to a file.")
        was_opened, read = True, 0
        with io.BytesIO(source) if isinstance(source, bytes) else open(source, "rb") as file:
            while chunk := file.read(_CHUNK_BYTES):
                read += len(chunk)
                if size and read > size:
                    break
                yield chunk
        if size and read != size:
            raise RequestFailed("The file changed size while it was being read. Send a copy of it.")

    async def attempt() -> str:
        reply = await connection.post("files", chunks, headers)
        return str(reply.get("uploadId") or data_of(reply))

    return Upload(name or os.path.basename(os.fsdecode(source)), await connection.retrying(attempt), media_type)


async def file_inputs(connection: Connection, files: Sequence[FileSource]) -> list[Any]:
    """The API's `FileInput` for each file. Whatever the server does not hold yet is uploaded."""
    if isinstance(files, str | os.PathLike):
        raise TypeError("`files` is a list, even for one file.")
    return [await _file_input(connection, file) for file in files]


async def _file_input(connection: Connection, file: FileSource) -> Any:
    if isinstance(file, str | os.PathLike):
        try:
            return await upload(connection, file, None, None)
        except RequestFailed as error:
            raise RequestFailed(f"Cannot upload {file}: {error}", error.code) from error
    if isinstance(file, Upload):
        return file
    if isinstance(file, FileSummary):
        return {"name": file.name, "media_type": file.media_type, "file_id": file.id}
    if not hasattr(file, "upload_id"):  # Importing `NewFile` would load the engine.
        raise TypeError(f"`files` takes paths, not a {type(file).__name__}. For bytes, use `NewFile(name, content)`.")
    if file.content is None:
        return {"name": file.name, "media_type": file.media_type, "upload_id": file.upload_id, "file_id": file.file_id}
    content = file.content.encode() if isinstance(file.content, str) else file.content
    return await upload(connection, content, file.name, file.media_type)


async def stream(connection: Connection, file_id: str) -> AsyncGenerator[bytes]:
    """Each byte comes once, even if the download has to start again. The checksum is checked at the end."""
    outage, checksum, given = Outage(connection), hashlib.sha256(), 0
    while True:
        # A link lasts only a few minutes, so each try asks for a new one.
        if not (file := (await connection.request(_LOCATE, {"id": file_id}))["node"]):
            raise RequestFailed(f"There is no file {file_id}.", "NOT_FOUND")
        received = 0
        try:
            async for chunk in connection.download(file["url"]):
                new_bytes = chunk[max(given - received, 0) :]
                received += len(chunk)
                if new_bytes:
                    outage.end()
                    checksum.update(new_bytes)
                    given += len(new_bytes)
                    yield new_bytes
            break
        except Unreachable as error:
            await outage.wait_to_retry(error)
    if checksum.hexdigest() != file["sha256"]:
        raise RequestFailed(f"The download of the file {file_id} does not match its checksum.")


async def download(connection: Connection, file_id: str, path: Path, *, overwrite: bool) -> Path:
    """The file appears at `path` only once it is whole and checked."""
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".consigne-") as drafts:
        draft = Path(drafts, "download")
        with draft.open("wb") as output:
            async for chunk in stream(connection, file_id):
                output.write(chunk)
        if not overwrite:
            path.touch(exist_ok=False)  # Claims the name, which may have been taken during the download.
        return draft.replace(path)
