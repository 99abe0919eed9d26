"""Names under which a file can be written on any system, whatever it was called."""

import itertools
import os.path
import re
import unicodedata
from collections.abc import Iterator

# Separators, what Windows forbids, control characters, direction overrides, and halves of surrogate pairs.
_FORBIDDEN = re.compile('[/\\\\:*?"<>|\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]')
_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d) *(\.|$)", re.IGNORECASE)
_STEM_BYTES, _SUFFIX_BYTES = 200, 32


def harmless_names(name: str) -> Iterator[str]:
    """`a.txt`, `a (2).txt`, and so on without end. Each is one path component, under 255 bytes."""
    stem, suffix = os.path.splitext(_FORBIDDEN.sub("_", name))
    if len(suffix.encode()) > _SUFFIX_BYTES:
        stem, suffix = stem + suffix, ""
    name = (stem.encode()[:_STEM_BYTES].decode(errors="ignore") + suffix).strip().rstrip(". ") or "file"
    stem, suffix = os.path.splitext(f"_{name}" if _DEVICE.match(name) else name)
    yield stem + suffix
    yield from (f"{stem} ({number}){suffix}" for number in itertools.count(2))


def folded(name: str) -> str:
    """Equal for names that some file system takes for the same."""
    return unicodedata.normalize("NFC", name).casefold()
