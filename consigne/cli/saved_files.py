"""Saves an outcome's file in a folder."""

import hashlib
from pathlib import Path

from consigne.client import Client
from consigne.client.results import File
from consigne.filenames import harmless_names


async def save_file(client: Client, file: File, folder: Path) -> Path:
    """Stays inside the folder, and overwrites nothing. Saving twice makes no second copy."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = (folder / name for name in harmless_names(file.name))
    while (path := next(paths)).exists() or path.is_symlink():
        if path.is_file() and path.stat().st_size == file.size and _sha256(path) == file.sha256:
            return path
    return await client.download(file, path)


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
