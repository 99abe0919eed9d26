"""Masks the secrets in a result that a person gives as plain JSON, as they are masked in one that a tool returns."""

from typing import Any

from consigne.engine import encoding


def conceal(schema: str | None, encoded: str) -> str:
    """The stored form of the value, with every text that the schema marks `writeOnly` masked on its first line."""
    if schema is None or '"writeOnly":true' not in schema:
        return encoded
    json_text, details = encoding.split(encoded)
    root = encoding.loads(schema)
    masked = encoding.dumps(_masked(encoding.loads(json_text), [root], root.get("$defs", {})))
    return encoded if masked == json_text else encoding.join(masked, {**(details or {}), "unmasked": json_text})


def revealed(encoded: str | None) -> Any:
    """The JSON values that were given to `conceal`. They are for comparing, and must never be shown."""
    json_text, details = encoding.split(encoded or "null")
    return encoding.loads((details or {}).get("unmasked", json_text))


def _masked(value: Any, schemas: list[Any], definitions: dict[str, Any]) -> Any:
    """A text is masked if it is a secret in any member of a union, since the value may not fit any."""
    schemas = _with_members(schemas, definitions)
    if not schemas:
        return value
    if isinstance(value, dict):
        return {
            key: _masked(item, [_of_key(each, key) for each in schemas], definitions) for key, item in value.items()
        }
    if isinstance(value, list):
        return [_masked(item, [_of_item(each, at) for each in schemas], definitions) for at, item in enumerate(value)]
    return encoding.MASK if value is not None and any(each.get("writeOnly") for each in schemas) else value


def _of_key(schema: dict[str, Any], key: str) -> Any:
    return schema.get("properties", {}).get(key, schema.get("additionalProperties"))


def _of_item(schema: dict[str, Any], position: int) -> Any:
    leading = schema.get("prefixItems", ())
    return leading[position] if position < len(leading) else schema.get("items")


def _with_members(schemas: list[Any], definitions: dict[str, Any]) -> list[dict[str, Any]]:
    """The schemas, with those that they refer to and the members of their unions."""
    found: dict[int, dict[str, Any]] = {}
    while schemas:
        if isinstance(schema := schemas.pop(), dict) and id(schema) not in found:
            found[id(schema)] = schema
            schemas.append(definitions.get(schema.get("$ref", "").removeprefix("#/$defs/")))
            schemas += [*schema.get("anyOf", ()), *schema.get("oneOf", ()), *schema.get("allOf", ())]
    return list(found.values())
