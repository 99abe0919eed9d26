"""Writes a zip as a stream."""

import asyncio
import io
import json
import zipfile
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping

from consigne import File
from consigne.filenames import folded, harmless_names

MANIFEST = "manifest.json"


def entry_names(names: Iterable[str]) -> Iterator[str]:
    """For each name, one that unpacks inside the target folder and collides with no other, nor with the manifest."""
    taken = {MANIFEST}
    candidates: dict[str, Iterator[str]] = {}
    for name in names:
        untried = candidates.setdefault(name, harmless_names(name))
        entry = next(candidate for candidate in untried if folded(candidate) not in taken)
        taken.add(folded(entry))
        yield entry


async def zipped(manifest: object, files: Mapping[str, File]) -> AsyncIterator[bytes]:
    """The same manifest and files always give the same bytes. Only one chunk is in memory at a time."""
    listing = json.dumps(manifest, indent=2, ensure_ascii=False).encode(errors="backslashreplace")
    pipe = _Pipe()
    with zipfile.ZipFile(pipe, "w") as archive:
        archive.writestr(_header(MANIFEST, len(listing)), listing)
        for name, file in files.items():
            with archive.open(_header(name, file.size), "w") as entry:
                async for chunk in file.stream():
                    await asyncio.to_thread(entry.write, chunk)
                    yield pipe.drain()
    yield pipe.drain()


def _header(name: str, size: int) -> zipfile.ZipInfo:
    header = zipfile.ZipInfo(name)  # Dated 1980, not now.
    header.compress_type = zipfile.ZIP_DEFLATED
    header.file_size = size  # Decides whether the entry needs Zip64.
    header.create_system = 3  # Unix, on any system.
    header.external_attr = 0o100644 << 16
    return header


class _Pipe(io.RawIOBase):
    """It cannot seek, so `zipfile` never goes back to what was already drained."""

    def __init__(self) -> None:
        self._written = bytearray()

    def write(self, data: bytes, /) -> int:  # type: ignore[override]
        self._written += data
        return len(data)

    def drain(self) -> bytes:
        written, self._written = self._written, bytearray()
        return bytes(written)
