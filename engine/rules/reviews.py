"""What a person may read because an approval or a verification is addressed to them."""

from collections.abc import Iterable

from consigne.engine.auth.viewer import GROUP
from consigne.engine.rules import states
from consigne.engine.storage.transaction import Transaction
from consigne.models import File, Origin, Task, ids


def show(tx: Transaction, task: Task, addressee: str | None, call_ids: Iterable[str] = ()) -> None:
    """Lets the addressee read the task, the files that it was given, and the tasks that made those earlier calls.

    Whoever reads a task also reads its descendants, because its events and its working set include theirs.
    """
    if addressee is None:
        return
    hidden = [each for each in tx.all(Task, {task.id, *map(ids.task_of, call_ids)}) if not _reads(addressee, each)]
    rows: list[Task | File] = [below for each in hidden for below in states.subtree(tx, each, finished_too=True)]
    if task.parent_id:
        rows += tx.all(File, tx.one(Origin, ids.twin(Origin.KIND, task.id)).file_ids or ())
    for row in rows:
        if not _reads(addressee, row):
            row.shown_to = (*(row.shown_to or ()), addressee)


def show_child(parent: Task, child: Task) -> None:
    """Lets those who review the parent read its new child, even if the child's agent has other reviewers."""
    readers = (*(parent.shown_to or ()), parent.reviewers)
    child.shown_to = tuple(reader for reader in readers if reader and reader != child.reviewers) or None


def _reads(addressee: str, row: Task | File) -> bool:
    return addressee in (row.shown_to or ()) or (isinstance(row, Task) and row.reviewers == addressee)


def spoken(addressee: str | None, otherwise: str = "A person") -> str:
    """The addressee, as the subject of a sentence."""
    if addressee and addressee.startswith(GROUP):
        return f"A member of {addressee.removeprefix(GROUP)}"
    return addressee or otherwise
