"""Turns the exception that ended an agent into its task's failure."""

from collections.abc import Iterator

from consigne.engine import encoding, error_text
from consigne.engine.calls import retry
from consigne.engine.errors import EffectUnknown, RunFault, Traceable
from consigne.engine.replay.journal import Journal
from consigne.models.values import Failure

_ERRORS_SHOWN = 5
_LONGEST_CHAIN = 50
_TRACEBACK_LENGTH = 16_000


def failure_of(error: BaseException, journal: Journal) -> Failure:
    leaves = list(_leaves(error))
    escaped = tuple(dict.fromkeys(id for leaf in leaves if (id := _step_behind(leaf, journal))))
    fault = next((leaf for leaf in leaves if isinstance(leaf, RunFault)), None)
    code, message = (fault.code, str(fault)) if fault else ("AGENT_ERROR", summary(error))
    redacted = error_text.cut_after(message, journal.hidden_after)
    return Failure(code, message, escaped, redacted_message=redacted, traceback=_traceback_of(error))


def _traceback_of(error: BaseException) -> str:
    """A long traceback loses its middle. Its start shows the original cause, and its end the final error."""
    text = encoding.text(error_text.traceback_of(error))
    if len(text) <= _TRACEBACK_LENGTH:
        return text
    half = _TRACEBACK_LENGTH // 2
    return f"{text[:half]}\n[{len(text) - 2 * half:,} characters left out]\n{text[-half:]}"


def deadlock(unhandled: list[BaseException]) -> BaseException:
    """The error for a run that can never go on. `unhandled` are the errors of branches that nothing awaited."""
    message = "The agent waits for something that nothing will complete: no call, wait or timer is open."
    if not unhandled:
        return RunFault("DEADLOCK", f"{message} Agent code cannot await a thread, or an event that a tool sets.")
    cause = BaseExceptionGroup("Branches of the agent failed.", unhandled)
    if unknown_effects_in(cause):
        return cause
    fault = RunFault("DEADLOCK", f"{message} One of its branches had ended with {summary(cause)}")
    fault.__cause__ = unhandled[0]
    return fault


def unknown_effects_in(error: BaseException) -> list[str]:
    """The ids of the calls whose `EffectUnknown` the agent did not catch."""
    return [leaf.step_id for leaf in _leaves(error) if isinstance(leaf, EffectUnknown) and leaf.step_id]


def summary(error: BaseException) -> str:
    return "; ".join(map(_one_line, list(_leaves(error))[:_ERRORS_SHOWN]))


def _one_line(error: BaseException) -> str:
    if isinstance(error, SystemExit):
        return f"The agent called sys.exit({error.code!r})."
    text = retry.describe(error)
    return text if text.startswith(type(error).__name__) else f"{type(error).__name__}: {text}"


def _leaves(error: BaseException) -> Iterator[BaseException]:
    if isinstance(error, BaseExceptionGroup):
        for member in error.exceptions:
            yield from _leaves(member)
    else:
        yield error


def _step_behind(error: BaseException, journal: Journal) -> str | None:
    """The id of the step that caused this error, which `taskRetry` does again.

    The error is the step's own, or was raised from it with `raise ... from`. An error that merely arose in the `except`
    block counts only if the agent took no other step there. If it called a fallback, it had handled the first error.
    """
    cause, deliberate = error, True
    for _ in range(_LONGEST_CHAIN):
        if isinstance(cause, Traceable) and cause.step_id:
            return cause.step_id if deliberate or cause.step_id == journal.last_seen_id else None
        if isinstance(cause, TimeoutError) and journal.last_timer_id == journal.last_seen_id:
            return journal.last_timer_id  # From `asyncio.timeout` or `wait_for`. The retry starts that timer again.
        if (earlier := cause.__cause__ or cause.__context__) is None:
            break
        cause, deliberate = earlier, deliberate and earlier is cause.__cause__
    return None
