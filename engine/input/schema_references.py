"""Follows the `$ref` of a JSON Schema that Pydantic wrote."""

from typing import Any


def referred_to(schema: dict[str, Any], root: dict[str, Any]) -> dict[str, Any]:
    """The definition in `root` that the schema refers to. Empty if it refers to none."""
    definitions: dict[str, dict[str, Any]] = root.get("$defs", {})
    return definitions.get(schema.get("$ref", "").removeprefix("#/$defs/"), {})
