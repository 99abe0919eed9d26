"""Annotated types with strategies for their values, and an independent way to compare two values."""

import dataclasses
import math
from collections import Counter, OrderedDict, deque
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum, IntFlag, StrEnum
from fractions import Fraction
from ipaddress import IPv4Address
from pathlib import Path
from typing import Annotated, Any, Generic, Literal, NamedTuple, TypeVar
from uuid import UUID
from zoneinfo import ZoneInfo

import pydantic
from hypothesis import strategies as st
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    HttpUrl,
    PlainSerializer,
    PlainValidator,
    PrivateAttr,
    RootModel,
    SecretBytes,
    SecretStr,
    WithJsonSchema,
    computed_field,
    field_serializer,
    field_validator,
    model_validator,
)
from pydantic.alias_generators import to_camel
from typing_extensions import TypedDict

T = TypeVar("T")


class Colour(StrEnum):
    RED = "red"
    BLUE = "blue"


class Corner(Enum):
    ORIGIN = (0, 0)
    FAR = (1, 1)


class Access(IntFlag):
    READ = 1
    WRITE = 2


class Mail(BaseModel):
    to: str


class MailWithCopy(Mail):
    cc: str


class Letter(BaseModel):
    to: str


class Refund(BaseModel):
    order: str = Field(serialization_alias="orderId")
    dry_run: bool = Field(False, serialization_alias="dryRun")


class Camel(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, extra="allow")
    first_name: str


class Price(BaseModel):
    cents: int

    @field_validator("cents", mode="before")
    @classmethod
    def from_euros(cls, euros):
        return round(euros * 100)


class Taxed(BaseModel):
    amount: int

    @model_validator(mode="after")
    def add_tax(self):
        self.amount += 20
        return self


class Tags(BaseModel):
    names: list[str]

    @field_validator("names", mode="before")
    @classmethod
    def from_text(cls, text):
        return text.split(",")


class Rounded(BaseModel):
    value: float

    @field_serializer("value")
    def shorten(self, value):
        return round(value, 1)


class Scan(BaseModel):
    content: bytes
    ceiling: float = math.inf


class Patch(BaseModel):
    name: str | None = None
    age: int | None = None


class Hidden(BaseModel):
    note: str = Field(exclude=True)
    _origin: str = PrivateAttr("nowhere")

    @computed_field
    def length(self) -> int:
        return len(self.note)


def hidden(note, origin):
    model = Hidden(note=note)
    model._origin = origin
    return model


class Cat(BaseModel):
    kind: Literal["cat"] = "cat"
    price: Price


class Dog(BaseModel):
    kind: Literal["dog"] = "dog"


class Page(BaseModel, Generic[T]):
    items: list[T]


class Names(RootModel[list[str]]):
    def __iter__(self):
        return iter(self.root)


class Folder(BaseModel):
    price: Price | None = None
    folders: list["Folder"] = []


class Key(BaseModel, frozen=True):
    number: int = 0


class Foreign:
    """Pydantic knows nothing of this class."""

    def __init__(self, code):
        self.code = code

    def __eq__(self, other):
        return type(other) is Foreign and self.code == other.code

    def __repr__(self):
        return f"Foreign({self.code!r})"


class Shipment(BaseModel):
    price: Price
    carrier: Annotated[
        Foreign, PlainValidator(Foreign), PlainSerializer(lambda it: it.code), WithJsonSchema({"type": "string"})
    ]
    site: HttpUrl = HttpUrl("https://example.com/a")


class Account(BaseModel):
    user: str
    password: SecretStr = Field(min_length=12)
    key: SecretBytes | None = None


@dataclasses.dataclass(slots=True)
class Stamped:
    text: str
    size: int = dataclasses.field(init=False)

    def __post_init__(self):
        self.text, self.size = f"[{self.text}]", len(self.text)


@pydantic.dataclasses.dataclass(frozen=True)
class Line:
    price: Price
    note: Any = None


class Point(NamedTuple):
    x: float
    mail: Mail


class Order(TypedDict, total=False):
    total: Decimal | str
    patch: Patch


texts = st.text(max_size=6)
integers = st.integers()
decimals = st.decimals(allow_nan=False, allow_infinity=False)
zones = st.sampled_from([None, UTC, timezone(timedelta(hours=5, minutes=30)), ZoneInfo("Europe/Paris")])
moments = st.datetimes(datetime(1800, 1, 1), datetime(2200, 1, 1), timezones=zones)
prices = st.builds(Price, cents=st.floats(0, 1000))
mails = st.builds(Mail, to=texts) | st.builds(MailWithCopy, to=texts, cc=texts)
patches = st.fixed_dictionaries({}, optional={"name": st.none() | texts, "age": integers}).map(Patch.model_validate)
keys = st.just(Key()) | st.builds(Key, number=integers)
leaves = st.one_of(
    *(st.none(), st.booleans(), integers, st.floats(), texts, st.binary(max_size=6), decimals, moments, st.uuids()),
    *(st.sampled_from(Colour), prices, mails, patches),
)


