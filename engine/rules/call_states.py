"""The state machine of calls and sends.

STARTED ──> SUCCEEDED | REJECTED | UNKNOWN      when a try ends, or its worker is lost
UNKNOWN ──> SUCCEEDED | REJECTED                by a verdict, or a result that comes late
UNKNOWN ──> STARTED                             only if the effect is IDEMPOTENT
"""

from consigne.engine import encoding, error_text
from consigne.engine.rules import unknown_calls, waits
from consigne.engine.storage.transaction import Transaction
from consigne.models import Entry, Task
from consigne.models.values import CallState, Effect

_REPORTED = (
    "result",
    "error",
    "redacted",
    "raised",
    "error_type",
    "retry_after",
    "ended_at",
    "returned",
    "tries",
    "attempt",
)
"""The columns that a worker fills in when a try ends."""


def start_try(tx: Transaction, entry: Entry, attempt: int = 0) -> None:
    """Records the intent to run. From here on, the effect may have happened until something proves otherwise."""
    assert entry.effect is not Effect.EXTERNAL or not entry.tries, "an EXTERNAL effect runs once"
    entry.assign(tries=entry.tries + 1, attempt=attempt, ended_at=None, escaped=False)
    unknown_calls.set_state(tx, entry, CallState.STARTED)


def lose_worker(tx: Transaction, entry: Entry) -> None:
    entry.error, entry.redacted = f"its worker stopped in the middle of the {entry.kind.lower()}", None
    unknown_calls.set_state(tx, entry, CallState.UNKNOWN)


def copy_report(tx: Transaction, entry: Entry, report: Entry) -> None:
    entry.assign(**{column: getattr(report, column) for column in _REPORTED})
    unknown_calls.set_state(tx, entry, report.state)


def end_try(tx: Transaction, entry: Entry, report: Entry, worker: str) -> bool:
    """Records how a try ended, and returns whether that decided the entry's state.

    It needs no lease. A worker that was thought lost, or a thread that outlived its timeout, can still prove what
    became of an UNKNOWN effect. If someone has given a verdict meanwhile, the report is kept as a late reply.
    """
    on_time = entry.state is CallState.STARTED and (entry.attempt, entry.tries) == (report.attempt, report.tries)
    # The rejection of one try of an IDEMPOTENT effect says nothing about its other tries.
    conclusive = report.state is CallState.SUCCEEDED or (
        report.state is CallState.REJECTED and entry.effect is Effect.EXTERNAL
    )
    was_unseen = entry.doubted_in is not None
    if on_time:
        copy_report(tx, entry, report)
    elif entry.state is not CallState.UNKNOWN:
        late = {"call": entry.id, "tool": entry.name, "result": encoding.loads(report.result), "error": report.error}
        content = encoding.dumps(late)
        if report.error and report.redacted:
            content = error_text.Quoting(content, encoding.dumps(late | report.redacted))
        waits.keep_late_reply(tx, tx.one(Task, entry.task_id), worker, content)
        return False
    elif conclusive:
        entry.result, entry.ended_at = report.result, report.ended_at
        if entry.turn is None:  # An error that the agent has seen never changes.
            entry.error, entry.raised, entry.error_type = report.error, report.raised, report.error_type
            entry.redacted = report.redacted
        unknown_calls.set_state(tx, entry, report.state)
    else:
        if entry.tries == report.tries:
            entry.ended_at, entry.returned = report.ended_at, report.returned
        return False
    if was_unseen and entry.state in (CallState.SUCCEEDED, CallState.REJECTED):
        unknown_calls.mark_known(tx, entry, worker)
    return True
