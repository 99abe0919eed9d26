"""A call, from `ctx.call` to its result: read it back from the journal, or check it, run it and record it."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from functools import partial
from typing import Any

from consigne.engine import encoding, error_text
from consigne.engine.calls import permits, tries
from consigne.engine.calls.approval import Approvals
from consigne.engine.calls.obstacles import Obstacles
from consigne.engine.calls.verification import misfit, verified
from consigne.engine.clock import micros_of
from consigne.engine.errors import EffectUnknown, NotMade, NotRun, OverBudget, Rejected, RunFault, rejection, too_large
from consigne.engine.input import validation
from consigne.engine.input.proposals import Obstructed
from consigne.engine.replay import checks, notes
from consigne.engine.replay.loop import Reason
from consigne.engine.replay.run import Run
from consigne.engine.sdk.definitions import Tool
from consigne.engine.sdk.never_awaited import describe
from consigne.models import Entry, ids
from consigne.models.slots import Slot
from consigne.models.values import CallState, Effect, EntryKind

_LONG_DELAY = 2.0
"""Seconds. A longer pause between tries is a wait, which holds no worker."""


class Call:
    def __init__(
        self,
        run: Run,
        tool: Tool[..., Any],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        *,
        fingerprint: str | None = None,
    ) -> None:
        self._run, self._tool = run, tool
        self._problem: str | None = None
        """If set, the reason why the arguments are refused."""
        self._effect_id: str | None = None
        """Set once the effect may have started."""
        self._stoppable = False
        """A try of the effect is queued but has not committed its intent, so cancelling the branch still stops it."""
        self._permit: permits.Permit | None = None
        """For a tool with a limit: the permit that the next try will use."""
        self._fingerprints: tuple[str, ...] = ()
        """The call's fingerprint under each of the tool's names, if it has former ones."""
        if probe := tool.as_probe():
            run.agent.probes.update(dict.fromkeys(tool.names, probe))
        try:
            self._named = tool.signature.by_name(args, kwargs)
        except TypeError as error:
            self._named, self._problem = {"args": args, "kwargs": kwargs}, f"Bad arguments for {tool.name}: {error}."
        self._slot = run.journal.next_slot(fingerprint or self._fingerprint())
        self._is_keyed = self._slot.is_keyed

    def _fingerprint(self) -> str:
        """Under a former name of the tool if the journal has the call so, and otherwise under its present one."""
        if not self._tool.formerly:
            return self._fingerprint_as(self._tool.name)
        journal = self._run.journal
        present, *former = self._fingerprints = tuple(map(self._fingerprint_as, self._tool.names))
        # Calls are counted by fingerprint, and a key names one action, so a call keeps the name it was first made by.
        recorded = filter(journal.has_begun, (*former, present))
        return next(recorded, None) or next(filter(journal.has_any, former), present)

    def _fingerprint_as(self, name: str) -> str:
        tool, journal = self._tool, self._run.journal
        if tool.key is not None:
            return Slot.keyed_fingerprint(encoding.fingerprint(name, tool.key))
        by_arguments = encoding.fingerprint(name, self._named)
        # The journal may hold the call from before the tool was given a key.
        if tool.key_of is None or self._problem or journal.has_unreached(by_arguments):
            return by_arguments
        try:
            args, kwargs = tool.signature.spread(self._named, defaults=True)
            key = tool.key_of(*args, **kwargs)
        except Exception as error:
            self._problem = f"The key function of {tool.name} failed: {type(error).__name__}: {error}."
            return by_arguments
        return by_arguments if key is None else Slot.keyed_fingerprint(encoding.fingerprint(name, key))

    async def result(self) -> Any:
        run, entry = self._run, self._reach_reruns()
        try:
            if entry and entry.turn is not None:
                return await self._hand_over(entry)
            if not self._is_keyed:
                return await self._hand_over(await self._conclude())
            async with run.locks[self._slot.fingerprint]:
                return await self._hand_over(await self._conclude())
        except asyncio.CancelledError:
            run.forgotten_children.note_error()
            self._abandon(entry)
            raise
        finally:
            if self._permit:
                self._permit.give_back()

    async def _hand_over(self, entry: Entry) -> Any:
        journal = self._run.journal
        try:
            result = await notes.hand_over(self._run, entry)
        except EffectUnknown:
            if self._is_keyed:
                journal.keyed_in_doubt[self._slot.fingerprint].append(entry.id)
            raise
        if self._is_keyed:
            journal.keyed[self._slot.fingerprint] = entry
        try:
            return self._tool.signature.result.decode(result)
        except ValueError as error:
            # Not an `Exception`: a retry loop would take it for a failure of the call, and repeat the effect.
            message = f"The recorded result of {self._tool.name} (call {entry.id}) no longer fits its type: {error}."
            self._run.fail(RunFault("RESULT_MISMATCH", message))

    def _abandon(self, recorded: Entry | None) -> None:
        """The branch was cancelled. If the effect may have happened, a later call must not take it for undone."""
        run = self._run
        if recorded and recorded.effect is not Effect.READ and recorded.turn is None:
            self._effect_id = self._effect_id or recorded.id
        if self._effect_id and not run.discarded:
            run.writer.abandon_effect(self._effect_id)
            if self._is_keyed:
                run.journal.keyed_in_doubt[self._slot.fingerprint].append(self._effect_id)

    def _reach_reruns(self) -> Entry | None:
        """Returns this call's entry. If a try is known not to have happened, moves on to the slot of its rerun."""
        journal = self._run.journal
        while self._slot in journal.entries:
            self._slot, entry = journal.reach(journal.entries, self._slot)
            if entry is None or entry.turn is not None or entry.state is not CallState.REJECTED:
                return entry
            if entry.raised not in (None, EffectUnknown.__name__) and not entry.verification:
                return entry
            self._slot = self._slot.rerun
        return None

    async def _conclude(self) -> Entry:
        """The call's entry, with the result or the error that the agent is to get."""
        run, tool = self._run, self._tool
        while True:
            entry = self._reach_reruns()
            if entry is None:
                entry = await self._first_try()
            elif entry.turn is not None or entry.state is CallState.REJECTED:
                return entry
            elif entry.state is CallState.SUCCEEDED:
                if entry.verification:
                    await run.read_in_full(entry)
                if not entry.verification or misfit(tool, entry) is None:
                    return entry
                entry = await verified(run, tool, entry.id)
            elif entry.raised and not entry.escaped:
                return entry
            elif entry.state is CallState.UNKNOWN and (entry.escaped or Effect.EXTERNAL in (entry.effect, tool.effect)):
                entry = await verified(run, tool, entry.id)
            elif entry.effect is Effect.READ and tool.effect is not Effect.READ:
                self._slot = self._slot.rerun  # The tool was a READ when this began, so that try left no trace.
                continue
            else:
                entry = await self._next_try(entry)
            assert entry, "a task that holds a lease cannot be deleted"
            run.journal.entries[self._slot] = entry

    async def _first_try(self) -> Entry:
        run, tool, settings = self._run, self._tool, self._run.store.settings
        run.unawaited.add(self, describe(tool))
        try:
            await run.catch_up()
            if self._is_keyed and (earlier := run.journal.keyed.get(self._slot.fingerprint)):
                await run.read_in_full(earlier)
                return notes.record(
                    run, self._slot, EntryKind.NOTE, tool.name, result=earlier.result, same_as_id=earlier.id
                )
            if run.journal.calls >= settings.max_calls:
                await asyncio.sleep(0)
                raise rejection(too_large("Another call in this task would exceed", "max_calls", settings.max_calls))
            run.journal.calls += 1
            if tool.effect is not Effect.READ:
                run.give_up_on_forgotten_children()
            arguments, named = self._encode()
            try:
                return await self._check_and_run(arguments, named)
            except NotMade as refusal:
                error = {"raised": refusal.kind.__name__, "error": refusal.message, "same_as_id": refusal.same_as_id}
                return notes.record(
                    run, self._slot, EntryKind.CALL, tool.name, effect=tool.effect, arguments=arguments, **error
                )
        finally:
            run.unawaited.remove(self)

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

    async def _check_and_run(self, arguments: str, named: dict[str, Any]) -> Entry:
        run, tool = self._run, self._tool
        if not tool.is_allowed_by(run.task.contract.sources):
            raise NotMade(Rejected, encoding.text(f"The contract does not allow the source {tool.source!r}."))
        if self._problem:
            raise NotMade(Rejected, encoding.text(self._problem))
        entry = run.journal.new_entry(
            self._slot,
            EntryKind.CALL,
            tool.name,
            run.store.clock.now(),
            effect=tool.effect,
            state=CallState.STARTED,
            arguments=arguments,
            key=ids.digest(run.task.id + self._slot.first),
        )
        approvals = Approvals(run, tool, entry, self._named, named) if Approvals.may_be_needed(run, tool) else None
        if tool.effect is not Effect.READ:
            return await self._start_effect(entry, named, approvals)
        if approvals:
            await approvals.obtain()
        if run.limits and not checks.in_phase():
            await checks.admission(run, self._slot)
        if tool.limit:
            await self._await_permit()
            entry.started_at = run.store.clock.now()
        return await self._try(tries.read(run, tool, entry, named, stored=False), read=True)

    async def _start_effect(self, entry: Entry, named: dict[str, Any], approvals: Approvals | None) -> Entry:
        run, tool = self._run, self._tool
        entry.result_schema = tool.signature.result.schema
        entry.probe_agent = run.task.agent if tool.probe else None
        obstacles = Obstacles(run, tool, entry, approvals, self._fingerprints)
        await obstacles.check_path()
        while True:
            await self._await_permit()  # This may take long, so it comes before the proposal reads anything.
            proposal = await obstacles.proposal()
            entry.started_at = run.store.clock.now()
            try:
                return await self._try_effect(entry.id, partial(run.writer.begin_effect, proposal), named)
            except (Obstructed, OverBudget) as refusal:
                self._effect_id = None
                await (obstacles.overcome(refusal) if isinstance(refusal, Obstructed) else obstacles.await_budget())

    async def _next_try(self, entry: Entry) -> Entry:
        run, tool, pause = self._run, self._tool, self._slot.retry_pause(entry.tries)
        if pause in run.journal.waits:
            await run.wait(pause, lambda slot: run.writer.sleep(slot, 0, retry=error_text.error_of(entry)))
        await run.catch_up()
        if run.rehearsing:  # The call may also be one that a worker is running now.
            raise NotRun(f"the result of a call of {tool.name} that has not ended")
        await self._await_permit()
        await run.read_in_full(entry)
        named = tool.signature.decode(entry.arguments or "{}")
        if entry.effect is Effect.READ:
            return await self._try(tries.read(run, tool, entry.copy(), named, stored=True), read=True)
        return await self._try_effect(entry.id, partial(run.writer.try_effect_again, entry.id), named)

    async def _await_permit(self) -> None:
        if self._tool.limit and not self._run.rehearsing:
            self._permit = await permits.acquire(self._run, self._tool.limit, self._slot)

    async def _try_effect(self, id: str, commit_intent: Callable[[], Awaitable[Entry]], named: dict[str, Any]) -> Entry:
        def begin() -> Awaitable[Entry]:
            self._effect_id, self._stoppable = id, False
            return self._run.unawaited.begin(self, commit_intent())

        self._stoppable = True
        return await self._try(tries.act(self._run, self._tool, begin, named), read=False)

    async def _try(self, work: Coroutine[Any, Any, tries.Ended], *, read: bool) -> Entry:
        """One try, and the pause after it if another is to follow."""
        run = self._run
        permit, self._permit = self._permit, None
        running = permit.spend_on(run, work, interruptible=read) if permit else run.track(work, interruptible=read)
        try:
            entry, delay = await run.loop.await_host(running)
        except asyncio.CancelledError:
            # A discarded run's READ goes on, since a replay can use its result.
            if self._stoppable or (read and not run.discarded):
                running.cancel()
            raise
        if delay is not None and delay > _LONG_DELAY:
            reason = error_text.quote(f"{entry.name} is to be tried again: ", error_text.error_of(entry))
            pause = self._slot.retry_pause(entry.tries)
            await run.wait(pause, lambda slot: run.writer.sleep(slot, micros_of(delay), retry=reason))
        elif delay is not None:
            await run.sleep_briefly(delay, Reason.WORK)
        return entry
