"""Parses Markdown for the console, which has no parser of its own.

The reply is a tree of elements, never HTML, so nothing that a model writes can become markup or a script. Images
become links: loading one would tell its host what the address holds.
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

from consigne.server import wire
from consigne.server.service import Service

Element = str | list[Any]
"""A text, or a tag's name followed by its attributes and its children."""

_MOST_CHARACTERS = 100_000
"""For one request. The console shows a longer text as it is."""
_MOST_DEPTH = 50
"""A deeper text is shown as it is. The parser has a limit too, but drops what lies beyond it."""
_TEXTS: TypeAdapter[list[str]] = TypeAdapter(Annotated[list[str], Field(max_length=1000)])
_LINKABLE = re.compile(r"https?://|mailto:", re.IGNORECASE)


async def parse(service: Service, request: Request) -> Response:
    """Takes a JSON list of texts, and replies with a list of elements for each."""
    await service.authenticate(request)
    body = await wire.whole_body(request, service.settings.max_body_bytes)
    try:
        texts = _TEXTS.validate_json(body)
    except ValidationError:
        raise wire.malformed("Send a JSON list of at most 1,000 texts.") from None
    if sum(map(len, texts)) > _MOST_CHARACTERS:
        raise wire.malformed(f"The texts are longer than {_MOST_CHARACTERS:,} characters in all.")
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
        case "heading":  # The page's own headings come first.
            return [["h3", {}, *_children(node, depth)]]
        case "ordered_list":
            return [["ol", {"start": node.attrs.get("start", 1)}, *_children(node, depth)]]
        case "th" | "td":
            alignment = str(node.attrs.get("style", "")).removeprefix("text-align:")
            return [[node.tag, {"data-align": alignment}, *_children(node, depth)]]
        case _:
            return [[node.tag, {"tabindex": 0} if node.type == "table" else {}, *_children(node, depth)]]
