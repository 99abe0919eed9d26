"""What a codec converts, what it refuses, and what it makes of values that were stored earlier."""

import re
import sys
import threading
from collections import defaultdict
from datetime import date
from decimal import Decimal
from typing import Annotated, Any

import pytest
from pydantic import AfterValidator, BaseModel, Field, ImportString, PrivateAttr, SecretStr, create_model

from consigne.engine import encoding
from consigne.engine.encoding import Codec
from tests.engine.values.samples import (
    Account,
    Colour,
    Foreign,
    Letter,
    Mail,
    MailWithCopy,
    Names,
    Page,
    Patch,
    Price,
    Refund,
    Scan,
    Taxed,
    portrait,
)
from tests.support.pages import names_of


def trip(annotation, value, **options):
    return Codec(annotation).decode(Codec(annotation, **options).encode(value))


@pytest.mark.parametrize(
    ("annotation", "value", "stored"),
    [
        (str, "a\nb", '"a\\nb"'),
        (Any, {"a": [1, 2.0, None]}, '{"a":[1,2.0,null]}'),
        (Mail, Mail(to="a"), '{"to":"a"}'),
        (Decimal, Decimal("1.50"), '"1.50"'),
        (bytes, b"\xff", '"_w=="'),
    ],
)
def test_a_value_that_json_keeps_is_stored_as_json_alone(annotation, value, stored):
    assert Codec(annotation).encode(value) == stored


@pytest.mark.parametrize(
    ("annotation", "value", "shown"),
    [
        (Refund, Refund(order="7", dry_run=True), {"orderId": "7", "dryRun": True}),
        (Patch, Patch(age=3), {"name": None, "age": 3}),
        (Scan, Scan(content=b"\xff"), {"content": "_w==", "ceiling": float("inf")}),
        (Mail, MailWithCopy(to="a", cc="b"), {"to": "a", "cc": "b"}),
        (list[Mail], [MailWithCopy(to="a", cc="b")], [{"to": "a", "cc": "b"}]),
    ],
)
def test_people_see_ordinary_json_with_every_field_that_the_tool_gets(annotation, value, shown):
    assert encoding.loads(Codec(annotation, is_argument=True).encode(value)) == shown


@pytest.mark.parametrize(
    ("annotation", "given", "arrives"),
    [
        (float, 5, 5.0),
        (Decimal, 19.99, Decimal("19.99")),
        (Decimal, "19.99", Decimal("19.99")),
        (date, "2030-01-31", date(2030, 1, 31)),
        (Colour, "red", Colour.RED),
        (str, Colour.RED, "red"),
        (dict[str, str], {"on": date(2030, 1, 31)}, {"on": "2030-01-31"}),
        (float, Decimal("1.1"), 1.1),
        (dict[int, str], {"1": "a"}, {1: "a"}),
        (list[int], (1, 2), [1, 2]),
        (list[int], {1}, [1]),
        (list[int], iter([1, 2]), [1, 2]),
        (list[str], {"a": 1}.keys(), ["a"]),
        (dict[str, int], defaultdict(lambda: 1, a=2), {"a": 2}),
        (Price, {"cents": 12.5}, Price(cents=12.5)),
        (list[Taxed], (Taxed(amount=1),), [Taxed(amount=1)]),
        (Page[Mail], Page(items=[Mail(to="a")]), Page[Mail](items=[Mail(to="a")])),
    ],
)
def test_a_value_in_another_form_is_converted_once_to_its_annotation(annotation, given, arrives):
    assert portrait(trip(annotation, given, is_argument=True)) == portrait(arrives)


def local_model():
    class Local(BaseModel):
        pass

    return Local()


def loop():
    items = []
    items.append(items)
    return items


