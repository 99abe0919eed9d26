"""An agent that hands in the files that it was given, and the steps that the delivery tests share."""

import os

from consigne import App, Contract, Destination, NewFile, Outcome
from consigne.models import Delivery, ids

BYTES = bytes(range(256)) + b"\r\n.\r\nFrom here\n"
AWKWARD_NAMES = [
    "résumé 📎.txt",
    'say "hi"; it\'s.txt',
    "two\r\nBcc: eve@example.net\r\n\r\nlines.txt",
    "=?utf-8?q?x=0D=0ABcc=3A_eve=40example.net?=",
    "../../up.txt",
    "/rooted.txt",
    "..\\back.txt",
    "..",
    "nul\0.txt",
    "é" * 400 + ".txt",
]


def new_app():
    app = App()

    @app.agent()
    async def courier(ctx):
        if ctx.request == "fail":
            await ctx.write_file("partial.txt", "So far")
            raise ValueError("no good")
        if ctx.request == "ask":
            await ctx.ask("Go on?")
        if ctx.request == "delegate":
            return await (await ctx.delegate("writer", "Write")).outcome()
        return Outcome.deliverable("Here", files=ctx.inputs)

    @app.agent()
    async def writer(ctx):
        return Outcome.deliverable("Here", files=[await ctx.write_file("report.bin", os.urandom(100_000))])

    return app


app = new_app()


async def send(engine, transport, to=None, *, names=("report.bin",), request="Go", approvals=(), content=BYTES):
    contract = Contract(deliver_to=(Destination(transport, to),), approvals=approvals)
    return await engine.submit("courier", request, files=[NewFile(name, content) for name in names], contract=contract)


async def deliveries(engine, task):
    await engine.settle()
    return [row for row in await engine.db.select(Delivery, order="file_id") if ids.root_of(row.id) == task.id]


async def delivery(engine, task):
    (only,) = await deliveries(engine, task)
    return only
