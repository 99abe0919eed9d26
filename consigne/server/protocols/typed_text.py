"""Parses text where an agent expects a list or an object. Forms, models and chat messages often send JSON as text."""

from contextlib import suppress
from typing import Any

from consigne.engine import encoding
from consigne.engine.errors import Refusal
from consigne.engine.input import schemas
from consigne.server import parsing


def parsed_if_needed(given: Any, schema: str | None, max_depth: int) -> Any:
    """Parses `given` as JSON if it is text that the schema does not accept: "[1, 2]" becomes a list."""
    if isinstance(given, str) and schemas.misfit(schema, encoding.dumps(given)):
        with suppress(Refusal):
            return parsing.parse_json(given, "The text", max_depth)
    return given
