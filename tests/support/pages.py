"""The examples in a page of the docs."""

import re

from tests.support.processes import ROOT


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text("utf-8"), re.DOTALL)


def names_of(page):
    """What the page's Python examples define."""
    names = {}
    exec("\n".join(blocks(page, "python")), names)
    return names
