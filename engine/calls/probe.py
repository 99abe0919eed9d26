"""Finding out whether an UNKNOWN call happened: its tool's probe first, then a person."""

import asyncio
from typing import Any

from consigne.engine import encoding
from consigne.engine.calls import retry
from consigne.engine.calls.invoke import invoke
from consigne.engine.replay.run import Run
from consigne.engine.rules import unknown_calls, verification
from consigne.engine.sdk.current_call import running_call
from consigne.engine.sdk.definitions import Tool, Verification, timeout_of
from consigne.engine.sdk.reports import ToolCall
from consigne.models import Entry
from consigne.models.journal import RERUN
from consigne.models.values import CallState, Verdict

_RERUNS_BY_PROBE = 3
"""A tool that always fails, with a probe that always finds nothing, would otherwise run for ever."""


def misfit(tool: Tool[..., Any], entry: Entry) -> str | None:
    """Why the tool's own type refuses a result that a person gave. They were held only to its JSON Schema."""
    try:
        tool.signature.result.decode(entry.result)
    except ValueError as error:
        return f"It happened, but the result given does not fit: {error}."
    return None


async def verified(run: Run, tool: Tool[..., Any], call_id: str) -> Entry:
    """The call, once it is no longer UNKNOWN and any result fits the tool."""
    await run.catch_up()
    while True:
        entry = await run.commit(verification.latest, call_id)
        finding: Entry | str | None = None
        if entry.state is CallState.SUCCEEDED and entry.verification and (finding := misfit(tool, entry)):
            await run.commit(verification.reopen, call_id)
        elif entry.state is not CallState.UNKNOWN:
            return entry
        elif tool.probe:
            with run.gate.working:
                finding = await asyncio.shield(run.track(_probe(run, tool, entry), interruptible=True))
        if isinstance(finding, Entry):
            verdict = Verdict.HAPPENED if finding.state is CallState.SUCCEEDED else Verdict.DID_NOT_HAPPEN
            await run.commit(verification.probed, call_id, verdict, finding.result)
        else:
            await run.wait(
                unknown_calls.verification_slot(entry), verification.ask_person, call_id, finding, afresh=True
            )


async def _probe(run: Run, tool: Tool[..., Any], entry: Entry) -> Entry | str:
    """The entry as the probe settles it, or else what it found, for a person to read."""
    assert tool.probe
    settings, found = run.store.settings, entry.copy()
    running_call.set(ToolCall(run, entry))
    try:
        named = tool.signature.encode(encoding.loads(entry.arguments))[1]
        timeout = timeout_of(tool.timeout, settings.tool_timeout_seconds)
        answer = await invoke(tool.probe, *tool.signature.spread(named, defaults=True), timeout, lambda thread: None)
    except Exception as error:
        return f"The probe failed: {retry.describe(error)}"
    if not isinstance(answer, Verification):
        return "The probe cannot tell."
    if answer.happened:
        retry.succeed(found, answer.result, tool.signature.result, settings.max_value_bytes, 0)
        return found if found.state is CallState.SUCCEEDED else f"The probe found that it happened: {found.error}"
    if entry.returned:
        return "The probe found no trace of it, yet the tool had returned."
    if entry.ended_at is None:
        return "The probe found no trace of it, but the earlier run is not known to have ended."
    if entry.slot.count(RERUN) >= _RERUNS_BY_PROBE:
        return f"The probe found no trace of it, but the call has now failed {entry.slot.count(RERUN) + 1} times."
    found.state, found.result = CallState.REJECTED, None
    return found
