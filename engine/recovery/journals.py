"""What retries and forks both read from the tasks and their journals."""

from collections.abc import Sequence

from consigne.engine.auth.permissions import Permission
from consigne.engine.auth.viewer import Viewer
from consigne.engine.errors import not_found
from consigne.models import Entry, Task, ids
from consigne.models.db.database import Reader
from consigne.models.db.trimming import Trim
from consigne.models.values import CallState, Effect, EntryKind

WITHOUT_VALUES = Trim(0, ("arguments", "result", "result_schema"))


async def managed_task(db: Reader, viewer: Viewer, id: str) -> Task:
    """The task, if the viewer may retry or fork it."""
    task = await db.get(Task, id)
    if task is None:
        raise not_found("task")
    viewer.must(Permission.MANAGE, task)
    return task


async def subtree(db: Reader, task: Task) -> dict[str, Task]:
    """The task and its descendants, by id."""
    tree_key = ids.twin(Task.KIND, ids.tree_of(task.id))
    in_tree = await db.select(Task, id__gt=tree_key, id__lt=tree_key + "g", trim=Trim(0, ("outcome", "failure")))
    return {each.id: each for each in in_tree if each.path.startswith(task.path)}


async def call_in(db: Reader, tasks: dict[str, Task], id: str) -> Entry:
    """The call with that id, without its values. Refuses an id that names no call of those tasks."""
    id = id.strip()
    found = await db.select(Entry, id=id, trim=WITHOUT_VALUES) if ids.kind_of(id) == Entry.KIND else []
    if not found or found[0].task_id not in tasks or found[0].kind is not EntryKind.CALL:
        raise not_found("call in this task", "fromCall")
    return found[0]


def is_read(entry: Entry) -> bool:
    """Whether the entry is a READ call, or a keyed note, which holds a copy of the result of a repeated call."""
    is_call = entry.kind is EntryKind.CALL or (entry.kind is EntryKind.NOTE and entry.slot.is_keyed)
    return is_call and entry.effect is Effect.READ


def done_again(later: Sequence[Entry]) -> list[Entry]:
    """`later` is the chosen call, then the entries after it. Returns the READs, and the effects that raised an error.

    These are done again. A failed effect is left out if the agent repeated it until it went through, because a replay
    has to get the same failures to reach that success.
    """
    last_effect = {
        entry.slot.fingerprint: entry.id
        for entry in later
        if entry.effect is not Effect.READ and entry.state is not CallState.REJECTED
    }

    def is_final_error(entry: Entry) -> bool:
        repeated = last_effect.get(entry.slot.fingerprint, "") > entry.id
        # If the chosen call raised `EffectUnknown`, the agent now gets its verdict instead.
        return bool(entry.raised) and not repeated and (entry.state is CallState.REJECTED or entry is later[0])

    calls = [entry for entry in later if not entry.superseded]
    return [entry for entry in calls if is_read(entry) or (entry.kind is EntryKind.CALL and is_final_error(entry))]
