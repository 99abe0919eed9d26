"""The elements that the console is given for a model's text."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from consigne.server.markdown import elements_of

HARMLESS = {"p", "br", "code", "pre", "a", "h3", "ol", "ul", "li", "em", "strong", "s", "blockquote", "hr"}
HARMLESS |= {"table", "thead", "tbody", "tr", "th", "td"}
PIECES = ["<script>", "<b onclick=x>", "[a](", "![a](", "javascript:x", "JaVa&#83;cript:x", "data:image/png;,", "//x"]
PIECES += ["https://x", ")", "<", ">", "*", "`", "~~", "\n", "\n\n"]
PIECES += ["# ", "- ", "3. ", "a|b\n-|-:\n", "```", "---", "[a]: "]


def walk(elements):
    for element in elements:
        if not isinstance(element, str):
            yield element[:2]
            yield from walk(element[2:])


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=20).map("".join))
def test_no_text_gives_an_active_element_or_a_link_that_is_not_to_the_web(text):
    for tag, attributes in walk(elements_of(text)):
        assert tag in HARMLESS
        assert attributes.keys() <= {"href", "title", "target", "rel", "start", "tabindex", "data-align"}
        assert attributes.get("href", "https://").startswith("https://")


def test_lists_code_and_line_breaks_keep_their_shape():
    assert elements_of("3. a\n   b\n\n```py\n<x>\n```") == [
        ["ol", {"start": 3}, ["li", {}, "a", ["br", {}], "b"]],
        ["pre", {"tabindex": 0}, "<x>\n"],
    ]


@pytest.mark.parametrize("text", ["*" * 3000 + "x" + "*" * 3000, "> " * 30 + "x", "- " * 30 + "x"])
def test_text_that_is_nested_too_deeply_is_still_shown(text):
    assert "x" in str(elements_of(text))
