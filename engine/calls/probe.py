"""Asks a tool's probe whether an UNKNOWN call happened."""

from dataclasses import replace

from consigne.engine import error_text
from consigne.engine.calls import retry
from consigne.engine.calls.invoke import invoke
from consigne.engine.clock import micros_of, spoken
from consigne.engine.sdk.current_call import CurrentCall, running_call
from consigne.engine.sdk.definitions import Probe, Verification, timeout_of
from consigne.engine.storage.store import Store
from consigne.models import Entry
from consigne.models.values import CallState, Finding, Verdict

_RERUNS_BY_PROBE = 3
"""After this many reruns a person decides. Otherwise a tool that always fails could be run again for ever."""


async def ask(store: Store, probe: Probe, entry: Entry, call: CurrentCall) -> Finding:
    running_call.set(call)
    asked_at, finding = store.clock.now(), Finding(entry.tries)
    try:
        named = probe.signature.decode(entry.arguments or "{}")
        timeout = timeout_of(probe.timeout, store.settings.tool_timeout_seconds)
        answer = await invoke(probe.function, *probe.signature.spread(named, defaults=True), timeout, lambda _: None)
    except Exception as error:
        return replace(finding, text=error_text.quote("The probe failed: ", retry.describe(error)))
    if not isinstance(answer, Verification):
        return replace(finding, text="The probe cannot tell.")
    if not answer.happened:
        return _no_trace(probe, entry, asked_at)
    found = entry.copy()
    retry.succeed(found, answer.result, probe.signature.result, store.settings.max_value_bytes, 0)
    if found.state is not CallState.SUCCEEDED:
        return replace(finding, text=f"The probe found that it happened: {found.error}")
    return replace(finding, verdict=Verdict.HAPPENED, result=found.result)


def _no_trace(probe: Probe, entry: Entry, asked_at: int) -> Finding:
    """No error proves that a service has dropped a request, so finding nothing counts only after `settles_in`."""
    conclusive_at = None
    if entry.returned:
        doubt = "the tool had returned"
    elif entry.ended_at is None:
        doubt = "the earlier run is not known to have ended"
    elif probe.settles_in is None:
        doubt = "the service may still be working on it, and the tool declares no settles_in"
    elif entry.slot.reruns >= _RERUNS_BY_PROBE:
        doubt = f"the call has now failed {entry.slot.reruns + 1} times"
    elif asked_at < (conclusive_at := entry.ended_at + micros_of(probe.settles_in)):
        doubt = f"the service may work on it until {spoken(conclusive_at)}. The probe is asked again then"
    else:
        return Finding(entry.tries, verdict=Verdict.DID_NOT_HAPPEN)
    return Finding(entry.tries, f"The probe found no trace of it, but {doubt}.", conclusive_at=conclusive_at)
