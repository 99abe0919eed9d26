"""Removes secrets from the text of an error. `engine/error_text.py` says when; a migration does it for old errors."""

import re
from collections.abc import Iterable

# Each pattern starts at a fixed mark and has one way to match, so its time is linear in the text.
_USER_INFO = re.compile(r"(?<=://)[^\s/]*@")
_WORD = re.compile(r"""[^\s"<>]+""")
_QUERY_END = "'),.;:]}\\"
"""Punctuation that ends a word belongs to the sentence around the URL."""


def without_url_secrets(text: str) -> str:
    """`https://ada:pw@host/path?key=1` becomes `https://host/path`. So does the query of a path without a host."""
    if "@" in text:
        text = _USER_INFO.sub("", text)
    return _WORD.sub(_without_query, text) if "?" in text or "#" in text else text


def _without_query(word: re.Match[str]) -> str:
    address, *rest = re.split(r"[?#]", word[0], maxsplit=1)
    query = "".join(rest).rstrip(_QUERY_END)
    if not query or not ("://" in address or ("/" in address and "=" in query)):
        return word[0]
    return address + rest[0][len(query) :]


def cut_after(text: str, marks: Iterable[str]) -> str | None:
    """The text up to the first of the marks that a colon follows, such as an exception's type. None if it has none."""
    ends = [start + len(mark) for mark in marks if (start := text.find(f"{mark}: ")) >= 0]
    return text[: min(ends)] if ends else None