def few(strategy):
    return st.lists(strategy, max_size=3)


def containers(inner):
    return few(inner) | few(inner).map(tuple) | st.dictionaries(texts | integers, inner, max_size=3)


anything = st.recursive(leaves, containers, max_leaves=5)

TYPES = [
    (str, texts),
    (int, integers),
    (float, st.floats()),
    (bytes, st.binary(max_size=9)),
    (Decimal, decimals),
    (Fraction, st.fractions()),
    (complex, st.complex_numbers()),
    (date, st.dates()),
    (time, st.times()),
    (datetime, moments),
    (timedelta, st.timedeltas()),
    (UUID, st.uuids()),
    (Path, st.sampled_from([Path("a/b"), Path("/é")])),
    (IPv4Address, st.ip_addresses(v=4)),
    (Colour, st.sampled_from(Colour)),
    (Corner, st.sampled_from(Corner)),
    (Access, st.sampled_from([Access.READ, Access.READ | Access.WRITE])),
    (int | float | bool, integers | st.floats() | st.booleans()),
    (str | Decimal | bytes | Colour, texts | decimals | st.binary(max_size=4) | st.sampled_from(Colour)),
    (date | datetime, st.dates() | st.dates().map(lambda day: datetime.combine(day, time()))),
    (list[int] | tuple[int, ...] | set[int], few(integers) | few(integers).map(tuple) | few(integers).map(set)),
    (dict[int | str, float], st.dictionaries(st.sampled_from([1, "1", 2]), st.floats(), max_size=3)),
    (dict[tuple[int, int], str], st.dictionaries(st.tuples(integers, integers), texts, max_size=2)),
    (frozenset[Key], few(keys).map(frozenset)),
    (Sequence[Price], few(prices) | few(prices).map(tuple)),
    (Iterable[int], few(integers)),
    (Mapping[str, Patch], st.dictionaries(texts, patches, max_size=2)),
    (deque[int], few(integers).map(deque) | few(integers).map(lambda items: deque(items, maxlen=5))),
    (OrderedDict[str, Price], st.dictionaries(texts, prices, max_size=2).map(OrderedDict)),
    (Counter[str], few(texts).map(Counter)),
    (Mail, mails),
    (Mail | Letter, st.builds(Mail, to=texts) | st.builds(Letter, to=texts)),
    (Refund, st.builds(Refund, order=texts, dry_run=st.booleans())),
    (Camel, st.builds(Camel, firstName=texts, other=leaves)),
    (Price, prices),
    (list[Taxed], few(st.builds(Taxed, amount=integers))),
    (Tags, st.builds(Tags, names=texts)),
    (Rounded, st.builds(Rounded, value=st.floats(-9, 9))),
    (
        Scan,
        st.builds(Scan, content=st.binary(max_size=5)) | st.builds(Scan, content=st.just(b"a"), ceiling=st.floats()),
    ),
    (list[Patch], few(patches)),
    (Hidden, st.builds(hidden, texts, texts)),
    (Annotated[Cat | Dog, Field(discriminator="kind")], st.builds(Cat, price=prices) | st.just(Dog())),
    (Page[Mail], st.builds(Page[Mail], items=few(mails))),
    (Names, few(texts).map(Names)),
    (Folder, st.builds(Folder, folders=few(st.builds(Folder, price=prices)))),
    (Shipment, st.builds(Shipment, price=prices, carrier=texts)),
    (Stamped, st.builds(Stamped, texts)),
    (Line, st.builds(Line, prices, leaves)),
    (Point, st.builds(Point, st.floats(), mails)),
    (Order, st.just({}) | st.builds(Order, total=decimals | texts, patch=patches)),
    (dict[str, Any], st.dictionaries(texts, anything, max_size=2)),
    (list[Any], few(anything)),
]


def portrait(value):
    """Equal for two values only if they are equal and of the same types throughout."""
    if isinstance(value, BaseModel):
        content = vars(value), value.model_extra or {}, value.__pydantic_private__, value.model_fields_set
    elif dataclasses.is_dataclass(value):
        content = [getattr(value, field.name) for field in dataclasses.fields(value)]
    elif isinstance(value, dict):
        return type(value), [portrait(pair) for pair in value.items()]
    elif isinstance(value, set | frozenset):
        return type(value), sorted(repr(portrait(item)) for item in value)
    elif isinstance(value, list | tuple | deque):
        return type(value), [portrait(item) for item in value]
    elif isinstance(value, datetime | time):
        return type(value), value.isoformat(), value.fold, getattr(value.tzinfo, "key", None)
    elif isinstance(value, SecretStr | SecretBytes):
        content = value.get_secret_value()
    else:
        return type(value), repr(value)
    return type(value), portrait(content)
