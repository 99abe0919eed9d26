"""Small random agents made of the patterns that people write around a payment, and a bank that misbehaves.

Each payment stands for an intention. The engine never sees it; the bank and the truthful person do.
"""

import asyncio
import json
import random
from collections import Counter
from contextlib import suppress
from contextvars import ContextVar

from consigne import (
    App,
    DelegationFailed,
    Effect,
    EffectUnknown,
    Outcome,
    Rejected,
    Verification,
    WaitExpired,
    current_call,
)

intention = ContextVar("intention")
FAILED_CALL = (Rejected, EffectUnknown)


class Bank:
    def __init__(self, dice):
        self.dice = dice
        self.ledger = Counter()
        self.booked = {}
        """By a call's key, the intention that it booked."""
        self.meant = {}
        """By task and arguments, the intention of the latest such call that an agent asked for."""
        self.meant_by_key = {}
        self._late = []

    async def serve(self, *, idempotent=False):
        key, meant = current_call().key, intention.get()
        self.meant_by_key[key] = meant
        if idempotent and key in self.booked:
            return meant
        fate = self.dice.choice(["fine"] * 5 + ["refused", "reply lost", "request lost", "late", "slow", "slow"])
        if fate == "refused":
            raise Rejected("The bank refused.")
        if fate == "late":
            self._late.append((key, meant, idempotent))
        if fate in ("late", "request lost"):
            raise TimeoutError
        await asyncio.sleep(0.02 * (fate == "slow"))
        self._book(key, meant, idempotent)
        await asyncio.sleep(0.02 * (fate == "slow"))
        if fate == "reply lost":
            raise ConnectionResetError
        return meant

    def _book(self, key, meant, idempotent):
        if not (idempotent and key in self.booked):
            self.booked[key] = meant
            self.ledger[meant] += 1

    def book_late_requests(self):
        while self._late:
            self._book(*self._late.pop())

    def probe(self, payee, memo=""):
        return Verification(current_call().key in self.booked, self.booked.get(current_call().key))


class Script:
    """The patterns. Each pays one or more intentions, and adds to `claims` those that it believes were paid."""

    def __init__(self, ctx, bank, tools, fixed, dice):
        self.ctx, self.bank, self.tools, self.dice = ctx, bank, tools, dice
        self.has_bug = ctx.task_id not in fixed
        self.tool = dice.choice(["pay", "pay", "pay_probed", "pay_keyed", "pay_idempotent"])
        self.claims = {}

    async def pay(self, meant, *, payee=None, stamp=False, tool=None):
        arguments = {"payee": payee or meant, "memo": str(await self.ctx.now()) if stamp else ""}
        self.bank.meant[self.ctx.task_id, json.dumps(arguments)] = meant
        intention.set(meant)
        self.claims[meant] = await self.ctx.call(self.tools[tool or self.tool], **arguments)

    async def plain(self, name):
        await self.pay(name)

    async def retry_loop(self, name):
        stamp, pause = self.dice.random() < 0.5, self.dice.choice([0, 0.001, 30, 7200])
        for _ in range(3):
            with suppress(*FAILED_CALL):
                await self.pay(name, stamp=stamp)
                return
            await asyncio.sleep(pause)

    async def timeouts(self, name):
        stamp = self.dice.random() < 0.3
        for timeout in (0.01, 0.01, 60, None):
            with suppress(TimeoutError, *FAILED_CALL):
                await asyncio.wait_for(self.pay(name, stamp=stamp), timeout)
                return

    async def verifying(self, name):
        try:
            await self.pay(name)
        except EffectUnknown as error:
            if (verdict := await self.ctx.verify(error)).happened:
                self.claims[name] = verdict.result
            else:
                await self.pay(name)

    async def fallback(self, name):
        blames_the_card = self.dice.random() < 0.5
        try:
            await self.pay(name)
        except Rejected as error:
            await self.pay(name, tool="transfer")
            if self.has_bug and blames_the_card:
                raise RuntimeError("The card was refused.") from error
            if self.has_bug:
                {}["receipt"]

    async def compensation(self, name):
        await self.pay(name)
        try:
            await self.pay(f"{name} shipping", tool="transfer")
        except Rejected:
            await self.pay(f"{name} refund", tool="refund")
            raise

    async def gathering(self, name):
        await asyncio.gather(*(self.pay(f"{name}.{number}") for number in range(3)), return_exceptions=True)

    async def second_pass(self, name):
        stamp, pause, failed = self.dice.random() < 0.5, self.dice.choice([0, 7200]), []
        for item in (f"{name}.{number}" for number in range(3)):
            try:
                await self.pay(item, stamp=stamp)
            except FAILED_CALL:
                failed.append(item)
        await asyncio.sleep(pause)
        for item in failed:
            await self.pay(item, stamp=stamp)

    async def monthly(self, name):
        for month in range(3):
            with suppress(*FAILED_CALL):
                await self.pay(f"{name} month {month}", payee=name, tool=self.tool.replace("_keyed", ""))
            await asyncio.sleep(7200)

    async def delegating_again(self, name):
        for timeout, habit in [(600, self.dice.choice(["quick", "slow start", "slow end", "fails"])), (None, "quick")]:
            child = await self.ctx.delegate("clerk", name, input={"habit": habit, "tool": self.tool})
            with suppress(WaitExpired, DelegationFailed):
                self.claims |= (await child.outcome(timeout=timeout)).data
                return


PATTERNS = [name for name in vars(Script) if not name.startswith("_") and name != "pay"]


def application(bank, fixed):
    """`fixed` holds the tasks whose bug has been mended."""
    app = App()

    async def pay(payee: str, memo: str) -> str:
        return await bank.serve()

    async def pay_idempotent(payee: str, memo: str) -> str:
        return await bank.serve(idempotent=True)

    tools = {name: app.tool(name)(pay) for name in ("pay", "transfer", "refund")}
    tools["pay_probed"] = app.tool("pay_probed", probe=bank.probe, settles_in=600)(pay)
    tools["pay_keyed"] = app.tool("pay_keyed", key=lambda payee, memo: payee)(pay)
    tools["pay_idempotent"] = app.tool(effect=Effect.IDEMPOTENT, retries=0)(pay_idempotent)

    @app.agent()
    async def payer(ctx):
        script = Script(ctx, bank, tools, fixed, random.Random(ctx.request))
        for number, pattern in enumerate(script.dice.choices(PATTERNS, k=script.dice.randint(1, 3))):
            script.dice = random.Random(f"{ctx.request} {number}")
            await getattr(script, pattern)(f"{ctx.request}/{number} {pattern}")
        return Outcome.synthesis("Paid", data=script.claims)

    @app.agent()
    async def clerk(ctx):
        script, habit = Script(ctx, bank, tools, fixed, random.Random(0)), ctx.input["habit"]
        await asyncio.sleep(3600 * (habit == "slow start"))
        await script.pay(ctx.request, tool=ctx.input["tool"])
        await asyncio.sleep(3600 * (habit == "slow end"))
        if habit == "fails":
            raise RuntimeError("The clerk paid, and then failed.")
        return Outcome.synthesis("Paid", data=script.claims)

    @app.agent()
    async def chaser(ctx):
        script = Script(ctx, bank, tools, fixed, random.Random(ctx.request))
        stamp, fails = script.dice.random() < 0.5, script.dice.random() < 0.5
        try:
            await script.pay(ctx.request, stamp=stamp)
        except FAILED_CALL as error:
            if fails:
                raise RuntimeError("Not this time.") from error
        return Outcome.synthesis("Tried", data=script.claims, goal_achieved=bool(script.claims))

    return app
