"""An attempt, from its claim to the commit that ends it."""

import asyncio
import logging
import math
from collections.abc import Iterator
from contextvars import copy_context
from typing import Any

from consigne.engine import encoding, tracing
from consigne.engine.calls import retry
from consigne.engine.calls.call import Call
from consigne.engine.errors import EffectUnknown, LeaseLost, Traceable
from consigne.engine.replay import checks
from consigne.engine.replay.journal import Journal
from consigne.engine.replay.run import Run, current_phase
from consigne.engine.rules import attempts, budgets, calls
from consigne.engine.rules.attempts import Claim
from consigne.engine.rules.leases import Interrupted
from consigne.engine.sdk import files, outcomes, task_input
from consigne.engine.sdk.context import Context
from consigne.engine.sdk.definitions import Tool
from consigne.engine.sdk.outcomes import Outcome
from consigne.engine.storage.batch import Operation
from consigne.engine.storage.transaction import Transaction
from consigne.models import Task, Wait
from consigne.models.db.database import Unavailable
from consigne.models.values import Approval, ApprovalKind, Ceilings, Failure, StoredOutcome

log = logging.getLogger("consigne")


async def attend(run: Run, claim: Claim, leaving: asyncio.Event) -> None:
    """Returns when the attempt is over. The run is then either parked or closed."""
    run.span = tracing.current()
    try:
        if run.main is None:
            await _start(run, claim)
        await _supervise(run, leaving)
    except Exception as error:
        run.close()
        _interrupt(run, everything=False)
        if not isinstance(error, LeaseLost):
            log.error("The attempt cannot go on.", exc_info=error, extra={"task_id": run.task.id})
            reason = retry.describe(error)
            run.store.committer.submit(Operation(attempts.abandon, (claim.lease.attempt_id, reason), persistent=True))
        run.unacknowledged = True


async def acknowledge(run: Run) -> None:
    """Tells the others once every call of an ended attempt has returned: a successor may be waiting for that."""
    while pending := [*run.in_flight, *run.stragglers]:
        await asyncio.wait(pending)
        await asyncio.sleep(0)
    run.store.committer.submit(Operation(attempts.acknowledge, (run.lease,), persistent=True))


async def _start(run: Run, claim: Claim) -> None:
    while True:
        try:
            context = Context(run, await task_input.load(run, claim.origin))
            break
        except Unavailable:
            if run.broken:
                raise
            run.journal = Journal(run.task.id)
            await asyncio.sleep(0.5)
    variables = copy_context()
    variables.run(files.current.set, run.shelf)
    run.main = run.gate.start(_main(run, context), variables)
    run.main.add_done_callback(lambda _: run.rouse() if run.parked and not run.gate.closed else run.attention.set())


async def _main(run: Run, context: Context) -> StoredOutcome:
    try:
        returned = await (run.agent.function(context) if run.agent.resumable else _as_one_call(run, context))
    except BaseException:
        run.raised = True
        raise
    finally:
        run.returned = True
        for branch in run.gate.branches - {asyncio.current_task()}:
            branch.cancel()
    outcome = outcomes.to_stored(returned, run.shelf, run.store.settings)
    catalog = run.store.catalog
    for name in {follow_up.agent for follow_up in outcome.follow_ups if follow_up.agent} - catalog.agents.keys():
        await run.read(catalog.refresh(run.store.db))
        catalog.agent(name)
    if run.journal.delegated:
        await checks.join_children(
            run, [entry.subject_id for entry in run.journal.unreached.values() if entry.subject_id]
        )
    if ApprovalKind.OUTCOME in run.task.contract.approvals:
        slot = f"outcome:{run.lease.revision}:{encoding.fingerprint(outcome)}"
        wait = await checks.approval(run, slot, Approval(ApprovalKind.OUTCOME, outcome=outcome))
        if checks.refusal_in(wait) is not None:  # The refusal has amended the task, or failed it.
            run.give_way(Interrupted())
    return outcome


async def _whole() -> Outcome | str | None:
    """The signature of the call that stands for an agent that cannot be replayed."""
    raise NotImplementedError


_WHOLE: Tool[[], Any] = Tool(_whole, source=None, timeout=math.inf)


async def _as_one_call(run: Run, context: Context) -> Any:
    async def body() -> Any:
        current_phase.set("")  # The call as a whole was admitted.
        run.gate.working.count -= 1  # Its own calls must be able to find the run quiet.
        try:
            returned = await run.agent.function(context)
        except Exception as error:
            _escape(run, error)
            raise
        finally:
            run.gate.working.count += 1
        outcomes.to_stored(returned, run.shelf, run.store.settings)
        return returned

    returned = await Call(run, _WHOLE.bound(body, name=run.agent.name), (), {}).result()
    return "A person confirmed that the work was done." if returned is None else returned


