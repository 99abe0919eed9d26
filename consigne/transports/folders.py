"""The folder transport. A file appears whole or not at all, in a subfolder named for its root task."""

import asyncio
import os
import secrets
from contextlib import suppress
from pathlib import Path

from consigne.engine.errors import Rejected
from consigne.engine.sdk.definitions import TransportDefinition
from consigne.engine.sdk.files import File
from consigne.filenames import harmless_names
from consigne.models import ids


def folder(path: str | os.PathLike[str], *, name: str = "folder") -> TransportDefinition:
    """Writes under `path`, which is created when first needed, and never over an existing file.

    The receipt is the file's path within the folder. A send is EXTERNAL, since whatever watches the folder may
    already have taken the file away.
    """
    root = Path(path).expanduser().resolve()

    async def send(file: File, to: str | None) -> str:
        target = root / ids.root_of(file.id)
        draft = target / f".{secrets.token_hex(8)}.part"
        try:
            await _write(file, draft)
            published = await asyncio.to_thread(_publish, draft, file.name)
        except OSError as error:
            raise Rejected(f"The folder cannot be written to: {error.strerror}.") from error
        finally:
            with suppress(OSError):
                draft.unlink()
        await asyncio.to_thread(_sync, target, root)
        return f"{target.name}/{published}"

    return TransportDefinition(name, send, recipients=())


async def _write(file: File, path: Path) -> None:
    await asyncio.to_thread(path.parent.mkdir, parents=True, exist_ok=True)
    with await asyncio.to_thread(path.open, "xb") as written:
        async for chunk in file:
            await asyncio.to_thread(written.write, chunk)
        written.flush()
        await asyncio.to_thread(os.fsync, written.fileno())


def _publish(draft: Path, name: str) -> str:
    names = harmless_names(name)
    while True:
        with suppress(FileExistsError):
            os.link(draft, draft.with_name(free := next(names)))  # Unlike a rename, it never replaces a file.
            return free


def _sync(*folders: Path) -> None:
    for path in folders if os.name == "posix" else ():
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
