"""Reads which files a person wants left out of a bundle."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

from consigne.filenames import folded

_LINE = re.compile(r"\s*(?:please\s+)?(?:leave\s+out|exclude)[\s:]+(\S.*)", re.IGNORECASE)
_QUOTES = "\"'`\u2018\u2019\u201c\u201d"


def patterns_in(texts: Iterable[str]) -> list[str]:
    """What follows "Leave out" or "Exclude" on each line that starts with those words."""
    lines = (_LINE.match(line) for text in texts for line in text.splitlines())
    return [line[1].rstrip().rstrip(".!").strip(_QUOTES) for line in lines if line]


def matching(pattern: str, names: set[str]) -> set[str]:
    """The names that equal the pattern, ignoring case. If there are none, those that match a glob such as `*.log`."""
    pattern = folded(pattern)
    exact = {name for name in names if folded(name) == pattern}
    return exact or {name for name in names if fnmatchcase(folded(name), pattern)}
