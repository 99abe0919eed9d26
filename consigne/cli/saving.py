"""Saves an outcome's file in a folder."""

import hashlib
import tempfile
from pathlib import Path

from consigne.cli.api import Api, Json
from consigne.cli.exits import CommandError
from consigne.filenames import harmless_names


async def save_file(api: Api, file: Json, folder: Path) -> Path:
    """Checks the download, stays inside the folder, and overwrites nothing. Saving twice makes no second copy."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = (folder / name for name in harmless_names(file["name"]))
    while (path := next(paths)).exists() or path.is_symlink():
        if path.is_file() and path.stat().st_size == file["size"] and _sha256(path) == file["sha256"]:
            return path
    with tempfile.TemporaryDirectory(dir=folder, prefix=".consigne-") as drafts:
        draft = Path(drafts, "download")
        with draft.open("wb") as output:
            async for chunk in api.download(file):
                output.write(chunk)
        if _sha256(draft) != file["sha256"]:
            raise CommandError(f"The download of {file['name']} does not match its checksum, so it was not saved.")
        path.touch(exist_ok=False)  # Claims the name, which may have been taken during the download.
        return draft.replace(path)


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