async def _supervise(run: Run, leaving: asyncio.Event) -> None:
    assert run.main
    while True:
        run.attention.clear()
        if run.broken:
            raise run.broken
        try:
            if run.interrupted or leaving.is_set():
                return await _hand_back(run, leaving)
            if run.main.done():
                return await _conclude(run, leaving)
            if run.behind:
                await _catch_up(run)
            elif run.gate.at_rest() and not run.in_flight:
                if await _suspend(run):
                    return None
            else:
                await run.attention.wait()
        except Interrupted:
            run.interrupted = True


def _limits(tx: Transaction, task_id: str) -> Ceilings | None:
    return budgets.account_of(tx, task_id).limits


async def _catch_up(run: Run) -> None:
    """Reads what other processes have done to the task."""
    db, run.behind = run.store.db, False
    try:
        if (task := await db.get(Task, run.task.id)) is None:
            raise LeaseLost("the task is gone")
        closed = await db.select(Wait, task_id=task.id, wake__gt=run.wakes)
        if run.wakes + sum((wait.wake or 0) <= task.wakes for wait in closed) < task.wakes:
            run.limits = await run.store.inspect(_limits, task.id)
    except Unavailable:
        run.behind = True
        await asyncio.sleep(0.2)
        return
    run.learn(closed, task.wakes)
    run.observe(task, [])


async def _suspend(run: Run) -> bool:
    run.withdraw(*run.journal.unreached_waits)
    wakes, suspended = run.wakes, False
    reply = run.send(Operation(attempts.suspend, (wakes, not run.stragglers)))
    run.unacknowledged = bool(run.stragglers)
    run.park()
    try:
        suspended = await reply
    finally:
        if not suspended:
            run.unacknowledged = False
            run.behind |= run.wakes == wakes
            run.unpark()
    return bool(suspended)


def _interrupt(run: Run, *, everything: bool) -> None:
    for work, interruptible in run.in_flight.items():
        if (everything or interruptible) and isinstance(work, asyncio.Task) and not work.cancelling():
            work.cancel()


async def _land(run: Run, leaving: asyncio.Event) -> None:
    """Waits until the calls in flight are recorded. A stop or a shutdown waits only for the grace period."""
    loop, deadline = asyncio.get_running_loop(), None
    while run.in_flight:
        run.attention.clear()
        if run.broken:
            raise run.broken
        if run.stopping:
            _interrupt(run, everything=False)
        if deadline is None and (run.stopping or leaving.is_set()):
            deadline = loop.time() + run.store.settings.grace_seconds
        try:
            async with asyncio.timeout_at(deadline):
                await run.attention.wait()
        except TimeoutError:
            _interrupt(run, everything=True)
            if run.in_flight:
                await asyncio.wait(run.in_flight, timeout=1)
            return


async def _hand_back(run: Run, leaving: asyncio.Event) -> None:
    if run.agent.resumable:
        run.close()
    await _land(run, leaving)
    run.close()
    await _end(run, attempts.hand_back)


async def _conclude(run: Run, leaving: asyncio.Event) -> None:
    assert run.main
    run.close()
    error = RuntimeError("The agent was cancelled by its own code.") if run.main.cancelled() else run.main.exception()
    if error is None:  # After a failure, a retry or a verdict may still use what the READ calls bring.
        _interrupt(run, everything=False)
    await _land(run, leaving)
    if error is None:
        await _end(run, attempts.complete, run.main.result())
    elif _escape(run, error):
        await _end(run, attempts.hand_back)
    else:
        log.error("The agent %s failed.", run.agent.name, exc_info=error, extra={"task_id": run.task.id})
        leaves = list(_leaves(error))
        escaped = tuple(dict.fromkeys(step_id for leaf in leaves for step_id in _steps_behind(leaf)))
        await _end(run, attempts.fail, Failure("AGENT_ERROR", "; ".join(map(_summary, leaves[:5])), escaped))


def _escape(run: Run, error: BaseException) -> bool:
    """Says whether the error is an uncaught `EffectUnknown`, which the next run then verifies in its place."""
    unknown = [leaf.step_id for leaf in _leaves(error) if isinstance(leaf, EffectUnknown) and leaf.step_id]
    if unknown:
        run.post(calls.escape, unknown)
    return bool(unknown)


async def _end(run: Run, rule: Any, *arguments: Any) -> None:
    run.unacknowledged = bool(run.in_flight or run.stragglers)
    await run.send(Operation(rule, (*arguments, not run.unacknowledged)))


def _summary(error: BaseException) -> str:
    text = retry.describe(error)
    return text if text.startswith(type(error).__name__) else f"{type(error).__name__}: {text}"


def _leaves(error: BaseException) -> Iterator[BaseException]:
    if isinstance(error, BaseExceptionGroup):
        for member in error.exceptions:
            yield from _leaves(member)
    else:
        yield error


def _steps_behind(error: BaseException) -> Iterator[str]:
    """The step whose exception this is, or was raised from."""
    cause: BaseException | None = error
    for _ in range(50):
        if isinstance(cause, Traceable) and cause.step_id:
            yield cause.step_id
            return
        cause = cause and (cause.__cause__ or cause.__context__)
