"""Waits until it is known whether a call happened: from its own end, its tool's probe, or a person."""

from functools import partial
from typing import Any

from consigne.engine.calls import probe
from consigne.engine.replay.run import Run
from consigne.engine.sdk.current_call import CurrentCall
from consigne.engine.sdk.definitions import Tool
from consigne.engine.sdk.reports import ToolCall
from consigne.models import Entry
from consigne.models.slots import Slot
from consigne.models.values import Approval, CallState, EntryKind


def misfit(tool: Tool[..., Any], entry: Entry) -> str | None:
    """Why the tool's own type refuses a result that a person gave, which was checked only against a JSON Schema."""
    try:
        tool.signature.result.decode(entry.result)
    except ValueError as error:
        return f"It happened, but the result given does not fit: {error}."
    return None


async def verified(run: Run, tool: Tool[..., Any], call_id: str, held_call: Approval | None = None) -> Entry | None:
    """Returns the call once it is neither running nor UNKNOWN, and any result fits the tool's type.

    Returns None if its task was deleted. `held_call` is the approval that will be needed if it happened.
    """
    await run.catch_up()
    while entry := await run.writer.latest(call_id):
        slot, finding, same_tool = Slot.verification(call_id), None, entry.name in tool.names
        if entry.state is CallState.STARTED and entry.ended_at is None:
            slot = Slot.running_call(call_id)
        elif (
            entry.state is CallState.SUCCEEDED and entry.verification and same_tool and (finding := misfit(tool, entry))
        ):
            await run.writer.reopen_verification(call_id, entry.result)
        elif entry.state is not CallState.UNKNOWN:
            break
        elif same_tool and entry.kind is EntryKind.CALL and not run.rehearsing and (its_probe := tool.as_probe()):
            own = entry.task_id == run.task.id
            call = ToolCall(run, entry) if own else CurrentCall(entry.key or "", entry.task_id, run.task.owner)
            found = await run.loop.await_host(
                run.track(probe.ask(run.store, its_probe, entry, call), interruptible=True)
            )
            await run.writer.record_finding(call_id, found)
            if found.verdict:
                continue
            finding = found.text
        await run.wait(slot, partial(run.writer.hold, call_id, finding, held_call), afresh=True)
    return entry
