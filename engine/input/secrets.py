"""Masks the secrets in a value that a client gives as plain JSON, as they are masked in one that Python code gives."""

from collections.abc import Callable
from typing import Any

from consigne.engine import encoding
from consigne.engine.errors import invalid
from consigne.engine.input.schema_references import referred_to


def conceal(schema: str | None, encoded: str) -> str:
    """The stored form of the value, with every part that the schema marks `writeOnly` masked in the JSON shown."""
    if schema is None or not _has_secrets(schema):
        return encoded
    json_text, details = encoding.split(encoded)
    masked = encoding.dumps(_replace_secrets(schema, json_text, lambda secret: encoding.MASK))
    return encoded if masked == json_text else encoding.join(masked, {"unmasked": json_text, **(details or {})})


def refuse_masks(schema: str | None, encoded: str, field: str) -> None:
    """Refuses JSON that was copied from the API with a secret's mask in it, which would pass for the secret."""

    def check(secret: Any) -> None:
        if f'"{encoding.MASK}"' in encoding.dumps(secret):
            raise invalid(field, f"The {field} holds {encoding.MASK}, which hides a secret. Give the secret itself.")

    if schema is not None and _has_secrets(schema):
        json_text, details = encoding.split(encoded)
        details = details or {}
        if not details.get("has_secrets"):  # Python code sent the secrets themselves, beside their masks.
            _replace_secrets(schema, details.get("unmasked", json_text), check)


def is_masked_copy(given: Any, encoded: str | None) -> bool:
    """Whether `given` is what the API shows of a stored value that has secrets."""
    return encoded is not None and "\n" in encoded and encoding.MASK in encoded and given == encoding.loads(encoded)


def revealed(encoded: str | None) -> Any:
    """The JSON values that were given to `conceal`. They are for comparing, and must never be shown."""
    json_text, details = encoding.split(encoded or "null")
    details = details or {}
    return details["sent"] if details.get("has_secrets") else encoding.loads(details.get("unmasked", json_text))


def was_sent_with_secrets(encoded: str) -> bool:
    """Whether Python code gave a value with secrets, which the stored JSON masks."""
    return bool((encoding.split(encoded)[1] or {}).get("has_secrets"))


def _has_secrets(schema: str) -> bool:
    return '"writeOnly":true' in schema


def _replace_secrets(schema: str, json_text: str, replace: Callable[[Any], Any]) -> Any:
    """Applies `replace` to each secret in the JSON. In a union, a part is a secret if any member says that it is."""
    root = encoding.loads(schema)

    def walk(value: Any, schemas: list[Any]) -> Any:
        if not (schemas := _with_members(schemas, root)):
            return value
        if value is not None and any(each.get("writeOnly") for each in schemas):
            return replace(value)
        if isinstance(value, dict):
            return {
                key: walk(item, [inner for each in schemas for inner in _of_key(each, key, value)])
                for key, item in value.items()
            }
        if isinstance(value, list):
            return [walk(item, [_of_item(each, at) for each in schemas]) for at, item in enumerate(value)]
        return value

    return walk(encoding.loads(json_text), [root])


def _of_key(schema: dict[str, Any], key: str, given: dict[str, Any]) -> list[Any]:
    """The schemas that may apply to one key of an object.

    A model can accept a field under more names than its schema lists, so an unknown key may be any absent field.
    """
    fields = schema.get("properties", {})
    if key in fields:
        return [fields[key]]
    absent = [field for name, field in fields.items() if name not in given]
    return [*absent, *schema.get("patternProperties", {}).values(), schema.get("additionalProperties")]


def _of_item(schema: dict[str, Any], position: int) -> Any:
    leading = schema.get("prefixItems", ())
    return leading[position] if position < len(leading) else schema.get("items")


def _with_members(schemas: list[Any], root: dict[str, Any]) -> list[dict[str, Any]]:
    """The schemas, with those that they refer to and the members of their unions."""
    found: dict[int, dict[str, Any]] = {}
    while schemas:
        if isinstance(schema := schemas.pop(), dict) and id(schema) not in found:
            found[id(schema)] = schema
            schemas.append(referred_to(schema, root) or None)
            schemas += [*schema.get("anyOf", ()), *schema.get("oneOf", ()), *schema.get("allOf", ())]
    return list(found.values())