@pytest.mark.parametrize(
    ("annotation", "given", "message"),
    [
        (dict[str, int], {"zip": "007"}, "zip: it is of the type str, where int is declared"),
        (list[str], [b"a"], "0: it is of the type bytes, where str is declared"),
        (list[float], [2**60 + 1], "0: it is of the type int"),
        (list[Annotated[int, AfterValidator(lambda euros: euros * 100)]], [12], "0: a validator"),
        (set[Annotated[str, AfterValidator(str.lower)]], {"A"}, "a validator"),
        (list[Annotated[int, Field(gt=0)]], [0], "0: Input should be greater than 0"),
        (Mail, {"to": "a", "cc": "b"}, "cc: Extra inputs are not permitted"),
        (list[Mail], [Letter(to="a")], "0: Input should be a valid dictionary or instance of Mail"),
        (Any, {"lock": threading.Lock()}, "lock: a value of the type lock cannot be stored"),
        (Any, {"rows": [Foreign("a")]}, "rows.0: a value of the type Foreign cannot be stored"),
        (Any, {"it": local_model()}, "it: the class local_model.<locals>.Local cannot be found"),
        (dict[str, list[int]], {"ids": iter([1])}, "ids: an iterator can be read only once"),
        (Any, loop(), "contains itself"),
        (Account, Account(user="a", password="x" * 12), "password: a secret cannot pass through the journal"),
    ],
)
def test_an_argument_that_would_change_is_refused_by_name(annotation, given, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        Codec(annotation, is_argument=True).encode(given)


def test_a_result_may_be_a_dict_with_keys_that_its_model_ignores():
    assert trip(Mail, {"to": "a", "added_by_the_service": 1}) == Mail(to="a")


@pytest.mark.parametrize("given", ["hunter2", SecretStr("hunter2")])
def test_a_secret_is_kept_for_the_agent_and_masked_for_people(given):
    encoded = Codec(dict[str, SecretStr]).encode({"token": given})

    assert Codec(dict[str, SecretStr]).decode(encoded)["token"].get_secret_value() == "hunter2"
    assert encoding.loads(encoded) == {"token": "**********"}


@pytest.mark.parametrize(
    ("annotation", "stored", "value"),
    [
        (Price, '{"cents":12.5}', Price(cents=12.5)),
        (Mail, '{"to":"a"}', Mail(to="a")),
        (tuple[bytes, float], '["_w==",Infinity]', (b"\xff", float("inf"))),
        (Any, '{"exact":["tuple",[]]}', {"exact": ["tuple", []]}),
        (int | None, None, None),
    ],
)
def test_plain_json_from_a_person_or_the_first_release_is_validated(annotation, stored, value):
    assert portrait(Codec(annotation).decode(stored)) == portrait(value)


def test_fingerprints_are_those_of_the_first_release():
    parts = "pay", {"price": Price(cents=12.5), "tags": {"b", "a"}, "on": date(2030, 1, 31), "scan": (b"\xff", 1.0)}

    assert encoding.fingerprint(*parts) == "70ff76a4571218ee56b17500adbdf0e3"


def test_a_model_that_iterates_over_its_items_has_a_fingerprint():
    assert encoding.fingerprint(Names(["abc"])) != encoding.fingerprint(Names(["abd"]))


@pytest.mark.parametrize("name", ["this:Anything", "os:system", "subprocess:Popen", "pydantic.types:ImportString"])
def test_stored_data_imports_nothing_and_calls_nothing(name):
    assert ImportString and "this" not in sys.modules

    with pytest.raises(ValueError, match=r"cannot be (found|restored)"):
        Codec(Any).decode(f'null\n{{"exact":["{name}","this"]}}')
    assert "this" not in sys.modules


def test_a_snapshot_follows_a_class_that_has_moved_or_gained_a_default_but_not_a_required_field():
    stored = Codec(Price).encode(Price(cents=12.5))
    grown = create_model("Price", __module__="billing", cents=int, currency=(str, "EUR"))
    stricter = create_model("Price", __module__="billing", cents=int, currency=str)
    stored = stored.replace(Price.__module__, "removed")

    assert Codec(grown).decode(stored) == grown(cents=1250)
    with pytest.raises(ValueError, match="currency: Field required"):
        Codec(stricter).decode(stored)
    with pytest.raises(ValueError, match="the class Price cannot be found"):
        Codec(int).decode(stored)


def test_a_sent_value_is_json_for_a_receiver_that_declares_another_type_or_none():
    sent = encoding.dumps_typed(Mail(to="a"))

    assert Codec(Letter).decode(sent) == Letter(to="a")
    assert Codec(Any).decode(sent) == Codec(dict).decode(sent) == {"to": "a"}
    assert Codec(Any).decode(encoding.dumps_typed({"ids": iter([1, 2])})) == {"ids": [1, 2]}


def test_a_sent_secret_never_arrives_as_its_mask():
    with pytest.raises(ValueError, match="it holds a secret"):
        Codec(Any).decode(encoding.dumps_typed({"token": SecretStr("hunter2")}))


def test_each_decoding_gives_a_copy_of_its_own():
    codec, original = Codec(list[int]), [1]
    encoded = codec.encode(original)
    original.append(2)
    codec.decode(encoded).append(3)

    assert codec.decode(encoded) == [1]


def test_the_example_in_the_docs_refunds_what_it_says():
    example = names_of("values.md")
    _, copies = example["refund"].signature.encode({"request": example["Refund"](cents=12.5, dry_run=True)})

    assert (copies["request"].cents, copies["request"].dry_run) == (1250, True)


def test_a_snapshot_follows_a_class_that_has_gained_a_private_attribute_with_a_factory():
    class Grown(Price):
        _notes: list[str] = PrivateAttr(default_factory=list)

    stored = Codec(Price).encode(Price(cents=12.5)).replace(f"{Price.__module__}:Price", f"old:{Grown.__qualname__}")

    assert Codec(Grown).decode(stored)._notes == []
