"""Any callable can be a tool and keeps its annotations, or is refused where it is declared."""

from __future__ import annotations

import functools
import threading
from collections.abc import Awaitable
from decimal import Decimal

import pytest

from consigne import Rejected
from tests.engine.values.samples import Price
from tests.support.tasks import summary


def add_tip(client: threading.Thread, price: Price) -> Decimal:
    """Adds a tip."""
    return price.cents + 1  # An int, which only the annotation makes a Decimal.


def logged(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


class Till:
    def __call__(self, price: Price) -> Decimal:
        return add_tip(None, price)

    async def method(self, price: Price) -> Decimal:
        return add_tip(None, price)

    @classmethod
    def of_class(cls, price: Price, /) -> Decimal:
        return add_tip(None, price)


class AsyncTill:
    @logged
    async def __call__(self, price: Price) -> Decimal:
        return add_tip(None, price)


def deferred(price: Price) -> Awaitable[Decimal]:
    return Till().method(price)


def with_client(price: Price, *, client: threading.Thread) -> Decimal:
    return add_tip(client, price)


CALLABLES = {
    "partial": functools.partial(add_tip, threading.main_thread()),
    "partial by keyword": functools.partial(with_client, client=threading.main_thread()),
    "partial with its function's name": functools.update_wrapper(functools.partial(add_tip, None), add_tip),
    "partial of a callable object": functools.partial(Till()),
    "callable object": Till(),
    "async callable object": AsyncTill(),
    "bound method": Till().method,
    "class method": Till.of_class,
    "decorated": logged(Till().method),
    "decorated partial": logged(functools.partial(add_tip, None)),
    "returns an awaitable": deferred,
}


async def test_every_kind_of_callable_keeps_its_annotations(app, start):
    tools = {name: app.tool(name)(function) for name, function in CALLABLES.items()}
    results = {}

    @app.agent()
    async def waiter(ctx):
        for name, tool in tools.items():
            results[name] = repr(await ctx.call(tool, {"cents": 12.5}))
        return "done"

    engine = await start()

    assert await summary(engine, await engine.submit("waiter")) == "done"
    assert results == dict.fromkeys(CALLABLES, "Decimal('1251')")


async def stream():
    yield 1


def connect() -> threading.Thread: ...


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (add_tip, "add_tip cannot be a tool: its parameter 'client' cannot be stored"),
        (connect, "connect cannot be a tool: its result cannot be stored"),
        (stream, "stream cannot be a tool: it yields"),
        (max, "max cannot be a tool: it has no signature"),
        ("pay", "A tool is a function or another callable"),
    ],
)
def test_what_cannot_be_a_tool_is_refused_where_it_is_declared(app, function, message):
    with pytest.raises(TypeError, match=message):
        app.tool("tool")(function)


async def test_an_annotation_that_is_never_defined_stops_the_call_before_it_runs(app, start):
    ran = []

    @app.tool()
    async def pay(invoice: Missing) -> None:  # noqa: F821
        ran.append(invoice)

    @app.agent()
    async def payer(ctx):
        with pytest.raises(Rejected, match="invoice: its annotation cannot be read: name 'Missing' is not defined"):
            await ctx.call(pay, 1)
        return "done"

    engine = await start()

    assert (await summary(engine, await engine.submit("payer")), ran) == ("done", [])


async def test_a_keyword_never_takes_the_place_of_a_positional_argument_of_the_same_name(app, start):
    ran = []

    @app.tool()
    async def launch(program: str = "sh", /, *args, **options) -> None:
        ran.append((program, args, options))

    @app.agent()
    async def launcher(ctx):
        for args, name in ((("ls", "-l"), "args"), (("ls",), "program"), ((), "args")):
            with pytest.raises(Rejected, match=f"the keyword '{name}' is also the name of a positional parameter"):
                await ctx.call(launch, *args, **{name: ["rm"]})
        await ctx.call(launch, "ls", "-l", options=1)
        return "done"

    engine = await start()

    assert (await summary(engine, await engine.submit("launcher")), ran) == ("done", [("ls", ("-l",), {"options": 1})])
