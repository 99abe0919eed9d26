"""Tool names that every provider accepts."""

import hashlib
import re

_LONGEST = 64
_ILLEGAL = re.compile(r"[^a-zA-Z0-9_-]")


def legal_name(name: str) -> str:
    """The name itself if it is legal. Otherwise it ends in a digest, so `a.b` and `a/b` stay apart in every run."""
    if 0 < len(name) <= _LONGEST and not _ILLEGAL.search(name):
        return name
    digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()[:6]
    return f"{_ILLEGAL.sub('_', name)[: _LONGEST - len(digest) - 1]}_{digest}"
