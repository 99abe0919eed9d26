"""Notifications. Each is stored in the commit that it reports, and is kept until the receiver accepts it."""

from typing import Any

from consigne.engine import encoding
from consigne.engine.auth.permissions import Permission, to_close
from consigne.engine.clock import micros_of, to_datetime
from consigne.engine.storage.transaction import Transaction
from consigne.engine.wait_traits import TRAITS
from consigne.models import Event, Notification, Task, Wait, ids
from consigne.models.values import EventKind

_TEXT_LENGTH = 2000
_LONGEST_PAUSE = 300
"""Seconds between tries."""


def enqueue(tx: Transaction) -> None:
    """Adds the transaction's notifications. It runs after all other rules, so the rows that it needs are loaded."""
    subjects = {
        scope.rows[event.subject_id or event.task_id]: scope.rows[event.task_id]
        for scope, event, _, _ in tx.log
        if type(event) is Event
        and event.kind in (EventKind.WAIT_OPENED, EventKind.STATE_CHANGED)
        and scope is tx.trees[ids.tree_of(event.id)]  # Skips the events of a tree that was then deleted.
    }
    for subject, task in subjects.items():
        if isinstance(subject, Wait):
            traits = TRAITS[subject.kind]
            if subject.open_in and (traits.asks_a_person or traits.notifies_if_lasting):
                _wait_opened(tx, task, subject)
        elif task.finished_at == tx.now and not task.parent_id:
            cause = task.failure and (task.failure.redacted_message or task.failure.message)
            said = task.outcome.summary if task.outcome else cause or task.stop_reason
            _add(tx, task, task.id, "task.finished", summary=said and said[:_TEXT_LENGTH])


def _wait_opened(tx: Transaction, task: Task, wait: Wait) -> None:
    """The receiver may pass the notification on to the task's owner, so it quotes no exception."""
    reason = (wait.redacted or {}).get("reason", wait.reason)[:_TEXT_LENGTH]
    about: dict[str, Any] = {"id": wait.id, "kind": wait.kind, "reason": reason, "addressee": wait.addressee}
    about["review"] = wait.addressee != task.owner and to_close(wait) is not Permission.ANSWER
    notification = _add(tx, task, wait.id, "wait.opened", wait=about)
    notification.wait_id = wait.id
    if TRAITS[wait.kind].notifies_if_lasting:
        notification.due_at = tx.now + micros_of(tx.settings.lease_seconds)


def _add(tx: Transaction, task: Task, subject_id: str, kind: str, **data: Any) -> Notification:
    about = {name: getattr(task, name) for name in ("id", "agent", "title", "owner", "state")}
    about |= {"rootId": task.root_id, "conversationId": task.conversation_id}
    body = encoding.dumps((kind, {"at": to_datetime(tx.now), "task": about, **data}))
    # Not named by the event's number, which a database restored from a backup would give out again.
    id = ids.named(Notification.KIND, task.id, f"{subject_id}:{tx.now}")
    return tx.add(Notification(id=id, body=body, created_at=tx.now, due_at=tx.now))


def take(tx: Transaction, id: str, seconds: float) -> Notification | None:
    """Reserves the notification for `seconds`. Returns None if another process has it, or it is no longer needed."""
    notification = tx.get(Notification, id)
    if notification is None or notification.due_at is None or notification.due_at > tx.now:
        return None
    if notification.wait_id and not tx.one(Wait, notification.wait_id).open_in:
        drop(tx, id)
        return None
    notification.tries += 1
    notification.due_at = tx.now + micros_of(seconds)
    return notification


def postpone(tx: Transaction, id: str, least_seconds: float, jitter: float) -> None:
    """`jitter`, from 1 up, stretches the pause so that the messages of one outage do not all come back together."""
    if (notification := tx.get(Notification, id)) and notification.due_at is not None:
        pause = min(2 ** min(notification.tries - 1, 20), _LONGEST_PAUSE)
        notification.due_at = tx.now + micros_of(max(pause * jitter, least_seconds))


def drop(tx: Transaction, id: str) -> None:
    if notification := tx.get(Notification, id):
        notification.due_at = None  # For the copy that stays in the committer's cache.
        tx.erase(Notification, id)
