"""Prepares text for a terminal. What users and agents wrote can never move the cursor or restyle the screen."""

import re

# Control characters other than tab and line feed, direction overrides, and halves of surrogate pairs.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def inert(text: str) -> str:
    """The text, with each character that a terminal would act on spelled out, as in `\\x1b`."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str) -> str:
    return inert(" ".join(text.split()))


def task_count(count: int, adjective: str = "") -> str:
    """Such as "1 task" or "1,200 unfinished tasks"."""
    return " ".join(filter(None, (f"{count:,}", adjective, "task" if count == 1 else "tasks")))
