"""Draws Markdown on a terminal, whole or as it is streamed."""

from markdown_it import MarkdownIt
from rich.console import Console
from rich.markdown import Markdown
from rich.text import Text

from consigne.cli.text import inert

_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
"""Rich's own parser takes text such as `List<String>` for HTML, and leaves it out."""
_ERASE_FROM_LINE_START = "\r\x1b[J"


def styled_lines(text: str, console: Console) -> list[str]:
    """The lines that show the text at the console's width, with their escape codes. Its own line breaks are kept."""
    markdown = Markdown("", code_theme="ansi_dark", hyperlinks=False)
    markdown.parsed = _PARSER.parse(inert(text))
    for token in (child for block in markdown.parsed for child in block.children or ()):
        token.content = inert(token.content)  # The parser has decoded references such as `&#x202e;`.
        if token.type == "softbreak":
            token.type = "hardbreak"
    lines = []
    for segments in console.render_lines(markdown, pad=False):
        line = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
        line.rstrip()
        with console.capture() as capture:
            console.print(line, end="", soft_wrap=True)
        lines.append(capture.get())
    shown = [number for number, line in enumerate(lines) if line]
    return lines[shown[0] : shown[-1] + 1] if shown else []


class MarkdownStream:
    """One streamed text. Its methods return what to write to the terminal.

    Later text can change how the last block looks, as when `**` is closed or a table gets a wider row. So that block's
    lines are rewritten where they differ. The blocks before it are final, and are not parsed again.
    """

    def __init__(self, console: Console) -> None:
        self._console = console
        self._text = ""
        """The text from the start of the last block."""
        self._shown: list[str] = []
        """The lines of `_text` that have been written."""
        self._rewritable = 0
        """How many of those end at the cursor, with no other output among them. Only they can be rewritten."""
        self._follows_a_block = False

    def add(self, text: str) -> None:
        self._text += text

    def draw(self) -> str:
        """Brings the screen up to date, and leaves the cursor at the end of the last line."""
        final, last_block = _split_at_last_block(self._text)
        final_lines = self._lines(final)
        self._follows_a_block |= bool(final_lines)
        lines = final_lines + self._lines(last_block)
        codes = self._rewrite(lines)
        self._text, self._shown = last_block, self._shown[len(final_lines) :]
        return codes

    def make_way(self) -> str:
        """Erases the last line, which may be unfinished, so that other output can follow. `draw` writes it again."""
        if not (self._rewritable and self._shown):
            return self.end_line()
        self._rewritable = 0
        self._shown = self._shown[:-1]
        return _ERASE_FROM_LINE_START

    def end_line(self) -> str:
        """Leaves the lines as they are, and puts the cursor below them."""
        rewritable, self._rewritable = self._rewritable, 0
        return "\n" if rewritable else ""

    def _lines(self, text: str) -> list[str]:
        lines = styled_lines(text, self._console) if text.strip() else []
        return ["", *lines] if lines and self._follows_a_block else lines

    def _rewrite(self, lines: list[str]) -> str:
        """The text and escape codes that turn the shown lines into `lines`, as far back as the cursor can go."""
        shown = self._shown
        if lines == shown:
            return ""
        unchanged = next(
            (number for number, line in enumerate(shown) if lines[number : number + 1] != [line]), len(shown)
        )
        # After other output, a last line that has grown is written again in full, so that no word is missed.
        rewritable = min(self._rewritable, len(shown), self._console.height - 1)
        first = max(unchanged, len(shown) - max(rewritable, 1))
        replaced, new = len(shown) - first, "\n".join(lines[first:])
        if not self._rewritable:
            codes, replaced = new, 0
        elif not replaced:
            codes = f"\n{new}" if lines[first:] else ""
        elif replaced == 1 and new.startswith(shown[-1]):
            codes = new.removeprefix(shown[-1])  # Only appending leaves what the person is typing on the screen.
        else:
            codes = "\x1b[A" * (replaced - 1) + _ERASE_FROM_LINE_START + new
        self._shown = shown[:first] + (lines[first:] or [""] * bool(replaced))
        self._rewritable += len(self._shown) - first - replaced
        return codes


def _split_at_last_block(text: str) -> tuple[str, str]:
    """The blocks that no further text can change, and the rest. An unfinished line never counts as starting a block."""
    lines = text.split("\n")
    tokens = _PARSER.parse("\n".join(lines[:-1]).replace("\r", " "))
    start = max((token.map[0] for token in tokens if token.level == 0 and token.map), default=0)
    return "\n".join(lines[:start]), "\n".join(lines[start:])
