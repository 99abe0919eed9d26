"""A call, from `ctx.call` to its result: read it back from the journal, or clear it, run it and record it."""

import asyncio
from typing import Any

from consigne.engine import encoding
from consigne.engine.calls.execution import Execution
from consigne.engine.calls.probe import misfit, verified
from consigne.engine.clock import micros_of
from consigne.engine.errors import Declined, EffectUnknown, LeaseLost, Rejected, rejection, too_large
from consigne.engine.input import validation
from consigne.engine.replay import checks
from consigne.engine.replay.entries import hand_over, record_at_once
from consigne.engine.replay.run import Run
from consigne.engine.rules import calls, waits
from consigne.engine.rules.budgets import OverBudget
from consigne.engine.rules.leases import Interrupted
from consigne.engine.sdk.definitions import Tool
from consigne.models import Entry, ids
from consigne.models.db.database import DatabaseError
from consigne.models.journal import REDO, RERUN, first_slot
from consigne.models.values import Approval, ApprovalKind, CallState, Effect, EntryKind

_LONG_DELAY = 2.0
"""Seconds. A longer pause between tries is a wait, which holds no worker."""


class Call(Execution):
    def __init__(self, run: Run, tool: Tool[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        super().__init__(run, tool)
        self._problem: str | None = None
        try:
            self._named = tool.signature.name(args, kwargs)
        except TypeError as error:
            self._named, self._problem = {"args": args, "kwargs": kwargs}, f"Bad arguments for {tool.name}: {error}."
        if tool.key is None:
            self._fingerprint = encoding.fingerprint(tool.name, self._named)
        else:
            self._fingerprint = calls.KEYED + encoding.fingerprint(tool.name, tool.key)
        self._slot = run.journal.next_slot(self._fingerprint)

    async def result(self) -> Any:
        run, codec = self._run, self._tool.signature.result
        entry = self._reach_reruns()
        try:
            if entry and entry.turn is not None:
                return codec.decode(await hand_over(run, entry))
            if self._tool.key is None:
                return codec.decode(await hand_over(run, await self._settled()))
            async with run.locks[self._fingerprint]:
                entry = await self._settled()
                if entry.state is CallState.SUCCEEDED:
                    run.journal.keyed[self._fingerprint] = entry.result
                return codec.decode(await hand_over(run, entry))
        except asyncio.CancelledError:
            run.journal.abandoned.add(self._slot)
            raise

    def _reach_reruns(self) -> Entry | None:
        """The entry that stands for this call, past those that are known not to have happened."""
        journal = self._run.journal
        while True:
            self._slot, entry = journal.reach(journal.entries, self._slot)
            if entry is None or entry.turn is not None or entry.state is not CallState.REJECTED:
                return entry
            if entry.raised not in (None, EffectUnknown.__name__) and not entry.verification:
                return entry
            self._slot += RERUN

    async def _settled(self) -> Entry:
        """The call's entry, with the result or the error that the agent is to get."""
        run, tool = self._run, self._tool
        while True:
            entry = self._reach_reruns()
            if entry is None:
                entry = await self._first_try()
            elif entry.turn is not None or entry.state is CallState.REJECTED:
                return entry
            elif entry.state is CallState.SUCCEEDED:
                if not entry.verification or misfit(tool, entry) is None:
                    return entry
                entry = await verified(run, tool, entry.id)
            elif entry.raised and not entry.escaped:
                return entry
            elif entry.state is CallState.UNKNOWN and (entry.escaped or Effect.EXTERNAL in (entry.effect, tool.effect)):
                entry = await verified(run, tool, entry.id)
            elif entry.effect is Effect.READ and tool.effect is not Effect.READ:
                self._slot += RERUN  # The tool was declared otherwise when this began, and it left no trace.
                continue
            else:
                entry = await self._next_try(entry)
            run.journal.entries[self._slot] = entry

    async def _first_try(self) -> Entry:
        run, tool, settings = self._run, self._tool, self._run.store.settings
        await run.catch_up()
        if tool.key is not None:
            await self._await_namesake()
        if self._fingerprint in run.journal.keyed:
            return record_at_once(
                run, self._slot, EntryKind.NOTE, tool.name, result=run.journal.keyed[self._fingerprint]
            )
        if run.journal.calls >= settings.max_calls:
            await asyncio.sleep(0)
            raise rejection(too_large("Another call in this task would exceed", "max_calls", settings.max_calls))
        arguments, named = self._encode()
        sources = run.task.contract.sources
        if sources is not None and tool.source is not None and tool.source not in sources:
            self._problem = f"The contract does not allow the source {tool.source!r}."
        if self._problem:
            return self._reject(Rejected, encoding.text(self._problem), arguments)
        acts = tool.effect is not Effect.READ
        if acts and not self._takes_over():
            note = await checks.divergence(run, self._slot, tool.name, arguments)
            if note is not None:
                return self._reject(Declined, note, arguments)
        key = ids.digest(run.task.id + first_slot(self._slot))
        entry = run.journal.new_entry(
            self._slot,
            EntryKind.CALL,
            tool.name,
            0,
            effect=tool.effect,
            state=CallState.STARTED,
            arguments=arguments,
            key=key,
        )
        asks = tool.approval or (acts and ApprovalKind.EFFECTS in run.task.contract.approvals)
        if asks and (note := await self._approval(entry)) is not None:
            run.journal.calls -= 1
            return self._reject(Declined, note, arguments)
        if acts:
            entry.result_schema = tool.signature.result.schema
        elif run.limits and not checks.in_phase():
            await checks.admission(run, self._slot)
        self._stored = False
        return await self._try(entry, named)

    def _reject(self, kind: type[Rejected], error: str, arguments: str) -> Entry:
        columns = {"effect": self._tool.effect, "arguments": arguments, "raised": kind.__name__, "error": error}
        return record_at_once(self._run, self._slot, EntryKind.CALL, self._tool.name, **columns)

    def _takes_over(self) -> bool:
        """Whether the call takes the place of an effect that was cleared to run, and so is on the recorded path."""
        before = self._run.journal.entries.get(self._slot[:-1]) if self._slot[-1] in (RERUN, REDO) else None
        return bool(before and before.key and before.effect is not Effect.READ)

    async def _await_namesake(self) -> None:
        """An earlier call with this key goes on even if its branch was cancelled, and its result is this one's."""
        run = self._run
        if work := run.keyed_work.get(self._fingerprint):
            with run.gate.working:
                await asyncio.wait([work])
            if not (work.cancelled() or work.exception()) and (entry := work.result()[0]).state is CallState.SUCCEEDED:
                run.journal.keyed[self._fingerprint] = entry.result

    def _encode(self) -> tuple[str, dict[str, Any]]:
        limit = self._run.store.settings.max_value_bytes
        try:
            if self._problem is None:
                arguments, named = self._tool.signature.encode(self._named)
                if validation.size_of(arguments) <= limit:
                    return arguments, named
                self._problem = too_large("The arguments' bytes exceed", "max_value_bytes", limit).message
        except ValueError as error:
            self._problem = f"Bad arguments for {self._tool.name}: {str(error)[:2000]}."
        return encoding.dumps({name: repr(value)[:200] for name, value in self._named.items()}), {}

    async def _approval(self, entry: Entry) -> str | None:
        """Returns a refusal. An approval covers these exact arguments, for one run that takes effect."""
        while entry.effect is not Effect.READ:
            try:
                earlier = await self._run.commit(calls.precedent, entry, self._run.journal.abandoned)
            except calls.Held as held:
                await verified(self._run, self._tool, held.entry.id)
                continue
            if earlier and earlier.state is CallState.SUCCEEDED:
                return None  # Nothing will run: the call gets that one's result.
            break
        slot = f"approve:{self._slot.replace(RERUN, '')}:{encoding.fingerprint(self._named)}"
        asked = Approval(ApprovalKind.EFFECTS, entry.name, entry.arguments)
        return checks.refusal_in(await checks.approval(self._run, slot, asked))

    async def _next_try(self, entry: Entry) -> Entry:
        slot = f"retry:{self._slot}:{entry.tries}"
        if slot in self._run.journal.waits:
            await self._run.wait(slot, waits.sleep, 0, 0, entry.error)
        await self._run.catch_up()
        return await self._try(entry.copy(), self._tool.signature.encode(encoding.loads(entry.arguments))[1])

    async def _try(self, entry: Entry, named: dict[str, Any]) -> Entry:
        """One try, and the pause after it if another is to follow."""
        run, read = self._run, entry.effect is Effect.READ
        admitted = checks.in_phase()
        while True:
            if run.parked:
                await run.flush()
            await run.check_open()
            entry.started_at = entry.started_at or run.store.clock.now()
            ended: asyncio.Future[tuple[Entry, float | None]] = asyncio.get_running_loop().create_future()
            work = run.track(self._execute(entry, named, admitted, ended), interruptible=read)
            if self._tool.key is not None:
                run.keyed_work[self._fingerprint] = work
            try:
                with run.gate.working:
                    entry, delay = await ended
                break
            except asyncio.CancelledError:
                if read and not run.gate.closed:
                    work.cancel()
                raise
            except calls.Held as held:
                self._checked = (await verified(run, self._tool, held.entry.id)).id
            except OverBudget:
                await checks.admission(run, self._slot)
                admitted = True
            except (Interrupted, LeaseLost, DatabaseError) as error:
                run.give_way(error)
        if delay is not None and delay > _LONG_DELAY:
            reason = f"{entry.name} is to be tried again: {entry.error}"
            await run.wait(f"retry:{self._slot}:{entry.tries}", waits.sleep, micros_of(delay), 0, reason)
        elif delay is not None:
            with run.gate.working:
                await asyncio.sleep(delay)
        return entry
