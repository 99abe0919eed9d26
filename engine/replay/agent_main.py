"""The first branch of a run. It calls the agent's function, then joins its children and gets its outcome approved."""

import asyncio
import math
from contextvars import ContextVar
from typing import Any

from consigne.engine import encoding
from consigne.engine.calls.call import Call
from consigne.engine.errors import Declined, Interrupted, RunFault
from consigne.engine.replay import checks, divergence, failures
from consigne.engine.replay.loop import Turn
from consigne.engine.replay.run import Run, current_phase
from consigne.engine.sdk import outcomes
from consigne.engine.sdk.context import Context
from consigne.engine.sdk.definitions import Tool
from consigne.engine.sdk.outcomes import Outcome
from consigne.models.slots import Slot
from consigne.models.values import Approval, ApprovalKind, StoredOutcome

_REQUEST_SHOWN = 500

current_context: ContextVar[Context | None] = ContextVar("consigne_context", default=None)
"""For a client that is shared by all tasks, and has to find the one that is using it."""


async def main(run: Run, context: Context) -> StoredOutcome:
    outcome = _stored_outcome(run, await _call_agent(run, context))
    catalog = run.store.catalog
    for name in {follow_up.agent for follow_up in outcome.follow_ups if follow_up.agent} - catalog.agents.keys():
        await run.read(catalog.refresh(run.store.db))
        catalog.agent(name)
    await _check_no_effect_left_behind(run)
    if run.journal.delegated:
        unreached = [entry.subject_id for entry in run.journal.unreached.values() if entry.subject_id]
        await divergence.join_children(run, unreached)
    if ApprovalKind.OUTCOME in run.task.contract.approvals:
        slot = Slot.outcome_approval(run.lease.revision, encoding.fingerprint(outcome))
        wait = await checks.approval(run, slot, Approval(ApprovalKind.OUTCOME, outcome=outcome))
        if checks.refusal_in(wait) is not None:  # The refusal has amended the task, or failed it.
            run.writer.wind_down(Interrupted())
    return outcome


def _stored_outcome(run: Run, returned: object) -> StoredOutcome:
    typed = getattr(run.agent.function, "data_type", None) is not None
    return outcomes.to_stored(returned, run.readable_files, run.store.settings, typed=typed)


async def _call_agent(run: Run, context: Context) -> Any:
    current_context.set(context)
    try:
        returned = await (run.agent.function(context) if run.agent.resumable else _as_one_call(run, context))
    except BaseException:
        run.agent_ended(raised=True)
        raise
    run.agent_ended(raised=False)
    if not run.loop.is_clear():
        await run.loop.turn(Turn.FIRST)  # Lets a branch that was only just created reach its first step.
    if run.unawaited.undecided:
        await run.read(run.unawaited.until_decided())
    if unawaited := run.unawaited.take():
        message = f"The agent returned without awaiting {', '.join(unawaited[:5])}, which never began."
        raise RunFault("NEVER_AWAITED", f"{message} Await it, or cancel it, before the agent returns.")
    for branch in run.loop.branches - {asyncio.current_task()}:
        branch.cancel()
    return returned


async def _check_no_effect_left_behind(run: Run) -> None:
    """Asks a person before completing, if a retry or a verdict has left an effect behind, such as a refund."""
    redone_id = run.journal.first_redone_id if run.agent.resumable else None
    if redone_id and any(entry.id > redone_id for entry in run.journal.unreached.values()):
        decision = await divergence.check(run, Slot.completion(run.task.retries), Approval(ApprovalKind.DIVERGENCE))
        if decision and (note := checks.refusal_in(decision)) is not None:
            raise Declined(note)


async def _whole_agent(request: str = "", input_digest: str | None = None) -> Outcome | str | None:
    """The signature of the call that stands for an agent that cannot be replayed."""
    raise NotImplementedError


_WHOLE_AGENT: Tool[..., Any] = Tool(_whole_agent, source=None, timeout=math.inf)


async def _as_one_call(run: Run, context: Context) -> Any:
    async def body(**_: Any) -> Any:
        current_phase.set("")  # The budget admitted the whole call, so the calls inside need no check.
        try:
            returned = await run.agent.function(context)
        except Exception as error:
            if call_ids := failures.unknown_effects_in(error):
                run.writer.escape(call_ids)
            raise
        _stored_outcome(run, returned)
        return returned

    # With these arguments, the rules on repeats can tell this task from a related one with the same agent.
    origin = context._task_input.origin
    work = {
        "request": origin.request[:_REQUEST_SHOWN],
        "input_digest": encoding.fingerprint(origin.request, origin.input, [file.sha256 for file in context.inputs]),
    }
    tool = _WHOLE_AGENT.bound(body, name=run.agent.name)
    returned = await Call(run, tool, (), work, fingerprint=encoding.fingerprint(tool.name, {})).result()
    return "A person confirmed that the work was done." if returned is None else returned
