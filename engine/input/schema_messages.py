"""Says in a person's words why a value does not fit a JSON Schema. The value is never quoted: it may be a secret."""

import json
from typing import Any

from consigne.engine.input.schema_references import referred_to
from consigne.engine.values.errors import FieldError

_TYPES = {
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "string": "text",
    "array": "a list",
    "object": "an object with named fields",
    "null": "empty",
}
_FORMATS = {
    **_TYPES,
    "date": "a date, such as 2030-01-31",
    "time": "a time of day, such as 09:30",
    "date-time": "a date and time, such as 2030-01-31T09:30:00Z",
    "duration": "a duration, such as PT90M or 01:30:00",
    "decimal": "a number",
    "email": "an e-mail address",
    "uri": "a URL, such as https://example.com",
    "uuid": "a UUID",
    "ipv4": "an IPv4 address",
    "ipv6": "an IPv6 address",
}
_LIMITS = {
    "minimum": "it must be at least {}",
    "maximum": "it must be at most {}",
    "exclusiveMinimum": "it must be more than {}",
    "exclusiveMaximum": "it must be less than {}",
    "minLength": "it must have at least {} character{}",
    "maxLength": "it must have at most {} character{}",
    "minItems": "it must have at least {} item{}",
    "maxItems": "it must have at most {} item{}",
    "additionalItems": "it must have at most {} item{}",
    "minProperties": "it must have at least {} field{}",
    "maxProperties": "it must have at most {} field{}",
}
_REQUIRED = "a value is required"
_MAX_CHOICES = 20


def narrow_union(schema: dict[str, Any], root: dict[str, Any]) -> None:
    """Rewrites a union so that a value which fits no member is explained by the first member that it looks like.

    Otherwise the validator lists every error of every member, which takes seconds for a long or deep value.
    """
    if not (members := schema.pop("anyOf", None)):
        return
    outlines = [_outline(member, root) for member in members]
    explanation: dict[str, Any] = {"anyOf": outlines}
    for member, outline in reversed(list(zip(members, outlines, strict=True))):
        explanation = {"if": outline, "then": member, "else": explanation}
    schema["allOf"] = [*schema.get("allOf", ()), {"if": {"anyOf": members}, "else": explanation}]


def _outline(member: Any, root: dict[str, Any]) -> Any:
    """A shallow schema that tells this member from the others: its type, and constant fields like `kind: "cat"`."""
    if not isinstance(member, dict):
        return member
    member = referred_to(member, root) or member
    fields = member.get("properties", {})
    tags = {name: field for name, field in fields.items() if isinstance(field, dict) and "const" in field}
    return {key: member[key] for key in ("type", "format", "enum", "const") if key in member} | {"properties": tags}


def describe(error: Any) -> FieldError:
    """`error` is a `jsonschema_rs.ValidationError`."""
    keyword, facts = error.kind.name, error.kind.as_dict()
    path = list(error.instance_path)
    if keyword == "required":
        return _at([*path, facts["property"]], _REQUIRED)
    if keyword in ("additionalProperties", "unevaluatedProperties"):
        return _at([*path, facts["unexpected"][0]], "there is no such field")
    if keyword in ("anyOf", "oneOf") and all(facts.get("context") or [()]):
        return _describe_union(path, facts["context"])
    if expected := _expected(error):
        return _at(path, _REQUIRED if error.instance is None else f"it must be {_either(expected)}")
    if keyword in _LIMITS:
        return _at(path, describe_limit(keyword, facts["limit"]))
    if keyword == "pattern":
        return _at(path, f"it must match the pattern {facts['pattern']}")
    if keyword == "uniqueItems":
        return _at(path, "it must not have the same item twice")
    return _at(path, facts.get("message") or "this value is not allowed")


def describe_limit(keyword: str, limit: float) -> str:
    return _LIMITS[keyword].format(str(limit).removesuffix(".0"), "" if limit == 1 else "s")


def _expected(error: Any) -> list[str]:
    """What the value should have been, if it is of the wrong kind altogether."""
    match error.kind.name:
        case "type":
            types = [name for name in _TYPES if name in error.kind.types]
            # A number or a boolean may be spelt as text, which is not worth saying.
            return [_TYPES[name] for name in (types[:1] if types[1:] == ["string"] else types)]
        case "format":
            return [_FORMATS[error.kind.format]]
        case "enum":
            return [json.dumps(option, ensure_ascii=False, default=str) for option in error.kind.options]
        case "const":
            return [json.dumps(error.kind.expected_value, ensure_ascii=False, default=str)]
    return []


def _describe_union(path: list[Any], members: list[list[Any]]) -> FieldError:
    """Describes the member that the value was most likely meant as, or else lists them all."""
    plausible = [errors for errors in members if errors[0].kind.name != "type" or errors[0].instance_path != path]
    if len(plausible) != 1:
        wrong_kinds = [errors[0] for errors in plausible or members]
        where = wrong_kinds[0].instance_path
        if all(error.instance_path == where and _expected(error) for error in wrong_kinds):
            if wrong_kinds[0].instance is None:
                return _at(where, _REQUIRED)
            return _at(where, f"it must be {_either([kind for error in wrong_kinds for kind in _expected(error)])}")
    # A wrong constant is usually the tag of another member.
    closest = min(plausible, key=lambda errors: (any(error.kind.name == "const" for error in errors), len(errors)))
    return describe(closest[0])


def _either(choices: list[str]) -> str:
    *others, last = dict.fromkeys(choices)
    if len(others) >= _MAX_CHOICES:
        others, last = others[:_MAX_CHOICES], "another of the allowed values"
    return f"{', '.join(others)} or {last}" if others else last


def _at(path: list[Any], problem: str) -> FieldError:
    error = FieldError(problem[:1000])
    for step in reversed(path):
        error.inside(step)
    return error
