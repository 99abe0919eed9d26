"""What the screen shows while `consigne chat` streams Markdown."""

import random
import re

import pytest
from rich.console import Console

from consigne.cli.chat_markdown import MarkdownStream, styled_lines

ANSWER = """# Desks

Take **Northwind, which ships in two weeks** and returns a `List<Desk>` as a List<Desk>.
See [the quote](https://example.com/q) &#x202e; \x1b[2J

| Supplier | Price |
|---|--:|
| Atlas | 16,950 |
| Northwind Traders | 18,400 |

1. Order

2. Pay

```python
total = 40

print(total)
```
Done."""


def screen_after(written):
    """The lines that are not blank, without their styles."""
    lines = [""]
    for piece in re.split(r"(\n|\r\x1b\[J|\x1b\[A)", re.sub(r"\x1b\[[\d;]*m", "", written)):
        if piece == "\n":
            lines.append("")
        elif piece == "\x1b[A":  # It is always followed by erasing the rest of the screen.
            lines.pop()
        else:
            lines[-1] = "" if piece == "\r\x1b[J" else lines[-1] + piece
    return [line for line in lines if line.strip()]


@pytest.fixture
def console():
    return Console(width=44, height=24, force_terminal=True, color_system="standard")


def test_markup_is_drawn_and_no_text_is_lost_or_acts_on_the_terminal(console):
    shown = " ".join(screen_after("\n".join(styled_lines(ANSWER, console))))
    assert not re.search(r"[*`#|\x1b\u202e]", shown)
    for text in ("as a List<Desk>", "(https://example.com/q)", "\\u202e", "\\x1b[2J", "18,400", "print(total)"):
        assert text in shown


@pytest.mark.parametrize("seed", range(3))
def test_streamed_text_ends_up_as_it_looks_whole(console, seed):
    chunks, stream, written = random.Random(seed), MarkdownStream(console), ""
    start = 0
    while start < len(ANSWER):
        stream.add(ANSWER[start : (start := start + chunks.randint(1, 12))])
        written += stream.draw()
    assert screen_after(written) == screen_after("\n".join(styled_lines(ANSWER, console)))


def test_a_message_in_mid_stream_goes_above_the_unfinished_line_and_the_code_block_goes_on(console):
    stream = MarkdownStream(console)
    stream.add("```\n**one**\n**tw")
    written = stream.draw() + stream.make_way() + "A message\n"
    stream.add("o**\n```\n**three**")
    written += stream.draw()
    assert [line.strip() for line in screen_after(written)] == ["**one**", "A message", "**two**", "three"]
