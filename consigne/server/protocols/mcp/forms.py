"""A question as an elicitation form. A form is flat: its fields are strings, numbers, booleans and enumerations."""

from typing import Any

from consigne.engine import encoding
from consigne.engine.input.schema_references import referred_to
from consigne.models import Wait
from consigne.server.protocols import descriptions

_ANSWER = "answer"
_LABELS = ("title", "description", "default")
_KEYWORDS = {
    "string": ("enum", "minLength", "maxLength"),
    "number": ("minimum", "maximum"),
    "integer": ("minimum", "maximum"),
    "boolean": (),
}
_FORMATS = ("email", "uri", "date", "date-time")


def request_for(wait: Wait) -> dict[str, Any]:
    schema = _answer_schema(wait)
    if fields := _fields(schema):
        form = {"properties": fields, "required": schema.get("required", [])}
    else:
        as_json = {"type": "string", "description": f"JSON that fits this schema: {encoding.dumps(schema)}"}
        form = {"properties": {_ANSWER: _field(schema, schema) or as_json}, "required": [_ANSWER]}
    params = {"mode": "form", "message": descriptions.of_question(wait), "requestedSchema": {"type": "object", **form}}
    return {"method": "elicitation/create", "params": params}


def answer_in(content: dict[str, Any], wait: Wait) -> Any:
    """The answer in a form that was filled in. None if the form lacks it."""
    return content if _fields(_answer_schema(wait)) else content.get(_ANSWER)


def _answer_schema(wait: Wait) -> dict[str, Any]:
    assert wait.question
    if wait.question.choices:
        return {"type": "string", "enum": list(wait.question.choices)}
    return encoding.loads(wait.answer_schema) or {"type": "string"}


def _fields(schema: dict[str, Any]) -> dict[str, Any] | None:
    """One field for each property, if the answer is an object and a form can hold them all."""
    fields = {name: _field(part, schema) for name, part in schema.get("properties", {}).items()}
    return fields if fields and all(fields.values()) else None


def _field(schema: dict[str, Any], root: dict[str, Any]) -> dict[str, Any] | None:
    """The form field for a value of this schema, or None if a form cannot hold such a value.

    It leaves out the constraints that a form cannot state. The engine checks them when the answer comes.
    """
    options = [option for option in schema.get("anyOf", ()) if option != {"type": "null"}]
    if len(options) == 1:
        schema = options[0] | schema
    schema = referred_to(schema, root) | schema
    kind = schema.get("type")
    if not isinstance(kind, str) or kind not in _KEYWORDS:
        return None
    field = {key: schema[key] for key in ("type", *_LABELS, *_KEYWORDS[kind]) if schema.get(key) is not None}
    return field | {"format": schema["format"]} if schema.get("format") in _FORMATS else field
