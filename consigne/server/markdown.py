"""Parses Markdown for the console, which has no parser of its own.

The reply is a tree of elements, never HTML, so nothing that a model writes can become markup or a script. Images
become links, because a browser loads an image unasked, and a model could put private data in the image's address.
"""

import asyncio
import re
from functools import cache
from typing import Annotated, Any

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode
from pydantic import Field, TypeAdapter, ValidationError
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from consigne.server import parsing
from consigne.server.service import Service

Element = str | list[Any]
"""A text, or a tag's name followed by its attributes and its children."""

_MOST_CHARACTERS = 100_000
"""The limit for all the texts of one request. The console shows a longer text as plain text."""
_MOST_DEPTH = 50
"""Markdown that is nested deeper is shown as plain text. The parser's own limit would drop the deeper parts."""
_TEXTS: TypeAdapter[list[str]] = TypeAdapter(Annotated[list[str], Field(max_length=1000)])
_LINKABLE = re.compile(r"https?://|mailto:", re.IGNORECASE)


async def parse(service: Service, request: Request) -> Response:
    """Takes a JSON list of texts, and replies with a list of elements for each."""
    await service.authenticate(request)
    body = await parsing.whole_body(request, service.settings.max_body_bytes)
    try:
        texts = _TEXTS.validate_json(body)
    except ValidationError:
        raise parsing.malformed("Send a JSON list of at most 1,000 texts.") from None
    if sum(map(len, texts)) > _MOST_CHARACTERS:
        raise parsing.malformed(f"The texts are longer than {_MOST_CHARACTERS:,} characters in all.")
    return JSONResponse(await asyncio.to_thread(lambda: [elements_of(text) for text in texts]))


def elements_of(text: str) -> list[Element]:
    try:
        return _children(SyntaxTreeNode(_parser().parse(text)), 0)
    except RecursionError:  # Such as thousands of nested asterisks.
        return [["p", {}, text]]


@cache
def _parser() -> MarkdownIt:
    return MarkdownIt("commonmark", {"html": False, "maxNesting": 2 * _MOST_DEPTH}).enable(["table", "strikethrough"])


def _children(node: SyntaxTreeNode, depth: int) -> list[Element]:
    if depth > _MOST_DEPTH:
        raise RecursionError
    return [element for child in node.children for element in _elements(child, depth + 1)]


def _elements(node: SyntaxTreeNode, depth: int) -> list[Element]:
    match node.type:
        case "text":
            return [node.content]
        case "softbreak" | "hardbreak":
            return [["br", {}]]
        case "code_inline":
            return [["code", {}, node.content]]
        case "fence" | "code_block":
            return [["pre", {"tabindex": 0}, node.content]]
        case "link" | "image":
            address = str(node.attrs.get("href") or node.attrs.get("src") or "")
            label = _children(node, depth) or [address]
            attributes = {"href": address, "title": address, "target": "_blank", "rel": "noopener noreferrer"}
            return [["a", attributes, *label]] if _LINKABLE.match(address) else label
        case "inline" | "paragraph" if node.type == "inline" or node.hidden:
            return _children(node, depth)
        case "heading":  # The page uses h1 and h2 for its own headings.
            return [["h3", {}, *_children(node, depth)]]
        case "ordered_list":
            return [["ol", {"start": node.attrs.get("start", 1)}, *_children(node, depth)]]
        case "th" | "td":
            alignment = str(node.attrs.get("style", "")).removeprefix("text-align:")
            return [[node.tag, {"data-align": alignment}, *_children(node, depth)]]
        case _:
            return [[node.tag, {"tabindex": 0} if node.type == "table" else {}, *_children(node, depth)]]
