"""The check against a JSON Schema agrees with Pydantic, fetches nothing, and speaks to people."""

import socket
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from ipaddress import IPv4Address
from typing import Annotated, Literal
from uuid import UUID

import pytest
from pydantic import BaseModel, ConfigDict, Field, HttpUrl, SecretStr

from consigne.engine import encoding
from consigne.engine.errors import Refusal
from consigne.engine.input import schemas
from consigne.engine.input.secrets import conceal
from tests.engine.values.samples import Account, Cat, Colour, Dog


class Room(BaseModel):
    model_config = ConfigDict(extra="forbid")
    name: str = Field(min_length=1)


class Stay(BaseModel):
    nights: int = Field(ge=1)
    arrival: date | None = None
    colour: Colour | None = None
    price: Decimal = Decimal(0)
    rooms: list[Room] = []
    pet: Annotated[Cat | Dog, Field(discriminator="kind")] | None = None
    pattern: Literal["plain"] = "plain"


def problem(annotation, value):
    return schemas.misfit(encoding.codec(annotation).schema, encoding.dumps(value))


CASES = [
    (Annotated[float, Field(multiple_of=0.01)], [19.99, 0.1 + 0.2, 7, 19.995]),
    (Annotated[int, Field(multiple_of=5)], [10, 11, 10**30, 10**30 + 1]),
    (time, ["09:30", "09:30:15.5Z", "25:00", "soon"]),
    (date, ["2030-01-31", "2030-02-31", "31/01/2030", None]),
    (datetime, ["2030-01-31T09:30", "2030-01-31 09:30:00+01:00", "2030-01-31", 1900000000, "never"]),
    (timedelta, ["PT90M", "01:30:00", 90, "long"]),
    (UUID, ["0" * 32, str(UUID(int=7)), "7"]),
    (HttpUrl, ["https://example.com/é b", "example"]),
    (IPv4Address, ["10.0.0.1", "10.0.0"]),
    (Annotated[str, Field(pattern=r"^\p{L}+$")], ["Zoë", "R2"]),
    (Annotated[str, Field(pattern=r"^\w+$")], ["Zoë", "a\n"]),
    (Annotated[str, Field(pattern=r"^(\w+\s?)+$")], ["short words", "word" * 5000 + "!"]),
    (Annotated[str, Field(max_length=1)], ["🙂", "ab"]),
    (Annotated[int, Field(gt=0)], [1, 1.0, "1", 1.5, "one", 0, "0", 10**30]),
    (float, [1, "1.5", float("inf"), float("nan"), None]),
    (bool, [True, "yes", "perhaps"]),
    (Decimal, [19.99, "19.99", "1e3", "cheap"]),
    (Annotated[Decimal, Field(ge=0, multiple_of=Decimal("0.01"))], [19.99, "19.99", "-1", -1, 0.001]),
    (set[int], [[1, 1], [1, "x"]]),
    (dict[Annotated[str, Field(pattern=r"^\p{Lu}")], int], [{"Été": 1}, {"Été": "x"}]),
    (tuple[int, str], [[1, "a"], [1], [1, "a", 2]]),
]


@pytest.mark.parametrize(("annotation", "values"), CASES, ids=lambda case: str(case)[:40])
def test_the_check_accepts_what_pydantic_accepts_and_refuses_what_it_refuses(annotation, values):
    for value in values:
        try:
            encoding.codec(annotation).decode(encoding.dumps(value))
        except ValueError:
            assert problem(annotation, value), value
        else:
            assert problem(annotation, value) is None, value


@pytest.mark.parametrize(
    ("fields", "field", "message"),
    [
        ({"nights": None}, "nights", "a value is required"),
        ({"nights": 0}, "nights", "it must be at least 1"),
        ({"nights": "0"}, "nights", "it must be at least 1"),
        ({"nights": "two"}, "nights", "it must be a whole number"),
        ({"nights": []}, "nights", "it must be a whole number"),
        ({"arrival": "soon"}, "arrival", "it must be a date, such as 2030-01-31"),
        ({"colour": "pink"}, "colour", 'it must be "red" or "blue"'),
        ({"price": "cheap"}, "price", "it must be a number"),
        ({"rooms": [{}]}, "rooms.0.name", "a value is required"),
        ({"rooms": [{"name": ""}]}, "rooms.0.name", "it must have at least 1 character"),
        ({"rooms": [{"name": 3}]}, "rooms.0.name", "it must be text"),
        ({"rooms": [{"name": "a", "view": 1}]}, "rooms.0.view", "there is no such field"),
        ({"pet": {"kind": "cat"}}, "pet.price", "a value is required"),
        ({"pet": {"kind": "cow", "price": {"cents": 1}}}, "pet.kind", 'it must be "cat" or "dog"'),
        ({"pattern": "striped"}, "pattern", 'it must be "plain"'),
    ],
)
def test_a_refusal_names_the_nested_field_and_says_what_it_needs(fields, field, message):
    with pytest.raises(Refusal) as caught:
        schemas.check(encoding.codec(Stay).schema, encoding.dumps({"nights": 1} | fields), "input", "It does not fit")

    assert (caught.value.field, caught.value.message) == (f"input.{field}", f"It does not fit: {field}: {message}.")


class Sum(BaseModel):
    of: "Sum | Product | None"


class Product(BaseModel):
    of: "Sum | Product | None"


def test_a_wrong_value_deep_inside_recursive_unions_is_found_without_trying_every_path():
    value = 5
    for _ in range(60):
        value = {"of": value}

    assert problem(Sum, value).path == ["of"] * 60


def test_a_pattern_that_needs_backtracking_is_left_to_the_receiver_and_the_rest_is_checked():
    schema = {"properties": {"word": {"pattern": "^(?!a)"}, "count": {"type": "integer"}}}

    assert schemas.foreign_misfit(schema, {"word": "a"}) is None
    assert str(schemas.foreign_misfit(schema, {"count": "1"})) == "count: it must be a whole number"


def test_a_reference_to_another_document_is_not_fetched(tmp_path):
    (tmp_path / "never.json").write_text("false")
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        remote = f"http://127.0.0.1:{server.getsockname()[1]}/"
        for schema in (
            {"$ref": f"{remote}never.json"},
            {"$id": remote, "$ref": "never.json"},
            {"$schema": f"{remote}never.json"},
            {"$ref": (tmp_path / "never.json").as_uri()},
        ):
            assert schemas.misfit(encoding.dumps(schema), "1") is None
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_secret_that_a_person_gives_is_masked_wherever_the_schema_has_one():
    codec = encoding.codec(tuple[list[Account | None], dict[str, SecretStr]])
    given = [[{"user": "ada", "password": "hunter2hunter2"}, None], {"pin": "1234"}]
    stored = conceal(codec.schema, encoding.dumps(given))

    assert encoding.loads(stored) == [[{"user": "ada", "password": encoding.MASK}, None], {"pin": encoding.MASK}]
    assert codec.decode(stored) == codec.decode(encoding.dumps(given))
